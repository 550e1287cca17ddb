"""Writing a family for each weakness, checking a sample of its variants, and judging their rollouts together."""

import functools
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from envharness.core.binding import Layers, Task
from envharness.core.concurrency import gather
from envharness.core.data import derive_seed
from envharness.core.episode import Episode, StopReason
from envharness.core.protocols import Designer
from envharness.rigger.candidate import Review
from envharness.rigger.checks import CheckedVariant, check_variant, recorded_in
from envharness.rigger.designers import Unreadable, Withdrawal
from envharness.rigger.family import LEVELS, Family, Variant
from envharness.rigger.harm import Trial, misreported, reviewed
from envharness.rigger.records import Rejection, Tally, TaskResult
from envharness.rigger.validation import against_the_study
from envharness.rigger.weaknesses import FamilyAttempt, Survey, Weakness
from envharness.rollout.engine import counting_replays
from envharness.rollout.session import Fault

Play = Callable[[Task, Layers, Iterable[int]], Awaitable[list[Episode]]]

_VARIANTS_CHECKED, _TASKS_CHECKED_FOR_HARM = 4, 8
_VARIANTS_PLAYED, _ROLLOUTS_EACH = 6, 2
_CHECKED = TypeAdapter(CheckedVariant)


async def checked_variant(
    survey: Survey, result: TaskResult, family: Family, level: int, number: int
) -> CheckedVariant:
    """The task's variant of that `number`, with its Setup written out, and what the free checks say of it."""
    context, seed = survey.context, derive_seed(survey.context.seed, result.label, result.task.id, number)
    candidate = Variant(family, result.task, level, seed, seed).candidate(context.train)
    arguments = result.task, candidate, recorded_in(survey.observed(result)), context.max_steps
    try:
        checked = await context.remembered(_CHECKED, (result.episodes, candidate.layers()), check_variant, *arguments)
    except Fault as fault:
        return CheckedVariant(candidate, f"The checks did not finish: {fault.cause}")
    # It may have been checked, and stored, before its family was reviewed.
    return checked._replace(candidate=checked.candidate.model_copy(update={"review": family.review}))


def _layers_of(family: Family | None) -> dict[str, Any] | None:
    return family.model_dump(exclude={"name", "change", "review"}) if family else None


