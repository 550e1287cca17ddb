"""EnvRigger: observe, diagnose, write, check and validate, for all tasks at once."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from pydantic import TypeAdapter

from envharness.core.binding import Layers, Task
from envharness.core.concurrency import gather
from envharness.core.episode import Episode, Phase, StopReason
from envharness.core.errors import Incomplete
from envharness.core.protocols import Designer, Objective
from envharness.models.protocol import PassingFault
from envharness.policies.protocol import Policy
from envharness.rigger.audit import audit_sample, left_to_policy
from envharness.rigger.candidate import Candidate
from envharness.rigger.checks import check_candidate, recorded_in
from envharness.rigger.confirming import played_on, weigh_audit
from envharness.rigger.designers import Case, Unreadable, Withdrawal
from envharness.rigger.diagnosis import Counts, all_alike
from envharness.rigger.families import FamilyWriter, checked_variant
from envharness.rigger.harm import Trial, misreported, reviewed
from envharness.rigger.lessons import Lessons
from envharness.rigger.objectives._vouched import OfAJudgedFamily
from envharness.rigger.partners import Partner, offered_to
from envharness.rigger.records import Attempt, Rejection, Tally, TaskResult
from envharness.rigger.validation import against_the_study, find_witness, validate
from envharness.rigger.variant_search import VariantSearch, needs_with_their_types
from envharness.rigger.weaknesses import FamilyRound, Survey
from envharness.rollout.context import Context
from envharness.rollout.engine import counting_replays
from envharness.rollout.scripted import replay
from envharness.rollout.session import Fault

_REASON = TypeAdapter[str | None](str | None)
_TARGETS = TypeAdapter(list[str | None])
_SHARE = TypeAdapter(float)
_MOST_FREE_REJECTIONS = 1000


@dataclass
class Rigging:
    """What one round found."""

    tasks: list[TaskResult]
    across: FamilyRound

    def require_finished(self) -> Self:
        if pending := [result for result in self.tasks if result.status == "pending"]:
            raise Incomplete(f"Rigging {len(pending)} tasks met a fault: {pending[0].note}")
        return self


@dataclass
class EnvRigger:
    """One round, for one policy. It keeps no state of its own: run again, it finds its work in the run folder."""

    context: Context
    policy: Policy
    designer: Designer
    audit: bool = True
    round: int = 1
    label: str = "round 1"
    earlier: Sequence[TaskResult] = ()
    writes: str = "candidates"
    trains_on_variants: bool = False
    """Training will judge the families and draw their variants, so rigging need do neither."""
    alike: dict[str, bool] = field(default_factory=dict)
    """By task, whether its first rollouts of one environment were all the same."""

    def __post_init__(self) -> None:
        self.engine, self.study = self.context.engine, self.context.study
        self._partners: dict[str, Partner | str] = {}
        """Each observed task, or the fault that kept it from being observed."""
        self._sample = audit_sample(self.context.train, self.study.rollouts.audit_tasks, self.context.seed)

    async def run(self, *, diagnose_only: bool = False) -> Rigging:
        results = [TaskResult(task=task, round=self.round, label=self.label) for task in self.context.train]
        # Each task in progress holds its rollouts, so take no more than keep the engine and the designer busy.
        lessons, width = Lessons(results, self.earlier), max(2 * self.study.limits.concurrency, 128)

        async def work_on(result: TaskResult) -> None:
            if result.observed.scored and result.task.id not in waiting:
                with self._noting_faults(result), counting_replays(result.spend):
                    await self._rig(result, lessons, survey, diagnose_only)
            if self.audit and result.status in ("rigged", "kept", "unchanged"):
                with self._noting_faults(result):
                    if result.task.id in self._sample:
                        await self._audit(result)
                    await self._measure_setup(result)
            self._save(result)
            await lessons.report(result, finished=True)

        await gather(self._observe, results, width)
        survey = Survey(self.context, [one for one in results if one.observed.scored], FamilyRound(label=self.label))
        self._needs = needs_with_their_types(survey)  # before any task plays on, so that timing has no part in it
        waiting = set() if self.writes == "candidates" else await self._write_families(survey, results, diagnose_only)
        await gather(work_on, results, width)
        return Rigging(results, survey.so_far)

    async def _write_families(self, survey: Survey, results: list[TaskResult], diagnose_only: bool) -> set[str]:
        """Gives the ids of the tasks that must wait for a resume: all of them, if an outage kept this from its end."""
        try:
            for partner in self._partners.values():
                if isinstance(partner, str):
                    raise PassingFault(partner)
            if survey.results and diagnose_only:
                survey.so_far.weaknesses = await self.designer.find_weaknesses(survey)
            elif survey.results:
                play = None if self.trains_on_variants else functools.partial(self._rollouts, "validate")
                await FamilyWriter(survey, self.designer, play).run()
        except PassingFault as fault:
            self.engine.replayable += 1
            for result in survey.results:
                result.note = str(fault)
            return {result.task.id for result in results}
        stage = "diagnosed" if diagnose_only else "checked" if self.trains_on_variants else "judged"
        self.engine.store.put_record("families", f"{self.label}/{stage}", survey.so_far)
        return set()

    @contextlib.contextmanager
    def _noting_faults(self, result: TaskResult) -> Iterator[None]:
        try:
            yield
        except PassingFault as fault:  # a decision never rests on the rollouts that an outage happened to spare
            result.status, result.note = "pending", str(fault)
            self.engine.replayable += 1
        except Fault as fault:
            result.status, result.note = "rigged" if result.accepted else "unscored", fault.cause

    async def _observe(self, result: TaskResult) -> None:
        with self._noting_faults(result):
            samples = range(self.study.rollouts.observed_for(self.writes))
            played = self._imported(result) or await self._play(result, (), "observe", samples)
            result.observed, result.episodes = Tally.of(played), [episode.id for episode in played]
            self._partners[result.task.id] = Partner.of(result.task, played)
            if not result.observed.scored:
                result.status, result.note = "unscored", played[0].cause
                return
            self._judge_bare(result, played)
        self._partners.setdefault(result.task.id, result.note)

    def _imported(self, result: TaskResult) -> list[Episode]:
        """They show the policy before any learning. They are charged like rollouts, so that arms stay matched."""
        ids = self.engine.store.record("traces", result.task.id) if self.round == 1 else None
        episodes = self.context.episodes(ids or [])
        result.spend.add_episodes(episodes)
        return episodes

    def _judge_bare(self, result: TaskResult, played: Sequence[Episode]) -> None:
        scored = [episode for episode in played if episode.scored]
        miss, counts = self.context.objective.miss(scored), Counts.of(scored, self.study.diagnoses_by_signs)
        result.observed, result.episodes = Tally.of(played, miss is None), [episode.id for episode in played]
        result.needs = miss.direction if miss else None
        result.counts, result.weakness = counts.lines(), counts.weakness()

    def _case(self, result: TaskResult, lessons: Lessons) -> Case:
        observed = [episode for episode in self.context.episodes(result.episodes) if episode.scored]
        earlier = next((other.accepted for other in self.earlier if other.task.id == result.task.id), None)
        ask = functools.partial(lessons.for_next_attempt, result)
        counts = Counts.of(observed, self.study.diagnoses_by_signs)
        return Case(self.context, result, observed, counts, ask, earlier.candidate if earlier else None)

    def _partners_for(self, task: Task) -> Iterator[Partner]:
        """Only tasks that the policy has won."""
        for other in offered_to(task, self.context.train, self.context.seed) if self.study.designer.chains else ():
            if isinstance(partner := self._partners[other.id], str):
                raise PassingFault(partner)
            if partner.win_steps:
                yield partner

    async def _rig(self, result: TaskResult, lessons: Lessons, survey: Survey, diagnose_only: bool) -> None:
        if self.writes == "families" and (self.trains_on_variants or diagnose_only):
            result.status = "diagnosed"
            return
        families, always = self.writes == "families", self.study.designer.wants_variants
        if families and always:  # first, since a task that gets a variant need not pay to be confirmed as it is
            await self._try_variants(self._case(result, lessons), survey)
        if result.needs is None and self.study.rollouts.confirm and not (diagnose_only or result.accepted):
            played = self.context.episodes(result.episodes)
            play = functools.partial(self._play, result, (), "validate")
            self._judge_bare(result, await played_on(self.context.objective, played, play))
        case, on_target = self._case(result, lessons), result.needs is None
        writes = always or not on_target
        if (writes or diagnose_only) and not families:
            result.weakness, result.analysis = await self.designer.diagnose(case)
        if diagnose_only:
            result.status = "diagnosed"
            return
        if on_target and not result.accepted:
            result.witness = await find_witness(self.engine, result.task, case.observed)
        if writes and not families:
            case.partners = list(self._partners_for(result.task))
            await self._write_until_accepted(case, lessons)
        elif writes and not always:
            await self._try_variants(case, survey)
        await lessons.report(result, finished=True)
        result.status = "rigged" if result.accepted else "kept" if result.witness else "unchanged"

    async def _write_until_accepted(self, case: Case, lessons: Lessons) -> None:
        result, left = case.result, self.study.rollouts.attempts
        while left and not result.accepted and len(result.attempts) < _MOST_FREE_REJECTIONS:
            written = await self.designer.write(case) or Withdrawal("The designer has nothing more to try.")
            if isinstance(written, Withdrawal):
                result.note = written.reason
                break
            if result.attempts and result.attempts[-1].episodes and self.designer.refines:
                result.attempts[-1].decision = "refine"
            attempt = (
                Attempt(rejection=Rejection.UNUSABLE, reason=written.reason)
                if isinstance(written, Unreadable)
                else await self._try(case, written)
            )
            left -= self.designer.asks_model or bool(attempt.episodes)
            result.attempts.append(attempt)
            self._save(result)
            await lessons.report(result)

    async def _try_variants(self, case: Case, survey: Survey) -> None:
        result, objective = case.result, OfAJudgedFamily(self.context.objective)
        search = VariantSearch(survey, result, self._needs[result.task.id])
        if not search.next:
            result.note = "No accepted family fits it."
        while search.next and not result.accepted and len(result.attempts) < self.study.rollouts.attempts:
            candidate, reason, _ = await checked_variant(survey, result, *search.next, len(result.attempts))
            attempt = _failed(candidate, reason) if reason else await self._validate(case, candidate, objective)
            result.attempts.append(attempt)
            search.missed(attempt.needs)

    async def _validate(self, case: Case, candidate: Candidate, objective: Objective) -> Attempt:
        play = functools.partial(self._play, case.result, candidate.layers(), "validate")
        attempt, case.latest = await validate(self.context, case.task, candidate, play, objective)
        return attempt

    async def _try(self, case: Case, candidate: Candidate) -> Attempt:
        result = case.result
        candidate = candidate.model_copy(update={"review": None})
        if "hints" in candidate.ready_layers:
            candidate = candidate.with_ready("hints", round=self.round)
        layers = candidate.layers()
        if refusal := against_the_study(candidate, self.study, self.designer):
            return _failed(candidate, refusal)
        for number, earlier in enumerate(result.attempts, 1):
            if layers and earlier.candidate.identity == candidate.identity:
                return _failed(candidate, f"It is the same as attempt {number}. {earlier.reason}")
        arguments = result.task, candidate, recorded_in(case.observed), self.engine.max_steps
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
            return _failed(candidate, reason)
        trial = Trial(result.task, candidate, case.observed)
        if not (harm := await misreported(self.context, trial)):
            review, harm = await reviewed(self.context, self.designer, [trial], result.spend)
            candidate = candidate.model_copy(update={"review": review})
        if harm:
            return Attempt(candidate=candidate, rejection=Rejection.HARMFUL, reason=harm)
        return await self._validate(case, candidate, self.context.objective)

    async def _audit(self, result: TaskResult) -> None:
        audited: list[Episode] = []

        async def audit(layers: Layers) -> Tally | None:
            played = await self._play(result, layers, "audit", range(self.study.rollouts.audit))
            scored = [episode for episode in played if episode.scored]
            audited.extend(scored)
            return Tally.of(played, bool(scored) and not self.context.objective.miss(scored)) if played else None

        attempt = result.accepted
        tallies = await gather(audit, [(), attempt.candidate.layers()] if attempt else [()])
        result.audit_before, result.audit_after = tallies[0], tallies[1] if attempt else None
        if audited and self.study.rollouts.confirm:
            weigh_audit(self.context, result, audited)

    async def _measure_setup(self, result: TaskResult) -> None:
        if (attempt := result.accepted) and (witness := attempt.witness):
            key, arguments = witness.episode, (result.task, attempt.candidate, witness.actions)
            try:
                result.left_to_policy = await self.engine.remembered(_SHARE, key, left_to_policy, *arguments)
            except Fault as fault:
                result.note = f"{result.note} What it leaves to the policy is unknown: {fault.cause}".lstrip()

    async def _play(self, result: TaskResult, layers: Layers, phase: Phase, samples: Iterable[int]) -> list[Episode]:
        episodes = await self._rollouts(phase, result.task, layers, samples)
        if phase != "audit":
            result.spend.add_episodes(episodes)
        return episodes

    async def _rollouts(self, phase: Phase, task: Task, layers: Layers, samples: Iterable[int]) -> list[Episode]:
        episodes = await self.engine.rollouts(self.policy, task, layers, phase, self.label, samples)
        for episode in episodes:
            if episode.stop_reason == StopReason.MODEL_FAULT:
                raise PassingFault(episode.cause)
        if len(scored := [episode for episode in episodes if episode.scored]) > 1:
            self.alike.setdefault(task.id, all_alike(scored))
        return episodes

    def _save(self, result: TaskResult) -> None:
        key = f"{self.label}/{result.task.id}"
        stored = self.engine.store.located(self.engine.store.record("task", key))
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
            self.engine.store.put_record("task", key, self.engine.store.as_stored(result.model_dump()))


def _failed(candidate: Candidate, reason: str) -> Attempt:
    rejection = Rejection.FAILED_CHECK if candidate.layers() else Rejection.UNUSABLE
    return Attempt(candidate=candidate, rejection=rejection, reason=reason)


def _names_targets(episodes: Sequence[Episode]) -> bool:
    return any(step.target for episode in episodes for step in episode.base_steps())


def setup_targets(task: Task, candidate: Candidate) -> list[str | None]:
    return [step.base[0].target for step in replay(task, (), candidate.in_env_actions).steps]
