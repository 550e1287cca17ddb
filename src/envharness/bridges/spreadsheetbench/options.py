"""The bridge's reset options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from envharness.core.errors import InputError


class Options(BaseModel, frozen=True, coerce_numbers_to_str=True):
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


def parse_options(options: Mapping[str, Any] | None) -> Options:
    """Unknown keys pass, because a stack gives one set of options to all its parts. `preflight` reports them."""
    try:
        return Options.model_validate(options or {})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"Bad spreadsheetbench option {first['loc'][0]}: {first['msg']}.") from None
