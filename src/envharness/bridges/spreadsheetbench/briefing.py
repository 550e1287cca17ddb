"""What a policy is told of its task."""

import functools
from typing import Any, NamedTuple

from envharness.bridges.spreadsheetbench.areas import Area
from envharness.bridges.spreadsheetbench.dataset import Case, Problem
from envharness.bridges.spreadsheetbench.grading import golden_of
from envharness.bridges.spreadsheetbench.workbook import Workbook
from envharness.bridges.spreadsheetbench.workspace import INPUT, OUTPUT
from envharness.core.data import shorten
from envharness.core.errors import InputError

_SHEETS, _ROWS, _COLUMNS, _CELL_CHARACTERS, _PREVIEW_CHARACTERS = 8, 5, 20, 40, 4000

_TEXT = """\
Carry out this request on the workbook {input}. Save the whole workbook, with your changes, as {output}; then submit.

Request: {instruction}

The values in {position} are graded. You may write values or formulas. Formulas are calculated by LibreOffice, which \
may lack the newest functions, such as XLOOKUP, FILTER and UNIQUE; those added since Excel 2007, such as IFS and \
TEXTJOIN, need the prefix _xlfn.{further}

The first rows of {input}, as it was given:
{preview}"""
_FURTHER = (
    "\nAll your run_python calls will be run again, in order, on other workbooks with the same layout and other "
    "values. So compute the result from the workbook: do not type it in."
)


class Briefing(NamedTuple):
    text: str
    position: str
    sheets: tuple[str, ...]


@functools.lru_cache(maxsize=1024)
def briefing_for(problem: Problem, cases: tuple[Case, ...]) -> Briefing:
    if not cases:
        raise InputError(f"{problem.folder} holds no pair of input and golden workbooks.")
    try:
        position = ", ".join(map(str, golden_of(problem, cases[0]).areas)) or problem.answer_position
        book = Workbook(cases[0].input.read_bytes())
        preview = shorten("\n".join(_preview(book, sheet) for sheet in book.sheets[:_SHEETS]), _PREVIEW_CHARACTERS)
    except ValueError as error:
        raise InputError(f"The task '{problem.id}' in {problem.folder} cannot be played: {error}.") from None
    text = _TEXT.format(
        input=INPUT,
        output=OUTPUT,
        instruction=problem.instruction,
        position=position,
        further=_FURTHER * (len(cases) > 1),
        preview=preview,
    )
    return Briefing(text, position, tuple(book.sheets))


def _preview(book: Workbook, sheet: str) -> str:
    corner = Area(sheet, range(1, _ROWS + 1), range(1, _COLUMNS + 1))
    values = book.read([corner]).values
    cells = ([_cell_text(values.get((sheet, row, column))) for column in corner.columns] for row in corner.rows)
    rows = (" | ".join(row).rstrip(" |") for row in cells)
    return "\n".join([f"Sheet '{sheet}'", *(f"  {number}: {row}" for number, row in enumerate(rows, 1) if row)])


def _cell_text(value: Any) -> str:
    return "" if value is None else shorten(" ".join(str(value).split()), _CELL_CHARACTERS)
