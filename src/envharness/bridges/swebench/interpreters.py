"""Finding the Python that a local instance needs."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envharness.core.errors import InputError

_DESCRIBE = (
    "import sys; print('%d.%d' % sys.version_info[:2]); "
    "print(getattr(sys, '_base_executable', sys.executable)); print(sys.base_prefix)"
)


@dataclass(frozen=True)
class Interpreter:
    program: Path
    prefix: Path

    def mounts(self) -> dict[str, Path]:
        """At their own paths, which are compiled into the program. The rest of the prefix may be a home folder."""
        parts = (self.program, self.prefix / "lib", self.prefix / "lib64")
        return {str(part): part for part in parts if part.exists() and not part.is_relative_to("/usr")}

    def installed_packages(self) -> list[Path]:
        """To be hidden: a later release of the task's own project would hold the fix."""
        prefixes = (self.prefix, Path("/usr"), Path("/usr/local"))
        return [folder for prefix in prefixes for folder in prefix.glob("lib*/python3*/*-packages")]


def _candidates(version: str, given: tuple[Path, ...]) -> Iterator[str | Path]:
    yield from (path.expanduser() for path in given)
    yield sys.executable
    if on_path := shutil.which(f"python{version}"):
        yield on_path
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python"), reverse=True)
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or "~/.local/share/uv/python").expanduser()
    yield from sorted(uv.glob(f"cpython-{version}.*/bin/python3"), reverse=True)


@functools.cache
def find_interpreter(version: str, given: tuple[Path, ...]) -> Interpreter:
    for candidate in _candidates(version, given):
        try:
            said = subprocess.run([candidate, "-I", "-c", _DESCRIBE], capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        match said.stdout.splitlines():
            case [found, program, prefix] if found == version:
                return Interpreter(Path(program).resolve(), Path(prefix).resolve())
    raise InputError(
        f"Python {version} is not installed. Run `uv python install {version}` or `pyenv install {version}`, "
        "or list its path in env.options.pythons."
    )
