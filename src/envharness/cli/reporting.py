"""`report` and `view`."""

import contextlib
from pathlib import Path

from envharness.cli.console import say, tell
from envharness.report.server import open_viewer
from envharness.report.single_file import write_report


def make_report(folder: Path, out: Path | None = None) -> None:
    say(f"Report: {write_report(folder, out)}")


def view_run(folder: Path, port: int) -> None:
    with open_viewer(folder, port) as server, contextlib.suppress(KeyboardInterrupt):
        say(f"http://127.0.0.1:{server.server_port}/")
        tell(f"Showing {folder}. Ctrl-C stops the viewer, and leaves the run as it is.")
        server.serve_forever()
