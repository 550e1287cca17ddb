"""What `search` can tell about a world's words from its training tasks alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

_WORD = re.compile(r"[^\W\d]+")
_MOST_LISTS = 90
_SMALL_WORDS = (("a", "an", "some"), ("in", "on"))
"""A goal asks for the same with any word of a list."""


def words_in(action: str) -> list[str]:
    return _WORD.findall(action)


def _worded(lists: Iterable[list[str]]) -> list[list[str]]:
    return [words for actions in lists for action in actions if len(words := words_in(action)) > 1]


class Vocabulary:
    """Of each task's goal, its gold solution, and the actions on offer at its start."""

    def __init__(self, goals: Iterable[str], solutions: Sequence[list[str]], starts: Iterable[list[str]]) -> None:
        self._tasks = [
            (set(words_in(goal)), {word for action in solution for word in words_in(action)})
            for goal, solution in zip(goals, solutions, strict=True)
        ]
        self._asked = {word for goal, _ in self._tasks for word in goal}
        self._solved, self._offered = _worded(solutions), _worded(starts)
        endings: dict[str, set[str]] = defaultdict(set)
        for verb, *_, last in self._solved:
            endings[verb].add(last)
        self._needs = {verb: words.pop() for verb, words in endings.items() if len(words) == 1}

    def needed_by_verbs(self) -> set[str]:
        """Words in which some verb always ends, as `heat` in its oven."""
        return set(self._needs.values())

    def interchangeable(self) -> list[list[str]]:
        """Words that end otherwise equal actions at the start, but for those that some verb needs."""
        slots: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for *opening, last in self._offered:
            slots[tuple(opening)].add(last)
        taken, lists = self.needed_by_verbs() | {word for opening in slots for word in opening}, []
        for words in sorted(slots.values(), key=len, reverse=True):
            if len(free := sorted(words - taken)) > 1:
                lists.append(free)
                taken |= words
        return lists[:_MOST_LISTS]

    def small_words(self) -> list[list[str]]:
        """Those of the goals. A policy can tell a few tasks apart by them, and then need not read the rest."""
        taken = {word for words in [*self.interchangeable(), *self.verbs_with_their_objects()] for word in words}
        lists = ([word for word in words if word in self._asked - taken] for words in _SMALL_WORDS)
        return [words for words in lists if len(words) > 1]

    def verbs_with_their_objects(self) -> list[list[str]]:
        """The largest set of verbs that each need a word of their own, and join it on alike, as by `with`."""
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for verb, *between, last in self._solved:
            if verb in self._needs and len(between) > 1:
                rows[between[-1]].setdefault(last, verb)
        most = max(rows.values(), key=len, default={})
        apart = len({*most, *most.values()}) == 2 * len(most) > 2
        return sorted([verb, last] for last, verb in most.items())[:_MOST_LISTS] if apart else []

    def asked_as(self) -> dict[str, str]:
        """For such a verb, the word that stands in every goal which needs it but does not name it, and in no other."""
        acted = {word for words in self._solved + self._offered for word in words}
        found = {}
        for verb, _ in self.verbs_with_their_objects():
            unnamed = [goal for goal, used in self._tasks if verb in used and verb not in goal]
            others = {word for goal, used in self._tasks if verb not in used for word in goal}
            words = set.intersection(*unnamed) - others - acted if unnamed else set()
            if len(words) == 1 and not any(words.intersection(small) for small in _SMALL_WORDS):
                found[verb] = words.pop()
        return {verb: word for verb, word in found.items() if list(found.values()).count(word) == 1}
