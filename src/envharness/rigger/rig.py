"""EnvRigger: observe, diagnose, write, check and validate, for all tasks at once."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from envharness.core.binding import Task
from envharness.core.concurrency import gather
from envharness.models.protocol import PassingFault
from envharness.policies.protocol import Policy
from envharness.rigger.audit import left_to_policy
from envharness.rigger.candidate import Candidate
from envharness.rigger.checks import check_candidate
from envharness.rigger.designers import Case, Designer, Unreadable, Withdrawal
from envharness.rigger.diagnosis import Counts, all_alike
from envharness.rigger.lessons import Lessons
from envharness.rigger.objectives import Objective
from envharness.rigger.partners import Partners
from envharness.rigger.records import Attempt, Tally, TaskResult
from envharness.rigger.validation import find_witness, validate
from envharness.rollout.engine import Engine
from envharness.rollout.plan import Layers
from envharness.rollout.scripted import replay
from envharness.rollout.session import Fault
from envharness.store.episode import Episode, Phase, StopReason

_REASON = TypeAdapter[str | None](str | None)
_TARGETS = TypeAdapter(list[str | None])
_SHARE = TypeAdapter(float)
_MOST_FREE_REJECTIONS = 1000


@dataclass
class EnvRigger:
    """One round, for one policy. It keeps no state of its own: run again, it finds its work in the run folder."""

    engine: Engine
    policy: Policy
    designer: Designer
    objective: Objective
    variants: bool = False
    audit: bool = True
    round: int = 1
    label: str = "round 1"
    earlier: Sequence[TaskResult] = ()
    chains: bool | Literal["only"] = True
    alike: list[str] = field(default_factory=list)
    """Tasks on which every observed rollout was the same."""

    async def run(self, tasks: Sequence[Task], *, diagnose_only: bool = False) -> list[TaskResult]:
        results = [TaskResult(task=task, round=self.round, label=self.label) for task in tasks]
        lessons = Lessons(results, self.earlier)
        samples = range(self.objective.rollouts.observe)
        partners = Partners(tasks, self.engine.seed, lambda task: self._rollouts(task, (), "observe", samples))

        async def work_on(result: TaskResult) -> None:
            try:
                await self._rig(result, lessons, partners, diagnose_only)
            except PassingFault as fault:
                # A decision never rests on the rollouts that an outage happened to spare.
                result.status, result.note = "pending", str(fault)
                self.engine.replayable += 1
            except Fault as fault:
                result.status, result.note = "rigged" if result.accepted else "unscored", fault.cause
            self._save(result)
            await lessons.report(result, finished=True)

        await gather(work_on, results, width=max(4 * self.engine.limits.concurrency, 256))
        return results

    async def _rig(self, result: TaskResult, lessons: Lessons, partners: Partners, diagnose_only: bool) -> None:
        case = await self._observe(result, lessons, partners)
        if case is None:
            return
        on_target = result.needs is None
        writes = self.variants or not on_target
        if writes or diagnose_only:
            result.weakness, result.analysis = await self.designer.diagnose(case)
        if diagnose_only:
            result.status = "diagnosed"
            return
        if on_target:
            result.witness = await find_witness(self.engine, result.task, case.observed)
        if writes:
            case.partners = await partners.offered_to(result.task) if self.chains else []
            await self._write_until_accepted(case, lessons)
        await lessons.report(result, finished=True)
        if self.audit:
            await self._audit(result)
        result.status = "rigged" if result.accepted else "kept" if result.witness else "unchanged"

    async def _observe(self, result: TaskResult, lessons: Lessons, partners: Partners) -> Case | None:
        played = await partners.observe(result.task)
        result.spend.add_episodes(played)
        observed = [episode for episode in played if episode.scored]
        result.observed, result.episodes = Tally.of(played), [episode.id for episode in played]
        if not observed:
            result.status, result.note = "unscored", played[0].cause
            return None
        if all_alike(observed):
            self.alike.append(result.task.id)
        miss, counts = self.objective.miss(observed), Counts.of(observed)
        result.needs, result.observed.on_target = miss.direction if miss else None, miss is None
        result.counts, result.weakness = counts.lines(), counts.weakness()
        earlier = next((other.accepted for other in self.earlier if other.task.id == result.task.id), None)
        ask = functools.partial(lessons.for_next_attempt, result)
        return Case(result, observed, counts, ask, earlier.candidate if earlier else None)

    async def _write_until_accepted(self, case: Case, lessons: Lessons) -> None:
        result, left = case.result, self.objective.rollouts.attempts
        while left and not result.accepted and len(result.attempts) < _MOST_FREE_REJECTIONS:
            written = await self.designer.write(case)
            if isinstance(written, Withdrawal):
                result.note = written.reason
                break
            if result.attempts and result.attempts[-1].episodes and self.designer.refines:
                result.attempts[-1].decision = "refine"
            attempt = (
                Attempt(reason=written.reason) if isinstance(written, Unreadable) else await self._try(case, written)
            )
            left -= self.designer.paid or bool(attempt.episodes)
            result.attempts.append(attempt)
            self._save(result)
            await lessons.report(result)

    async def _try(self, case: Case, candidate: Candidate) -> Attempt:
        result = case.result
        if "hints" in candidate.ready_layers:
            candidate = candidate.with_ready("hints", round=self.round)
        layers = candidate.layers()
        if refusal := self._against_the_study(candidate):
            return Attempt(candidate=candidate, reason=refusal)
        for number, earlier in enumerate(result.attempts, 1):
            if layers and earlier.candidate.identity == candidate.identity:
                return Attempt(candidate=candidate, reason=f"It is the same as attempt {number}. {earlier.reason}")
        recorded = [(episode.won, [step.action for step in episode.steps if step.action]) for episode in case.observed]
        arguments = result.task, candidate, recorded, self.engine.max_steps
        try:
            reason = await self.engine.remembered(
                _REASON, (result.episodes, layers, candidate.ready_layers), check_candidate, *arguments
            )
            if not reason and candidate.in_env_actions and _names_targets(case.observed):
                key = result.task.id, candidate.in_env_actions
                targets = await self.engine.remembered(_TARGETS, key, setup_targets, result.task, candidate)
                candidate = candidate.model_copy(update={"targets": targets})
        except Fault as fault:
            reason = f"The checks did not finish: {fault.cause}"
        if reason:
            return Attempt(candidate=candidate, reason=reason)
        play = functools.partial(self._play, result, candidate.layers(), "validate")
        attempt, case.latest = await validate(self.engine, self.objective, result.task, candidate, play)
        return attempt

    def _against_the_study(self, candidate: Candidate) -> str | None:
        if candidate.is_chained and not self.chains:
            return "This study allows no chain or sequel (designer.chains is false)."
        if not candidate.is_chained and self.chains == "only":
            return "This study allows only candidates with a chain or a sequel (designer.chains is `only`)."
        if candidate.ready_layers.get("second_agent", {}).get("agent") == "model" and not self.engine.env_model:
            return 'The second agent "model" needs env.model in the study. Use "random".'
        return None

    async def _audit(self, result: TaskResult) -> None:
        async def audit(layers: Layers) -> Tally | None:
            played = await self._play(result, layers, "audit", range(self.objective.rollouts.audit))
            scored = [episode for episode in played if episode.scored]
            return Tally.of(played, bool(scored) and not self.objective.miss(scored)) if played else None

        attempt = result.accepted
        tallies = await gather(audit, [(), attempt.candidate.layers()] if attempt else [()])
        result.audit_before, result.audit_after = tallies[0], tallies[1] if attempt else None
        if attempt and attempt.witness:
            arguments = result.task, attempt.candidate, attempt.witness.actions
            key = attempt.witness.episode
            result.left_to_policy = await self.engine.remembered(_SHARE, key, left_to_policy, *arguments)

    async def _play(self, result: TaskResult, layers: Layers, phase: Phase, samples: Iterable[int]) -> list[Episode]:
        episodes = await self._rollouts(result.task, layers, phase, samples)
        if phase != "audit":
            result.spend.add_episodes(episodes)
        return episodes

    async def _rollouts(self, task: Task, layers: Layers, phase: Phase, samples: Iterable[int]) -> list[Episode]:
        episodes = await self.engine.rollouts(self.policy, task, layers, phase, self.label, samples)
        for episode in episodes:
            if episode.stop_reason == StopReason.MODEL_FAULT:
                raise PassingFault(episode.cause)
        return episodes

    def _save(self, result: TaskResult) -> None:
        key = f"{self.label}/{result.task.id}"
        stored = self.engine.store.record("task", key)
        if stored and stored["audit_before"] and not self.audit:
            audited = TaskResult.model_validate(stored)
            if (audited.observed, audited.attempts) == (result.observed, result.attempts):
                return  # `run` has come to the same as the `rig` before it, whose audit must stay
        # A resumed run passes through earlier states again, and `diagnose` may follow `rig`.
        if (
            stored is None
            or stored["status"] in ("pending", "diagnosed")
            or result.status not in ("pending", "diagnosed")
        ):
            self.engine.store.put_record("task", key, result)


def _names_targets(episodes: Sequence[Episode]) -> bool:
    return any(step.target for episode in episodes for step in episode.base_steps())


def setup_targets(task: Task, candidate: Candidate) -> list[str | None]:
    return [step.base[0].target for step in replay(task, (), candidate.in_env_actions).steps]
