"""An open run: its folder and engine, and the steps that the run loop takes with them."""

import contextlib
import dataclasses
import os
import statistics
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from envharness.analysis.comparison import Comparison
from envharness.analysis.scoreboard import Scoreboard
from envharness.core.binding import Environment
from envharness.core.concurrency import gather
from envharness.core.episode import Spend
from envharness.core.errors import Incomplete, InputError
from envharness.core.registry import bridges
from envharness.layers._kinds import UNKNOWN_KIND, kinds_of
from envharness.learn.skill_bank import SkillBank
from envharness.learn.skills import bank_of, with_skills
from envharness.learn.training import Training
from envharness.models.protocol import FatalModelError, ModelError
from envharness.policies.builders import builder_of
from envharness.policies.protocol import Policy
from envharness.policies.settings import PolicySettings
from envharness.rigger.records import TaskResult
from envharness.rigger.rig import EnvRigger, Rigging
from envharness.rigger.trained_variants import keep_variants
from envharness.rollout.backends import open_pools
from envharness.rollout.context import Context
from envharness.rollout.engine import Engine
from envharness.rollout.session import Fault
from envharness.store.run_store import RunStore
from envharness.study.checked import CheckedStudy
from envharness.study.checkup import rehearse
from envharness.study.code import blaming_users_code, require_unedited
from envharness.study.results import note_tested_tasks
from envharness.study.resuming import claim


def round_label(repeat: int, number: int) -> str:
    """The first round of the first run is the one that `diagnose` and `rig` play, so `run` finds it done."""
    return f"round {number}" if repeat == 1 else f"run {repeat} round {number}"


def label_of_tests(repeat: int) -> str:
    """The first run's tests of `none` are the ones that `eval` and `stress` play."""
    return "" if repeat == 1 else f"run {repeat}"


