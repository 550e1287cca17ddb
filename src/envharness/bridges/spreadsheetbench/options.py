"""The bridge's reset options."""

from pathlib import Path

from pydantic import Field

from envharness.bridges._common import BridgeOptions


class Options(BridgeOptions, frozen=True, coerce_numbers_to_str=True):
    bridge = "spreadsheetbench"

    data: Path | None = None
    """The folder with `dataset.json`, or the one above it."""
    task_id: str | None = None
    """One task, whatever the seed."""
    test_share: float = Field(default=0.5, ge=0, le=1)
    """The share of tasks held out."""
    code_seconds: float = Field(default=60, gt=0, le=3600)
    """How long one `run_python` may take."""
    memory_mb: int = Field(default=4096, ge=256, le=2**20)
    """How much memory it may use."""
    calculation_seconds: float = Field(default=60, gt=0, le=3600)
    """How long LibreOffice may take over one workbook."""
