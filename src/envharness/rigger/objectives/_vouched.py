"""Validating a variant whose family has been judged already."""

from collections.abc import Sequence

from envharness.core.episode import Episode
from envharness.core.protocols import Miss, Objective

_FEWEST, _MOST = 2, 4


class OfAJudgedFamily(Objective):
    """Its family's rollouts were on target together, so a variant need only show that it is no exception."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective.settings, objective.rollouts)
        self._objective = objective

    def describe(self) -> str:
        return self._objective.describe()

    def miss(self, episodes: Sequence[Episode]) -> Miss | None:
        return self._objective.miss(episodes)

    def more_rollouts(self, episodes: Sequence[Episode]) -> int:
        if len(episodes) < _FEWEST:
            return _FEWEST - len(episodes)
        undecided = self.miss(episodes) is not None and self._objective.more_rollouts(episodes) > 0
        return int(len(episodes) < _MOST and undecided)
