"""Playing the test tasks, and keeping only the sums."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from envharness.core.concurrency import gather
from envharness.learn.practice import Practice
from envharness.policies.protocol import Policy
from envharness.rollout.engine import Engine
from envharness.store.episode import Phase


class Scoreboard:
    """One policy on some environments. Each array has an entry for each environment."""

    def __init__(self, count: int) -> None:
        self.scored, self.unscored, self.wins, self.score, self.steps = (np.zeros(count) for _ in range(5))
        self.tokens, self.cost = 0, 0.0

    def means(self, measure: str) -> NDArray[np.float64]:
        """NaN where nothing was scored."""
        sums: NDArray[np.float64] = getattr(self, measure)
        # Rounded, because the order in which episodes finish must not show in the last digit.
        return np.round(sums / np.where(self.scored > 0, self.scored, np.nan), 9)


async def play_all(
    engine: Engine, policy: Policy, environments: Sequence[Practice], rollouts: int, label: str, phase: Phase = "test"
) -> Scoreboard:
    board = Scoreboard(len(environments))

    async def play(number: int) -> None:
        sample, position = divmod(number, len(environments))
        practice = environments[position]
        episode = await engine.play(engine.plan(policy, practice.task, practice.layers, phase, label, sample), policy)
        board.tokens += episode.tokens
        board.cost += episode.cost
        if not episode.scored:
            board.unscored[position] += 1
            return
        board.scored[position] += 1
        board.wins[position] += episode.won
        board.score[position] += episode.score
        board.steps[position] += len(episode.steps)

    await gather(play, range(rollouts * len(environments)), width=engine.limits.concurrency)
    return board
