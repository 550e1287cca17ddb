"""The bridge's reset options."""

from pathlib import Path

from pydantic import Field

from envharness.bridges._common import BridgeOptions
from envharness.core.errors import InputError

GET_DATA = "Request the data at https://huggingface.co/datasets/databricks/officeqa; docs/officeqa.md has the steps."


class Options(BridgeOptions, frozen=True, coerce_numbers_to_str=True):
    bridge = "officeqa"

    data: Path = Path()
    """The folder with the bulletins and the questions."""
    questions: Path | None = None
    """The CSV file, if `data` does not hold it under a usual name."""
    task_id: str | None = None
    """One question's `uid`, whatever the seed."""
    tolerance: float = Field(default=0, ge=0, lt=1)
    """The relative error that a number may have: 0.01 is 1%."""
    test_share: float = Field(default=0.5, ge=0, le=1)
    """The share of questions held out, if the file has no `split` column."""

    @property
    def folder(self) -> Path:
        if "data" not in self.model_fields_set:
            raise InputError(f"officeqa needs the option `data`: the folder with the bulletins. {GET_DATA}")
        folder = self.data.expanduser().absolute()
        if not folder.is_dir():
            raise InputError(f"No OfficeQA data: {folder} is not a folder. {GET_DATA}")
        return folder
