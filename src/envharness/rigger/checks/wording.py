"""What rules add to the text that a policy reads."""

import json
import re
from collections.abc import Iterable

from envharness.policies.protocol import View
from envharness.rollout.scripted import Trace

_COUNTED = r"(?:step|turn|move|action|attempt|trie|try|call|chance|budget|limit|remaining|left|time|cost)s?"
_COUNT = re.compile(
    rf"\b\d+(?:\s*(?:/|of)\s*\d+)?\s+(?:\w+\s+)?{_COUNTED}\b"
    rf"|\b(?!try\b){_COUNTED}(?:\s+(?:used|taken|so far|is|of))?[\s:=#]*\d+(?:\s*(?:/|of)\s*\d+)?"
    r"|^\W*\d+\s*/\s*\d+\W*$",
    re.IGNORECASE | re.MULTILINE,
)
_SHORTEST_ECHO = 12


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def mentions(text: str, phrase: str) -> bool:
    """As a whole: 12 is not in 112, 12.5 or 3.12."""
    if not phrase or phrase.lower() not in text.lower():
        return False
    return bool(re.search(rf"(?<!\w)(?<!\d\.){re.escape(phrase)}(?!\w|\.\d)", text, re.IGNORECASE))


def mentions_in_order(text: str, phrases: Iterable[str]) -> bool:
    return bool(re.search(r"(?<!\w)" + r"\W{0,6}".join(map(re.escape, phrases)) + r"(?!\w)", text, re.IGNORECASE))


class Reader:
    """Follows an episode, and tells what the rules wrote from what the environment or the policy did."""

    def __init__(self, start: View) -> None:
        self._start = start
        self._lines: dict[str, None] = {}
        self.known = ""
        """All that the environment has shown and the policy has sent."""
        self.learn(start.text, _as_text(start.data), *(tool.description for tool in start.tools))

    def learn(self, *texts: str) -> None:
        self.known = "\n".join([self.known, *texts])
        pieces = [piece for text in texts for piece in (text, *text.splitlines())]
        self._lines.update(dict.fromkeys(piece for piece in pieces if len(piece) >= _SHORTEST_ECHO))

    def added(self, view: View) -> str:
        """Without echoes of what is known, and without counts of steps, in which any number may turn up."""
        data = {name: value for name, value in view.data.items() if self._start.data.get(name) != value}
        text = f"{view.text}\n{_as_text(data)}"
        for line in sorted(self._lines, key=len, reverse=True):
            text = text.replace(line, "\n")
        return _COUNT.sub(" ", text).strip()


def additions(start: View, trace: Trace) -> Iterable[tuple[View, str, str]]:
    """Each view, what the rules added to it, and what was known by then."""
    reader = Reader(start)
    for step, view in zip([None, *trace.steps], trace.views, strict=True):
        if step:
            reader.learn(step.text, *(base.observation for base in step.base))
        if (step is None or step.touched or view.data != start.data) and (added := reader.added(view)):
            yield view, added, reader.known


def _as_text(data: dict[str, object]) -> str:
    return json.dumps(data, ensure_ascii=False) if data else ""


def quoted(text: str) -> list[str]:
    return [found[1] for found in re.findall(r"""(?<!\w)(['"`])([^'"`\n]{1,80})\1""", text)]