@dataclass
class OpenRun:
    checked: CheckedStudy
    engine: Engine
    context: Context
    trains_on_variants: bool = False
    """Set by a trainer, whose own rollouts judge the families."""

    async def policy(self, settings: PolicySettings, name: str = "policy") -> Policy:
        builder, env = builder_of(settings), self.checked.study.env.name
        try:
            if builder.needs_admissible:
                brief = await self.context.brief((self.checked.splits.train or self.checked.splits.test)[0])
                builder.require_playable(bridges.resolve(env), env, brief.admissible is not None)
            policy = await builder.build(self.context, name)
        except Fault as fault:
            raise InputError(f"{env} failed before any episode: {fault.cause}") from None
        if not builder.metered:
            self.engine.store.note_unmetered()
        if settings.skills and "skills" not in builder.unused:
            return await with_skills(policy, SkillBank.load(settings.skills), self.context, name)
        return policy

    async def rig(
        self, policy: Policy, repeat: int = 1, number: int = 1, earlier: Sequence[TaskResult] = ()
    ) -> Rigging:
        command, label = self.checked.command, round_label(repeat, number)
        checked = self.checked
        trains = self.trains_on_variants or (command == "run" and checked.learner.draws)
        rigger = EnvRigger(
            self.context, policy, checked.designer, command == "rig", number, label, earlier, checked.writes, trains
        )
        rigging = await rigger.run(diagnose_only=command == "diagnose")
        if repeat == number == 1 and rigger.alike and all(rigger.alike.values()):
            self.context.notes.append(
                "On every task the policy's rollouts were all alike (identical actions). A deterministic policy "
                "can never land in a band: raise its temperature, unless these tasks leave it no choice."
            )
        return rigging

    async def learn(self, training: Training) -> None:
        """Leaves the new policy in the training's `progress`. A round that the learner saved is loaded instead."""
        learner, progress, store = training.learner, training.progress, self.engine.store
        if stored := store.record("round", training.name):
            policy = training.as_policy(await learner.load(stored["saved"], training))
            progress.policy = dataclasses.replace(policy, id=stored["policy"])  # type: ignore[type-var]
            progress.spend = Spend.model_validate(stored["spend"])
            progress.groups, progress.groups_with_signal = stored["groups"]
            progress.met = set(stored.get("met", ()))
            return
        progress.met.update(*(kinds_of(one.layers) for one in training.data.environments))
        progress.met.update([UNKNOWN_KIND] * bool(training.data.imported))
        agent = await learner.learn(training)
        progress.policy = training.as_policy(agent)
        if training.arm == "rigged":
            await keep_variants(self.context, training.label, training.data.families, training.last_signal.values())
        if (saved := learner.save(agent)) is not None:
            counts = {"spend": progress.spend, "groups": [progress.groups, progress.groups_with_signal]}
            counts["met"] = sorted(progress.met)
            store.put_record("round", training.name, {"saved": saved, "policy": progress.policy.id, **counts})

    async def as_tested(self, learned: Policy) -> Policy:
        """With `comparison.tested`, that other policy, given the skills."""
        if not (settings := self.checked.study.comparison.tested):
            return learned
        other = await self.policy(settings, "tested")
        return await with_skills(other, bank_of(other).merge(bank_of(learned)), self.context, f"tested/{learned.id}")

    async def test(self, policy: Policy, environments: Sequence[Environment], label: str = "") -> Scoreboard:
        board, engine = Scoreboard(len(environments)), self.engine
        note_tested_tasks(engine.store, (one.task for one in environments))

        async def play(number: int) -> None:
            sample, position = divmod(number, len(environments))
            where = environments[position]
            board.add(
                position,
                await engine.play(engine.plan(policy, where.task, where.layers, "test", label, sample), policy),
            )

        await gather(play, range(self.checked.study.rollouts.evaluate * len(environments)), engine.limits.concurrency)
        return board

    async def validation_rate(self, policy: Policy, repeat: int) -> float:
        samples, label = range(self.checked.study.rollouts.evaluate), f"run {repeat} validation"
        played = await gather(
            lambda task: self.context.play(policy, Environment(task), samples, label, "validate"),
            self.context.validation,
        )
        return statistics.fmean([episode.won for group in played for episode in group if episode.scored] or [0])

    def record_learned(self, arm: str, repeat: int, last_round: str) -> None:
        """Where `export` finds it."""
        if stored := self.engine.store.record("round", f"{arm}/{last_round}"):
            body = {**stored["saved"], "arm": arm, "repeat": repeat}
            self.engine.store.put_record(self.checked.learner.product, f"{arm}/{repeat}", body)

    def record_result(self, comparison: Comparison | None, complete: bool) -> None:
        """Once a folder holds a comparison of arms, only `run` changes what `status` says of it."""
        store, command = self.engine.store, self.checked.command
        if command == "run" or "rigged" not in (store.record("comparison") or {}).get("arms", ()):
            if comparison:
                store.put_record("comparison", "", comparison)
            store.put_record("progress", "", {"command": command, "complete": complete})


@contextlib.asynccontextmanager
async def open_run(checked: CheckedStudy, folder: str | os.PathLike[str]) -> AsyncIterator[OpenRun]:
    study, splits = checked.study, checked.splits
    async with contextlib.AsyncExitStack() as closing:
        store = closing.enter_context(RunStore(folder, own=True))
        notes = claim(store, study, splits, checked.code, checked.accept_edits)
        pools = open_pools(study.env.name, study.limits, study.backend, lambda: require_unedited(checked.code["env"]))
        engine = Engine(store, closing.enter_context(pools), study.limits, study.max_steps, study.seed)
        context = Context(study, splits.train, splits.validation, checked.objective, engine, closing)
        context.notes += notes
        engine.env_model = context.model("environment", study.env.model) if study.env.model else None
        run = OpenRun(checked, engine, context)
        run.record_result(None, complete=False)
        try:
            with blaming_users_code(checked.code.values()):
                await rehearse(checked, engine)
                yield run
        except FatalModelError as error:
            raise InputError(str(error)) from None
        except (ModelError, Fault) as error:
            raise Incomplete(f"A call that the run depends on failed: {error}") from None
