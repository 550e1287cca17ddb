"""What the tests of the two browser bridges share."""

import importlib.util
import re

import pytest

from envharness import Action


def needs(package):
    """Not `importorskip`: these packages are imported in the browser's process only."""
    missing = not (importlib.util.find_spec(package) and importlib.util.find_spec("browsergym"))
    return [pytest.mark.slow, pytest.mark.skipif(missing, reason=f"needs the {package} extra")]


def id_of(text, element):
    """`element` is as the tree shows it, such as "button 'Save'"."""
    return re.search(rf"\[(\w+)\] {re.escape(element)}", text)[1]


def do(env, text):
    """An element in angle brackets stands for its id, as in "click(<button 'Save'>)"."""
    text = re.sub(r"<(\w+ '[^']*')>", lambda found: repr(id_of(env.observe().text, found[1])), text)
    return env.step(Action("do", {"text": text}))
