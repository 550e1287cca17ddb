"""Saving what a hand-written Rules subclass was built with, and the notes that it keeps."""

import contextlib
from collections.abc import Mapping
from typing import Any

from envharness.layers._typed import for_checkpoint, from_checkpoint


def save_notes(notes: Mapping[str, Any]) -> dict[str, Any]:
    """What cannot be saved, such as a compiled pattern, is left for the constructor to make again."""
    saved = {}
    for name, value in notes.items():
        with contextlib.suppress(ValueError, RecursionError):
            saved[name] = for_checkpoint(value)
    return saved


def restore_notes(notes: dict[str, Any], saved: Mapping[str, Any]) -> dict[str, Any]:
    for name, encoded in saved.items():
        value, made = from_checkpoint(encoded), notes.get(name)
        if isinstance(made, dict) and isinstance(value, dict):
            made.clear()
            for key, item in value.items():  # keeps the kind of dict that the constructor chose
                made[key] = item
        else:
            notes[name] = value
    return notes
