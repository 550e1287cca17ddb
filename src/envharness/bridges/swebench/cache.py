"""Folders that are slow to build, shared by all processes."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from envharness.core.errors import InputError

FORMAT = 1
"""Raise this when what is built, or how it is graded, changes."""


def root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "envharness")
    return Path(os.environ.get("ENVHARNESS_CACHE") or default).expanduser().resolve() / "swebench" / f"v{FORMAT}"


def built(name: str, build: Callable[[Path], None]) -> Path:
    """One process builds while the others wait. The folder appears whole or not at all."""
    target = root() / name
    if target.is_dir():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = target.with_name(f"{target.name}.lock").open("w")
    except OSError as error:
        raise InputError(f"Cannot write in {root()}: {error.strerror}. Set ENVHARNESS_CACHE to a folder.") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.is_dir():
            partial = target.with_name(f"{target.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)  # of a builder that was killed
            partial.mkdir()
            try:
                build(partial)
                partial.rename(target)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return target
