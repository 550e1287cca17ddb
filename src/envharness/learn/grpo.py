"""GRPO for the `linear` policy: each episode is pushed up or down against the others of its group."""

import base64
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from envharness.core.concurrency import gather
from envharness.core.data import derive_seed
from envharness.learn.curriculum import Curriculum, Lane
from envharness.learn.practice import Material, Progress
from envharness.learn.settings import GrpoSettings
from envharness.policies.linear import LinearPolicy, decisions
from envharness.policies.protocol import Policy
from envharness.rigger.records import Spend
from envharness.rollout.engine import Engine
from envharness.store.episode import Episode

_MOST_FRUITLESS_UPDATES = 20


def updated(
    policy: LinearPolicy,
    groups: Sequence[Sequence[Episode]],
    rate: float,
    name: str,
    played_by: LinearPolicy | None = None,
) -> LinearPolicy:
    """One step. The reward is the verifier's verdict alone, and unscored episodes have no part in it."""
    weights = policy.weights.copy()
    for group in groups:
        scored = [episode for episode in group if episode.scored]
        if has_signal(scored):
            rewards = np.array([episode.won for episode in scored], dtype=float)
            for episode, advantage in zip(scored, (rewards - rewards.mean()) / rewards.std(), strict=True):
                policy.add_gradient(weights, decisions(episode), rate * float(advantage) / len(scored), played_by)
    return replace(policy, id=name, weights=weights)


def has_signal(group: Sequence[Episode]) -> bool:
    return len({episode.won for episode in group if episode.scored}) == 2


@dataclass(frozen=True)
class GrpoLearner:
    engine: Engine
    settings: GrpoSettings

    def used(self, spend: Spend) -> int:
        return spend.steps

    async def learn(self, progress: Progress, material: Material, budget: int, arm: str, label: str) -> None:
        seed, width = derive_seed(self.engine.seed, label), self.settings.groups_per_update
        names = (f"{arm}/{label}/{number}" for number in itertools.count())
        paid_for = [*material.imported, *(material.groups if self.settings.reuse_rollouts else ())]
        random.Random(seed).shuffle(paid_for)
        player = progress.policy
        for start in range(0, len(paid_for), width):
            self._update(progress, paid_for[start : start + width], next(names), player)
        curriculum, fruitless = Curriculum(material, self.settings, self.engine.max_steps, seed), 0
        for update in itertools.count():
            if not curriculum or progress.spend.steps >= budget or fruitless >= _MOST_FRUITLESS_UPDATES:
                return
            lanes = [curriculum.draw() for _ in range(width)]
            groups = await self._play(progress.policy, lanes, label, first_group=update * width)
            for lane, group in zip(lanes, groups, strict=True):
                progress.spend.add_episodes(group)
                curriculum.note(lane, group)
            fruitless = 0 if any(episode.scored for group in groups for episode in group) else fruitless + 1
            self._update(progress, groups, next(names))

    async def _play(self, policy: Policy, lanes: list[Lane], label: str, first_group: int) -> list[list[Episode]]:
        size = self.settings.group_size

        async def play_group(position: int) -> list[Episode]:
            lane, first = lanes[position], (first_group + position) * size
            samples = range(first, first + size)
            return await self.engine.rollouts(policy, lane.practice.task, lane.layers(), "train", label, samples)

        return await gather(play_group, range(len(lanes)))

    def _update(
        self, progress: Progress, groups: Sequence[Sequence[Episode]], name: str, played_by: Policy | None = None
    ) -> None:
        assert isinstance(progress.policy, LinearPolicy) and isinstance(played_by, LinearPolicy | None)
        progress.policy = updated(progress.policy, groups, self.settings.learning_rate, name, played_by)
        progress.groups += len(groups)
        progress.groups_with_signal += sum(map(has_signal, groups))

    def keep(self, policy: Policy, arm: str, repeat: int) -> None:
        assert isinstance(policy, LinearPolicy)
        saved = base64.b64encode(policy.to_bytes()).decode()
        self.engine.store.put_record("policy", f"{arm}/{repeat}", {"arm": arm, "repeat": repeat, "npz": saved})
