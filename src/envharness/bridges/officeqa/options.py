"""The bridge's reset options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from envharness.core.errors import InputError

GET_DATA = "Request the data at https://huggingface.co/datasets/databricks/officeqa; docs/officeqa.md has the steps."


class Options(BaseModel, frozen=True, coerce_numbers_to_str=True):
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


def parse_options(options: Mapping[str, Any] | None) -> Options:
    """Unknown keys pass, because a stack gives one set of options to all its parts. `preflight` reports them."""
    try:
        return Options.model_validate(options or {})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"Bad officeqa option {first['loc'][0]}: {first['msg']}.") from None
