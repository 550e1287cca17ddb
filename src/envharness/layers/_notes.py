"""Saving what a hand-written Rules subclass was built with, and the notes that it keeps."""

import ast
from collections.abc import Mapping
from typing import Any


def as_literal(value: Any) -> str | None:
    """Python's own spelling, which unlike JSON keeps sets, tuples and numeric keys. None if the value has none."""
    for container in (dict, list, set):
        if isinstance(value, container):  # a Counter or defaultdict too
            value = container(value)
    try:
        text = repr(value)
        return text if ast.literal_eval(text) == value else None
    except (ValueError, SyntaxError):
        return None


def save_notes(notes: Mapping[str, Any]) -> dict[str, str]:
    """What has no literal, such as a compiled pattern, is left for the constructor to make again."""
    return {name: text for name, value in notes.items() if (text := as_literal(value)) is not None}


def restore_notes(notes: dict[str, Any], saved: Mapping[str, str]) -> dict[str, Any]:
    for name, text in saved.items():
        value, made = ast.literal_eval(text), notes.get(name)
        if isinstance(made, dict) and isinstance(value, dict):
            made.clear()
            dict.update(made, value)  # keeps the kind of dict that the constructor chose
        else:
            notes[name] = value
    return notes
