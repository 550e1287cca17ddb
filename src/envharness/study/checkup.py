"""The checks that cost nothing: is the bridge sound, and do its gold solutions win?"""

import contextlib
from dataclasses import dataclass, field

from envharness.core.asking import Unanswered, unanswered
from envharness.core.binding import Task
from envharness.core.concurrency import gather
from envharness.core.env_check import check_env, wrong_types
from envharness.core.errors import Displaced, InputError
from envharness.models.prices import may_cost_money
from envharness.policies.builders import builder_of
from envharness.rollout.backends import open_pools
from envharness.rollout.brief import read_brief
from envharness.rollout.engine import Engine
from envharness.rollout.scripted import gold_actions, replay
from envharness.rollout.session import Fault
from envharness.study.checked import CheckedStudy
from envharness.study.settings import Study

_TASKS_CHECKED = 3


@dataclass
class GoldReport:
    tasks: int = 0
    gold_passed: int = 0
    idle_passed: int = 0
    """Tasks that are won by doing nothing."""
    no_gold: list[str] = field(default_factory=list)
    gold_failed: list[str] = field(default_factory=list)
    won_idle: list[str] = field(default_factory=list)
    need_model: list[str] = field(default_factory=list)
    """Tasks that could not be tried without a call to `env.model`."""
    errors: dict[str, str] = field(default_factory=dict)


def refuse_broken_bridge(study: Study, problems: list[str]) -> None:
    if problems:
        raise InputError(
            "\n".join([f"No episode of {study.env.name} could be scored, so nothing was spent.", *problems])
        )


async def rehearse(checked: CheckedStudy, engine: Engine) -> None:
    """Plays one step before a run's first bill. A fault of one task is left to its own episodes."""
    tasks = checked.splits.train or checked.splits.test
    if tasks and not engine.store.has_results() and any(map(may_cost_money, checked.models().values())):
        with contextlib.suppress(Fault):
            refuse_broken_bridge(checked.study, await engine.compute(wrong_types, tasks[0]))


def bridge_problems(checked: CheckedStudy) -> list[str]:
    if not checked.study.env.model:
        return _bridge_problems(checked)
    checked.notes.append("The bridge was checked only as far as it goes without an answer from env.model.")
    with unanswered(), contextlib.suppress(Unanswered):
        return _bridge_problems(checked)
    return []


def _bridge_problems(checked: CheckedStudy) -> list[str]:
    env, train = checked.study.env, checked.splits.train
    problems = check_env(env.name, env.options, seeds=[task.seed for task in train[:_TASKS_CHECKED]])
    if problems or not train:
        return problems
    try:
        brief = read_brief(train[0])
    except Fault as fault:
        return [f"The task '{train[0].id}' does not start: {fault.cause}"]
    if brief.admissible is None and builder_of(checked.study.policy).needs_admissible:
        checked.notes.append(
            f"{env.name} lists no admissible actions, so `{checked.study.policy.model}` cannot play it. Set $MODEL."
        )
    if not brief.deterministic:
        checked.notes.append(
            f"{env.name} is not deterministic. Rules work as usual, a Setup that fails to replay leaves its episode "
            "unscored, and a witness shows only that a task can be won."
        )
    return []


def try_gold(task: Task, has_model: bool) -> tuple[bool | None, bool] | None:
    """Whether the gold solution wins, if there is one, and whether doing nothing does. None if only a model knows."""
    with unanswered() if has_model else contextlib.nullcontext(), contextlib.suppress(Unanswered):
        gold = gold_actions(task)
        return None if gold is None else replay(task, (), gold).won, replay(task, (), []).won
    return None


async def check_gold(checked: CheckedStudy) -> GoldReport:
    study, splits = checked.study, checked.splits
    tasks = splits.train + splits.validation + splits.test
    with open_pools(study.env.name, study.limits, study.backend) as (_, pool):

        async def attempt(task: Task) -> tuple[bool | None, bool] | Fault | None:
            try:
                with pool.executor(movable=False) as executor:
                    return await executor.call(try_gold, task, bool(study.env.model))
            except Displaced:
                return await attempt(task)
            except Fault as fault:
                return fault

        outcomes = await gather(attempt, tasks, width=min(study.limits.concurrency, 16))
    report = GoldReport(tasks=len(tasks))
    for task, outcome in zip(tasks, outcomes, strict=True):
        if isinstance(outcome, Fault):
            report.errors[task.id] = outcome.cause
            continue
        if outcome is None:
            report.need_model.append(task.id)
            continue
        gold_won, idle_won = outcome
        report.gold_passed += bool(gold_won)
        report.idle_passed += idle_won
        if not gold_won:
            (report.no_gold if gold_won is None else report.gold_failed).append(task.id)
        if idle_won:
            report.won_idle.append(task.id)
    return report
