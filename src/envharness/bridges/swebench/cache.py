"""Where sources, virtual environments and grades are kept."""

from pathlib import Path

from envharness.bridges._common import cache_root

FORMAT = 1
"""Raise this when what is built, or how it is graded, changes."""


def root() -> Path:
    return cache_root() / "swebench" / f"v{FORMAT}"
