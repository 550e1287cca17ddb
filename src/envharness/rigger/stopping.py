"""When validation knows enough."""

import functools
from dataclasses import dataclass


@functools.cache
def chance_in_band(wins: int, losses: int, band: tuple[float, float]) -> float:
    """Under a Beta(½, ½) prior on the success rate."""
    from scipy.special import betainc

    low, high = betainc(wins + 0.5, losses + 0.5, band)
    return float(high - low)


@dataclass(frozen=True)
class StoppingRule:
    """
    >>> rule = StoppingRule((0.2, 0.8), most=12)
    >>> rule.decision(2, 2), rule.decision(3, 0), rule.decision(1, 1)
    (True, False, None)
    """

    band: tuple[float, float]
    most: int
    sequential: bool = True
    accept_at: float = 0.8
    give_up_at: float = 0.25

    def decision(self, wins: int, losses: int) -> bool | None:
        """Accept, give up, or None to play on."""
        played, (low, high) = wins + losses, self.band
        if not self.sequential:
            return None if played < self.most else wins > 0 and low <= wins / played <= high
        if not played:
            return None
        chance = chance_in_band(wins, losses, self.band)
        if chance >= self.accept_at and wins and (losses or high == 1):
            return True
        return False if chance <= self.give_up_at or played >= self.most else None

    def surely_needed(self, wins: int, losses: int) -> int:
        """How many more rollouts must be played however they turn out, so that they can run at once."""
        more = 0
        while all(self.decision(wins + won, losses + more - won) is None for won in range(more + 1)):
            more += 1
        return more

    def can_accept(self) -> bool:
        undecided = {0}
        for played in range(1, self.most + 1):
            reached = {wins + won for wins in undecided for won in (0, 1)}
            decisions = {wins: self.decision(wins, played - wins) for wins in reached}
            if True in decisions.values():
                return True
            undecided = {wins for wins, decision in decisions.items() if decision is None}
        return False
