"""Printing text that may come from a model or an environment, so that it stays text."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from envharness.report.wording import printable

_PIPED_WIDTH = 160


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def tell(text: str) -> None:
    """On standard error, which keeps standard output for results."""
    print(printable(text), file=sys.stderr, flush=True)


@contextlib.contextmanager
def prints_aside() -> Iterator[None]:
    """Sends to standard error what a bridge or agent prints, and what the programs that it starts do."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(results, 1)
        os.close(results)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    width = shutil.get_terminal_size((_PIPED_WIDTH, 24)).columns
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        # A long id has no spaces to wrap at, and would take the room that the sentences need.
        grid.add_column(Text(heading), overflow="fold", max_width=width // 4 if heading == "task" else None)
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=width).print(grid)
    say()
