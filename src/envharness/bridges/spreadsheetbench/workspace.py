"""The sandboxed folder in which a policy's code turns input.xlsx into output.xlsx."""

import contextlib
import os
from pathlib import Path

from envharness.bridges.spreadsheetbench.dataset import data_root
from envharness.bridges.spreadsheetbench.interpreter import PYTHON, package_mounts, python_mounts
from envharness.bridges.spreadsheetbench.options import Options
from envharness.sandbox.shell import Shell, ShellLimits, ShellResult

INPUT, OUTPUT = "input.xlsx", "output.xlsx"
_LIMITS = {"output_bytes": 10_000, "file_mb": 64}
_MOST_FILES_LISTED = 50


class Workspace:
    def __init__(self, workbook: Path, options: Options) -> None:
        packages = package_mounts()
        self._shell = Shell(
            read_only={**python_mounts(), **packages},
            limits=ShellLimits(seconds=options.code_seconds, memory_mb=options.memory_mb, **_LIMITS),
            env={"PYTHONPATH": ":".join(packages), "PYTHONDONTWRITEBYTECODE": "1"},
            workdir="/task",
            hidden=[options.data.expanduser() if options.data else data_root(options)],
        )
        self._shell.write_file(INPUT, workbook.read_bytes())

    def run(self, code: str, seconds: float | None = None) -> ShellResult:
        return self._shell.run([PYTHON, "-u", "-"], stdin=code, timeout=seconds)

    def files(self) -> list[str]:
        try:
            names = sorted(path.name for path in self._shell.folder.iterdir())
        except OSError:  # the code may have locked the folder
            return []
        return [os.fsencode(name).decode(errors="replace") for name in names[:_MOST_FILES_LISTED]]

    def output(self) -> bytes | None:
        with contextlib.suppress(OSError):
            return self._shell.read_file(OUTPUT)
        return None

    def close(self) -> None:
        self._shell.close()
