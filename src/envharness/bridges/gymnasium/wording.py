"""A Gymnasium observation in words."""

import json
import re
from typing import Any

from envharness.core.errors import InputError
from envharness.store.cleaning import clean_data

MAX_OBSERVATION_CHARACTERS = 100_000
_ESCAPE = re.compile(r"\x1b\[([0-9;]*)m")
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_COLOURS = {f"3{n}": f"in {hue}" for n, hue in enumerate(_HUES)} | {f"4{n}": f"on {hue}" for n, hue in enumerate(_HUES)}


def described(observation: Any, picture: str) -> str:
    if isinstance(observation, str):
        return observation
    text = json.dumps(clean_data(observation), ensure_ascii=False)
    if len(text) > MAX_OBSERVATION_CHARACTERS:
        raise InputError(
            f"An observation takes {len(text):,} characters as text; the limit is {MAX_OBSERVATION_CHARACTERS:,}. "
            "Put it in words with the option `describe`."
        )
    return "\n".join(filter(None, [f"Observation: {text}", uncoloured(picture)]))


def uncoloured(picture: str) -> str:
    r"""Gymnasium's text worlds show where things are by colour alone, which a model cannot see.

    >>> print(uncoloured("SF\nH\x1b[41mG\x1b[0m\n"))
    SF
    HG
    'G' at line 2, column 2 is on red.
    """
    first, *pieces = _ESCAPE.split(picture.lstrip("\n"))
    text, notes, colours = first, [], list[str]()
    for codes, piece in zip(pieces[::2], pieces[1::2], strict=True):
        colours = [] if codes in ("", "0") else colours + [_COLOURS[c] for c in codes.split(";") if c in _COLOURS]
        if colours and piece:
            line, column = text.count("\n") + 1, len(text) - text.rfind("\n")
            notes.append(f"{piece!r} at line {line}, column {column} is {' and '.join(colours)}.")
        text += piece
    return "\n".join([text.rstrip(), *notes])
