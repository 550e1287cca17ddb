"""The errors that more than one folder raises or catches."""

import difflib
from collections.abc import Iterable

from envharness.core.secrets import without_secrets


class InputError(ValueError):
    """Something that the user gave is wrong or missing. The message names it and the remedy."""


class RulesError(ValueError):
    """Generated rules cannot be loaded or failed while running. The message is written for their author."""


class SetupError(RuntimeError):
    """A Setup's actions did not apply."""


class Incomplete(Exception):
    """The work cannot go on now, and the same command will resume it."""


class Displaced(Exception):
    """The episode must start again elsewhere, through no doing of its own."""


def missing_extra(problem: str, extra: str) -> InputError:
    return InputError(f'{problem}. In a clone of envharness, run: pip install ".[{extra}]"')


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about an unknown name."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Known: {', '.join(names[:20])}."


def describe(error: BaseException) -> str:
    """An exception on one line, with its type unless its message was written to stand alone."""
    if isinstance(error, InputError | RulesError | SetupError | Incomplete):
        return without_secrets(str(error))
    return without_secrets(f"{type(error).__name__}: {error}")
