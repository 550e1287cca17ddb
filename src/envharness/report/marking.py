"""Marking up text that came from a model or an environment. Whatever leaves here has been escaped."""

import difflib
import json
import re
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from envharness.core.data import shorten

_MOST_WORDS_COMPARED = 1500
_MOST_CODE_CHARS = 40_000
_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)
_PYTHON, _SPANS = PythonLexer(), HtmlFormatter(nowrap=True)


def highlighted(source: str) -> Markup:
    return Markup(highlight(shorten(source, _MOST_CODE_CHARS), _PYTHON, _SPANS).rstrip("\n"))


def with_names(sentence: str) -> Markup:
    """
    >>> str(with_names("`rigged` < `none`"))
    '<code>rigged</code> &lt; <code>none</code>'
    """
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def arguments(action: Mapping[str, Any]) -> str:
    """An only argument as it is, or else a line for each."""
    given = action.get("kwargs") or {}
    return "\n".join(
        as_text(value) if len(given) == 1 else f"{name}: {as_text(value)}" for name, value in given.items()
    )


def differences(old: str, new: str) -> tuple[Markup, Markup]:
    """Both texts, with the words that the other lacks marked.

    >>> [str(side) for side in differences("a <b> mug", "a <b> cup")]
    ['a &lt;b&gt; <del>mug</del>', 'a &lt;b&gt; <ins>cup</ins>']
    """
    if old == new:
        return escape(old), escape(new)
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    start = _shared(before, after)
    end = _shared(before[start:][::-1], after[start:][::-1])
    head, tail = (escape("".join(part)) for part in (before[:start], before[len(before) - end :]))
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    left, right = [head], [head]
    for same, gone, come in _stretches(before, after):
        left.append(escape(gone) if same or not gone else Markup("<del>{}</del>").format(gone))
        right.append(escape(come) if same or not come else Markup("<ins>{}</ins>").format(come))
    return Markup().join([*left, tail]), Markup().join([*right, tail])


def _shared(one: list[str], other: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _stretches(before: list[str], after: list[str]) -> list[tuple[bool, str, str]]:
    """Whether each is the same in both, and its text in each. Comparing is quadratic, so long texts go by lines."""
    if max(len(before), len(after)) > _MOST_WORDS_COMPARED:
        before, after = ("".join(words).splitlines(keepends=True) for words in (before, after))
    if max(len(before), len(after)) > _MOST_WORDS_COMPARED:
        return [(False, "".join(before), "".join(after))]
    found: list[tuple[bool, str, str]] = []
    for kind, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
        gone, come = "".join(before[i:j]), "".join(after[k:m])
        same = kind == "equal" and len(gone.strip()) > 1  # a shared space or comma would only chop a change up
        if found and not same and not found[-1][0]:
            _, earlier_gone, earlier_come = found.pop()
            gone, come = earlier_gone + gone, earlier_come + come
        found.append((same, gone, come))
    return found
