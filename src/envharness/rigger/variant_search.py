"""Which family, and which level of it, a task tries next."""

import statistics
from collections import deque
from dataclasses import dataclass

from envharness.core.protocols import Direction
from envharness.rigger.family import LEVELS, Family
from envharness.rigger.records import TaskResult
from envharness.rigger.weaknesses import Survey

_STEP: dict[Direction | None, int] = {"harder": 1, "easier": -1, None: 0}
_WEIGHT_OF_TYPE = 2
"""What the tasks of its type needed counts for as much as this many of a task's own rollouts."""
_FEWEST_TRIES = 2
"""Else each family has one. After that many misses, a variant that passes has too often done so by luck."""


@dataclass
class _Choice:
    family: Family
    level: int
    levels: range = LEVELS
    """Those that the task's misses have not ruled out."""


def needs_with_their_types(survey: Survey) -> dict[str, float]:
    """By task, from -1 for surely easier to 1 for surely harder. One or two rollouts alone would often mislead."""
    kinds = {result.task.type for result in survey.results}
    of_type = {
        kind: statistics.fmean(_STEP[one.needs] for one in survey.results if one.task.type == kind) for kind in kinds
    }
    return {
        one.task.id: statistics.fmean(
            [_STEP[one.needs], of_type[one.task.type]], [one.observed.scored, _WEIGHT_OF_TYPE]
        )
        for one in survey.results
    }


class VariantSearch:
    """Takes the families in turn, each at its own level. One that works against the task's need is a last resort."""

    def __init__(self, survey: Survey, result: TaskResult, need: float) -> None:
        shown = [one.name for one in survey.so_far.weaknesses if result.task.id in one.tasks]
        ranked = sorted(survey.so_far.attempts, key=lambda one: (-need * _STEP[one.makes], one.weakness not in shown))
        helpful: list[_Choice] = []
        contrary: list[_Choice] = []
        for attempt in ranked:
            if (family := attempt.family) and not attempt.rejection and family.fits(result.task):
                # The family's level suits tasks that need what it does, so another task starts nearer to its bare self.
                level = min(max(family.level + round(need) - _STEP[attempt.makes], LEVELS[0]), LEVELS[-1])
                (contrary if round(need) * _STEP[attempt.makes] < 0 else helpful).append(_Choice(family, level))
        self._left = deque(helpful or contrary)
        self._misses_left = max(len(self._left), _FEWEST_TRIES)

    @property
    def next(self) -> tuple[Family, int] | None:
        return (self._left[0].family, self._left[0].level) if self._left and self._misses_left else None

    def missed(self, needs: Direction | None) -> None:
        """`needs` is None if the variant was rejected for something other than its difficulty."""
        choice = self._left.popleft()
        self._misses_left -= needs is not None
        if choice.family.has_levels and needs:
            at = choice.levels.index(choice.level)
            choice.levels = choice.levels[at + 1 :] if needs == "harder" else choice.levels[:at]
            choice.level += _STEP[needs]
        if choice.levels:
            self._left.append(choice)
