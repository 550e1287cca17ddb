"""Finding the data folder, its tasks and their workbooks."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from envharness.bridges.spreadsheetbench.options import Options
from envharness.core.errors import InputError
from envharness.core.files import json_lines

_INDEX = "dataset.json"
_GET_DATA = (
    "Unpack an archive from the data folder of https://github.com/RUCKBReasoning/SpreadsheetBench, "
    "and name its folder in the option `data`."
)
# The id in the middle is not compared: one task's golden workbook has a typing error there.
_WORKBOOK = re.compile(r"(?:(\d+)_)?(?:.*_)?(?:(init|initial|input)|golden|answer)\s*\.xlsx", re.IGNORECASE)


class Case(NamedTuple):
    """One workbook to work on, and what it should become."""

    input: Path
    golden: Path


class Problem(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """A row of `dataset.json`."""

    id: str
    instruction: str
    instruction_type: str = ""
    answer_position: str
    answer_sheet: str | None = None
    exclude: str | bool | None = None
    folder: Path

    @property
    def task_type(self) -> str:
        """`cell_level` or `sheet_level`."""
        return "_".join(re.findall(r"\w+", self.instruction_type.lower())).removesuffix("_manipulation") or "all"

    def cases(self) -> list[Case]:
        inputs: dict[int, Path] = {}
        goldens: dict[int, Path] = {}
        for path in sorted(self.folder.glob("[!.~]*")):
            if match := _WORKBOOK.fullmatch(path.name):
                (inputs if match[2] else goldens)[int(match[1] or 1)] = path
        return [Case(inputs[number], goldens[number]) for number in sorted(inputs.keys() & goldens.keys())]


def data_root(options: Options) -> Path:
    if options.data is None:
        raise InputError(f"spreadsheetbench needs data. {_GET_DATA}")
    folder = options.data.expanduser().absolute()
    if (folder / _INDEX).is_file():
        return folder
    below = sorted(path.parent for path in folder.glob(f"*/{_INDEX}"))
    if len(below) > 1:
        names = ", ".join(path.name for path in below)
        raise InputError(f"{folder} holds several sets of tasks: {names}. Name one in the option `data`.")
    if not below:
        problem = f"holds no {_INDEX}" if folder.is_dir() else "is not a folder"
        raise InputError(f"No SpreadsheetBench data: {folder} {problem}. {_GET_DATA}")
    return below[0]


def read_problems(root: Path) -> dict[str, Problem]:
    status = (root / _INDEX).stat()
    return _read(root, (status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=8)
def _read(root: Path, _revision: tuple[int, int]) -> dict[str, Problem]:
    problems: dict[str, Problem] = {}
    for number, (_, row) in enumerate(json_lines(root / _INDEX), start=1):
        folder = root / str(row.get("spreadsheet_path") or f"spreadsheet/{row.get('id')}")
        try:
            problem = Problem.model_validate({**row, "folder": folder})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{root / _INDEX}, task {number}: {first['loc'][0]}: {first['msg']}.") from None
        if problem.id in problems:
            raise InputError(f"{root / _INDEX} has the id '{problem.id}' twice.")
        problems[problem.id] = problem
    if not problems:
        raise InputError(f"{root / _INDEX} lists no tasks.")
    return problems
