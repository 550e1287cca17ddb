"""One repeat of the comparison: every arm learns from the same start, on the same budget, and is tested."""

import math
import random
import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from envharness.core.binding import Task
from envharness.core.concurrency import gather
from envharness.core.data import derive_seed
from envharness.core.errors import Incomplete
from envharness.evaluation.comparison import ArmRun
from envharness.evaluation.materials import KINDS, first_environments, original_material, rigged_material
from envharness.evaluation.scoreboard import Scoreboard, play_all
from envharness.evaluation.workbench import Workbench, round_label
from envharness.learn.grpo import GrpoLearner
from envharness.learn.practice import Learner, Material, Practice, Progress
from envharness.learn.skills import require_replies
from envharness.policies.protocol import Policy
from envharness.rigger.records import Spend, TaskResult
from envharness.store.episode import Episode

Source = Callable[[Progress, int], Awaitable[Material]]
"""An arm's material for a round. It charges the arm for whatever finding that took."""


@dataclass
class Repeat:
    bench: Workbench
    learner: Learner
    start: Policy
    as_tested: Callable[[Policy], Awaitable[Policy]]
    number: int
    prefixes: list[list[Practice]]
    _rigged: list[list[TaskResult]] = field(default_factory=list)
    _rigging_spent: list[int] = field(default_factory=list)
    """What `rigged` had used by the end of each round's rigging."""
    _start_rate: float | None = None

    async def run(self, names: list[str]) -> tuple[dict[str, ArmRun], list[dict[str, ArmRun]]]:
        """The arms, and the points of the curve."""
        study = self.bench.prepared.study
        if self._stops_early:
            self._start_rate = await self._validation_rate(self.start)
        rigged = await self._arm("rigged", self._rig)  # first, because the others are given its budget and layers
        others = [name for name in names if name != "rigged"]
        runs = dict(zip(others, await gather(lambda name: self._arm(name, self._source(name)), others), strict=True))
        curve = await gather(self._at_equal_counts, range(1, study.comparison.curve + 1))
        return {name: runs.get(name, rigged) for name in names}, curve

    def _budget(self, round_number: int) -> int:
        study = self.bench.prepared.study
        if isinstance(self.learner, GrpoLearner):
            return study.learner.grpo.steps * round_number // study.rounds
        return self._rigging_spent[min(round_number, len(self._rigging_spent)) - 1]

    @property
    def _stops_early(self) -> bool:
        prepared = self.bench.prepared
        patience = prepared.study.learner.patience
        return bool(prepared.splits.validation) and patience is not None and prepared.study.rounds > patience

    async def _arm(self, name: str, source: Source | None) -> ArmRun:
        study, progress = self.bench.prepared.study, Progress(self.start)
        best, stale, environments, rounds = self._start_rate, 0, 0, 0
        earlier: list[Scoreboard] = []
        while source and rounds < study.rounds and stale < (study.learner.patience or math.inf):
            if rounds and study.comparison.curve:  # only for the report: no decision reads it
                earlier.append((await self._tested(progress, environments, rounds)).board)
            rounds += 1
            material = await source(progress, rounds)
            environments = len(material.environments) or len(material.imported)
            await self.learner.learn(progress, material, self._budget(rounds), name, round_label(self.number, rounds))
            if best is not None and rounds < study.rounds:
                rate = await self._validation_rate(progress.policy)
                best, stale = max(best, rate), 0 if rate > best else stale + 1
        if source:
            self.learner.keep(progress.policy, name, self.number)
        return replace(await self._tested(progress, environments, rounds), earlier=earlier)

    async def _tested(self, progress: Progress, environments: int, rounds: int) -> ArmRun:
        prepared = self.bench.prepared
        tests = [Practice(task) for task in prepared.splits.test]
        policy, label = await self.as_tested(progress.policy), "" if self.number == 1 else f"run {self.number}"
        board = await play_all(self.bench.engine, policy, tests, prepared.study.rollouts.evaluate, label)
        return ArmRun(board, progress.spend, environments, rounds, progress.groups, progress.groups_with_signal)

    async def _validation_rate(self, policy: Policy) -> float:
        engine, prepared = self.bench.engine, self.bench.prepared
        samples, label = range(prepared.study.rollouts.evaluate), f"run {self.number} validation"
        played = await gather(
            lambda task: engine.rollouts(policy, task, (), "validate", label, samples), prepared.splits.validation
        )
        episodes = [episode for group in played for episode in group]
        require_replies(episodes)
        return statistics.fmean([episode.won for episode in episodes if episode.scored] or [0])

    def _source(self, name: str) -> Source | None:
        async def fixed(progress: Progress, round_number: int) -> Material:
            if name in KINDS:
                return self._from_rigging(progress, round_number, name)
            if name == "gold_prefix":
                return self._random_prefixes(round_number)
            if name in ("original", "paced"):
                return replace(original_material(self.bench.prepared.splits.train), adaptive=name == "paced")
            return self._from_outside(progress, round_number, self.bench.prepared.outside[name])

        return None if name == "none" else self._in_band if name == "in_band" else fixed

    async def _rig(self, progress: Progress, round_number: int) -> Material:
        earlier = self._rigged[-1] if self._rigged else ()
        results = await self.bench.rig(progress.policy, self.number, round_number, earlier)
        if pending := [result for result in results if result.status == "pending"]:
            raise Incomplete(f"Rigging {len(pending)} tasks met a fault: {pending[0].note}")
        self._rigged.append(results)
        material = self._from_rigging(progress, round_number, "rigged")
        self._rigging_spent.append(self.learner.used(progress.spend))
        return material

    def _from_rigging(self, progress: Progress, round_number: int, kind: str) -> Material:
        results = self._rigged[min(round_number, len(self._rigged)) - 1]
        if round_number > len(self._rigged):
            return replace(rigged_material(self.bench.engine, results, kind), groups=())
        for result in results:
            progress.spend.add(result.spend)
        return rigged_material(self.bench.engine, results, kind)

    async def _in_band(self, progress: Progress, round_number: int) -> Material:
        prepared, label = self.bench.prepared, round_label(self.number, round_number)
        tasks, samples = prepared.splits.train, range(prepared.study.rollouts.observe)

        async def observe(task: Task) -> list[Episode]:
            played = await self.bench.engine.rollouts(progress.policy, task, (), "observe", label, samples)
            require_replies(played)
            progress.spend.add_episodes(played)
            return [episode for episode in played if episode.scored]

        groups = await gather(observe, tasks)
        kept = [
            (task, group)
            for task, group in zip(tasks, groups, strict=True)
            if group and not prepared.objective.miss(group)
        ]
        environments = [Practice(task, episodes=[episode.id for episode in group]) for task, group in kept]
        return Material(environments, groups=[group for _, group in kept])

    def _random_prefixes(self, round_number: int) -> Material:
        """GRPO draws a prefix for each group. Skills need several episodes of one start, so each task gets one."""
        chance = random.Random(derive_seed(self.bench.engine.seed, self.number, round_number))
        if isinstance(self.learner, GrpoLearner):
            environments = [practice for starts in self.prefixes for practice in starts]
        else:
            environments = [chance.choice(starts) for starts in self.prefixes]
        return Material(environments, self.bench.prepared.splits.train)

    def _from_outside(self, progress: Progress, round_number: int, material: Material) -> Material:
        if material.environments:
            return replace(material, originals=self.bench.prepared.splits.train)
        affordable = []
        for group in material.imported if round_number == 1 else ():
            if self.learner.used(progress.spend) < self._budget(self.bench.prepared.study.rounds):
                progress.spend.add_episodes(group)
                affordable.append(group)
        return Material(imported=affordable)

    async def _at_equal_counts(self, point: int) -> dict[str, ArmRun]:
        """The first round's environments against as many originals, with the same learning and rigging free."""
        study, results = self.bench.prepared.study, self._rigged[0]
        rigged = rigged_material(self.bench.engine, results, "rigged")
        originals = Material([Practice(result.task, episodes=result.episodes) for result in results])
        count = math.ceil(min(len(rigged.environments), len(results)) * point / study.comparison.curve)
        budget = study.learner.grpo.steps if isinstance(self.learner, GrpoLearner) else 0
        materials = {"original": originals, "rigged": rigged}

        async def arm(name: str) -> ArmRun:
            progress, material = Progress(self.start, Spend()), first_environments(materials[name], count)
            await self.learner.learn(progress, material, budget, f"{name} point {point}", round_label(self.number, 1))
            return await self._tested(progress, count, 1)

        return dict(zip(materials, await gather(arm, materials), strict=True))
