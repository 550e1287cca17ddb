"""Printing text that may come from a model or an environment, so that it stays text."""

import re
import shutil
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PIPED_WIDTH = 160


def printable(text: str) -> str:
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def tell(text: str) -> None:
    """On standard error, which keeps standard output for results."""
    print(printable(text), file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        grid.add_column(Text(heading), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=shutil.get_terminal_size((_PIPED_WIDTH, 24)).columns).print(grid)
    say()


def dollars(cost: float | None) -> str:
    return "an unknown cost" if cost is None else f"${cost:,.{4 if 0 < cost < 0.01 else 2}f}"