@dataclass
class FamilyWriter:
    survey: Survey
    designer: Designer
    play: Play | None
    """None if training's own rollouts will judge the families, and so rigging pays for none."""

    async def run(self) -> None:
        """Fills in `survey.so_far`. Weaknesses are taken in order, so that timing cannot change what is written."""
        so_far = self.survey.so_far
        with counting_replays(so_far.spend):
            so_far.weaknesses = await self.designer.find_weaknesses(self.survey)
            for weakness in so_far.weaknesses:
                await self._write_until_accepted(weakness)

    async def _write_until_accepted(self, weakness: Weakness) -> None:
        self.survey.latest = []
        for _ in range(self.survey.context.study.rollouts.attempts):
            written = await self.designer.write_family(self.survey, weakness)
            if written is None or isinstance(written, Withdrawal):
                return
            attempt = FamilyAttempt(weakness=weakness.name)
            if isinstance(written, Unreadable):
                attempt.rejection, attempt.reason = Rejection.UNUSABLE, written.reason
            else:
                attempt.family = written.model_copy(
                    update={"weakness": written.weakness or weakness.sentence, "review": None}
                )
                await self._try(attempt, attempt.family, weakness)
            self.survey.so_far.attempts.append(attempt)
            if not attempt.rejection:
                return

    async def _try(self, attempt: FamilyAttempt, family: Family, weakness: Weakness) -> None:
        fitting = [result for result in self.survey.results if family.fits(result.task)]
        fitting.sort(key=lambda result: result.task.id not in weakness.tasks)
        if problem := await self._problem_with(family, fitting):
            attempt.rejection, attempt.reason = Rejection.FAILED_CHECK, problem
            return
        review, harm = await self._harm_in(family, fitting)
        attempt.family = family = family.model_copy(update={"review": review})
        if harm:
            attempt.rejection, attempt.reason = Rejection.HARMFUL, harm
        elif self.play:
            await self._judge(attempt, family, fitting, self.play)
        else:
            attempt.reason = "A sample of its variants passed the checks. Training judges the rest."

    async def _problem_with(self, family: Family, fitting: Sequence[TaskResult]) -> str | None:
        """One unsound variant rejects the family. Variants that merely change nothing do so only if most are such."""
        context = self.survey.context
        if not fitting:
            return f"No training task has the type {' or '.join(family.task_types)}."
        for number, earlier in enumerate(self.survey.so_far.attempts, 1):
            if earlier.episodes and earlier.rejection and _layers_of(earlier.family) == _layers_of(family):
                return f"It is the same as attempt {number}. {earlier.reason}"
        if family.name in [other.name for other in self.survey.so_far.families]:
            return f"There is a family called '{family.name}' already."
        example = Variant(family, fitting[0].task, family.level, 0, 0).candidate(context.train)
        if refusal := against_the_study(example, context.study, self.designer):
            return refusal
        sample = zip(range(_VARIANTS_CHECKED), itertools.cycle(fitting), itertools.cycle((LEVELS[-1], LEVELS[0])))
        checked = await gather(lambda one: checked_variant(self.survey, one[1], family, one[2], one[0]), sample)
        failed = [(one, result) for one, result in zip(checked, itertools.cycle(fitting)) if one.reason]
        unsound = [entry for entry in failed if not entry[0].inert]
        for variant, result in unsound or failed[len(checked) // 2 :]:
            return f"On {result.task.id}: {variant.reason}"
        return None

    async def _harm_in(self, family: Family, fitting: Sequence[TaskResult]) -> tuple[Review | None, str | None]:
        """Rules may bite on one type of task alone, so the sample takes each type in turn."""
        survey, context = self.survey, self.survey.context
        by_type = [[one for one in fitting if one.task.type == kind] for kind in {one.task.type: 0 for one in fitting}]
        tasks = [one for row in itertools.zip_longest(*by_type) for one in row if one][:_TASKS_CHECKED_FOR_HARM]
        trials = [
            Trial(one.task, Variant(family, one.task, level, seed, seed).candidate(context.train), survey.observed(one))
            for seed, one in enumerate(tasks)
            for level in ((LEVELS[-1], LEVELS[0]) if family.has_levels else (family.level,))
        ]
        for trial, harm in zip(trials, await gather(functools.partial(misreported, context), trials), strict=True):
            if harm:
                return None, f"On {trial.task.id}: {harm}"
        return await reviewed(context, self.designer, trials[:_VARIANTS_CHECKED], survey.so_far.spend)

    async def _judge(self, attempt: FamilyAttempt, family: Family, fitting: Sequence[TaskResult], play: Play) -> None:
        """Moves the level the way that the objective asks, until a sample's rollouts are on target together."""
        level, left = family.level, list(LEVELS) if family.has_levels else [family.level]
        while True:
            played = await self._play_sample(family, fitting, level, play)
            attempt.tally, attempt.episodes = Tally.of(played), attempt.episodes + [one.id for one in played]
            self.survey.latest = scored = [episode for episode in played if episode.scored]
            broken = [one for one in played if one.stop_reason == StopReason.RULES_ERROR or not scored]
            if broken:
                attempt.rejection, attempt.reason = Rejection.UNSCORED, f"It broke in a rollout. {broken[0].cause}"
                return
            if not any(episode.touched or episode.setup or episode.stop_reason == "truncated" for episode in scored):
                attempt.rejection, attempt.reason = (
                    Rejection.INERT,
                    f"It never came into play in {len(scored)} rollouts.",
                )
                return
            if not (miss := self.survey.context.objective.miss(scored)):
                attempt.family, attempt.rejection = family.model_copy(update={"level": level}), None
                bare = [episode for result in fitting[:_VARIANTS_PLAYED] for episode in self.survey.observed(result)]
                missed = self.survey.context.objective.miss(bare)
                attempt.tally.on_target, attempt.makes = True, missed.direction if missed else None
                attempt.reason = f"On target at level {level}: the policy won {attempt.tally.wins} of {len(scored)}."
                return
            attempt.rejection = Rejection.TOO_EASY if miss.direction == "harder" else Rejection.TOO_HARD
            attempt.reason = f"At level {level}: {miss.why}"
            way = 1 if miss.direction == "harder" else -1
            if not (left := [other for other in left if (other - level) * way > 0]):
                return
            level = min(left, key=lambda other: abs(other - level - 2 * way))

    async def _play_sample(
        self, family: Family, fitting: Sequence[TaskResult], level: int, play: Play
    ) -> list[Episode]:
        async def rollouts(number: int) -> list[Episode]:
            task, seed = fitting[number % len(fitting)].task, derive_seed(self.survey.so_far.label, family.name, number)
            # A family may ignore its seed, so a task that comes round again needs rollouts that it has not had.
            first = number // len(fitting) * _ROLLOUTS_EACH
            layers = family.variant(task, seed, level, self.survey.context.train).layers
            return await play(task, layers, range(first, first + _ROLLOUTS_EACH))

        played = [episode for group in await gather(rollouts, range(_VARIANTS_PLAYED)) for episode in group]
        self.survey.so_far.spend.add_episodes(played)
        return played
