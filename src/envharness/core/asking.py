"""How a bridge or a layer asks a language model, as a judge or a second agent does."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from envharness.core.errors import InputError

Answerer = Callable[[str, str], str]
"""From a prompt and a system prompt to the reply."""

_answerer: ContextVar[Answerer | None] = ContextVar("answerer", default=None)


def ask_model(prompt: str, *, system: str = "") -> str:
    """The reply of the study's `env.model`, metered like any other. Call it on the thread that called you.

    An outage leaves the episode unscored, and unwinds the caller with an exception that it must not catch.
    """
    if (answer := _answerer.get()) is None:
        raise InputError("This needs a language model. Set env.model in the study or, in Python, use answering().")
    return answer(prompt, system)


@contextlib.contextmanager
def answering(answer: Answerer) -> Iterator[None]:
    """Supplies `ask_model` outside a study.

    >>> with answering(lambda prompt, system: prompt.upper()):
    ...     ask_model("yes")
    'YES'
    """
    token = _answerer.set(answer)
    try:
        yield
    finally:
        _answerer.reset(token)
