"""The work of `diagnose`, `rig`, `eval` and `run`. Each resumes whatever the folder already holds."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from envharness.core.concurrency import gather
from envharness.core.errors import Incomplete, InputError
from envharness.evaluation.arms import Repeat
from envharness.evaluation.comparison import ArmRun, Comparison, compare, curve_point
from envharness.evaluation.materials import gold_prefixes
from envharness.evaluation.outside import practice_from
from envharness.evaluation.preflight import Command, Prepared, prepare
from envharness.evaluation.results import environments
from envharness.evaluation.scoreboard import play_all
from envharness.evaluation.settings import Study
from envharness.evaluation.statistics import ENOUGH_RUNS
from envharness.evaluation.workbench import Workbench, open_workbench
from envharness.learn.practice import Practice
from envharness.learn.skills import bank_of, with_skills
from envharness.models.protocol import FatalModelError, ModelError
from envharness.policies.protocol import Policy
from envharness.rigger.records import TaskResult
from envharness.rollout.session import Fault

Watcher = Callable[[Workbench], contextlib.AbstractAsyncContextManager[object]]


@dataclass
class RunResult:
    tasks: list[TaskResult] = field(default_factory=list)
    """From `diagnose` and `rig`."""
    comparison: Comparison | None = None
    """From `eval` and `run`."""
    notes: list[str] = field(default_factory=list)
    complete: bool = True
    """False if a passing fault left work undone. The same call then goes on with it."""
    scored: int = 0


def run_study(
    study: Study, out: str | os.PathLike[str], command: Command = "run", *, on: str | os.PathLike[str] | None = None
) -> RunResult:
    """What the command of that name does, without the printing. Raises `InputError` or `Incomplete`."""
    return asyncio.run(execute(prepare(study, command, on=accepted_in(on) if on else None), out))


def accepted_in(folder: str | os.PathLike[str]) -> list[Practice]:
    found = [practice_from(checkpoint) for checkpoint in environments(folder, kept=False)]
    distinct = {(practice.task.id, str(practice.layers)): practice for practice in found}
    if not distinct:
        raise InputError(f"{folder} has no accepted environments. `envharness rig` makes them.")
    return list(distinct.values())


async def execute(prepared: Prepared, out: str | os.PathLike[str], *, watch: Watcher | None = None) -> RunResult:
    async with open_workbench(prepared, out) as bench, watch(bench) if watch else contextlib.nullcontext():
        try:
            result = await _work(bench)
        except FatalModelError as error:
            raise InputError(str(error)) from None
        except (ModelError, Fault) as error:
            raise Incomplete(f"A call that the run depends on failed: {error}") from None
        result.notes = bench.roles.notes + bench.warnings
        result.complete = not bench.engine.replayable
        result.scored = bench.engine.outcomes["success"] + bench.engine.outcomes["failure"]
        if result.comparison:
            bench.engine.store.put_record("comparison", "", result.comparison)
        bench.engine.store.put_record("progress", "", {"command": prepared.command, "complete": result.complete})
        return result


async def _work(bench: Workbench) -> RunResult:
    study, command = bench.prepared.study, bench.prepared.command
    policy = await bench.roles.policy(study.policy)
    bench.stage = {"diagnose": "diagnosing", "rig": "rigging", "eval": "testing", "run": "rigging and learning"}[
        command
    ]
    if command == "run":
        return RunResult(comparison=await _compare_arms(bench, policy))
    if command != "eval":
        return RunResult(tasks=await bench.rig(policy))
    tests = bench.prepared.on or [Practice(task) for task in bench.prepared.splits.test]
    board = await play_all(bench.engine, policy, tests, study.rollouts.evaluate, "")
    return RunResult(comparison=compare({"none": [ArmRun(board)]}, [practice.task for practice in tests]))


async def _compare_arms(bench: Workbench, policy: Policy) -> Comparison:
    prepared, learner = bench.prepared, bench.roles.learner()
    study, settings = prepared.study, prepared.study.comparison
    reads_gold = settings.gold_control and study.designer.model == "search" and not study.designer.candidates
    prefixes = (
        await gold_prefixes(bench.engine, prepared.splits.train) if reads_gold or "gold_prefix" in settings.arms else []
    )
    names = [
        *dict.fromkeys(["none", *settings.arms, "rigged", *(["gold_prefix"] if prefixes else [])]),
        *prepared.outside,
    ]
    other = await bench.roles.policy(settings.tested, "tested") if settings.tested else None

    async def as_tested(learned: Policy) -> Policy:
        if other is None:
            return learned
        bank = bank_of(other).merge(bank_of(learned))
        return await with_skills(other, bank, bench.roles.embedder(), study.learner.skills, f"tested/{learned.id}")

    repeats = await gather(
        lambda number: Repeat(bench, learner, policy, as_tested, number, prefixes).run(names),
        range(1, settings.repeats + 1),
    )
    tasks = prepared.splits.test
    arms = {name: [runs[name] for runs, _ in repeats] for name in names}
    comparison = compare(arms, tasks)
    for point in range(settings.curve):
        at_point = {name: [curve[point][name] for _, curve in repeats] for name in ("original", "rigged")}
        comparison.curve.append(curve_point(at_point, tasks))
    if settings.repeats == 1:
        comparison.notes.append("Each arm learned once, so the intervals count only the noise from tasks.")
    elif settings.repeats < ENOUGH_RUNS:
        comparison.notes.append(f"With under {ENOUGH_RUNS} learning runs, the intervals tend to be too wide.")
    for name in names[1:]:
        if idle := sum(not run.environments for run in arms[name]):
            comparison.notes.append(f"`{name}` had no environments to learn in, in {idle} of {settings.repeats} runs.")
    spent = {name: learner.used(result.learning) for name, result in comparison.arms.items()}
    if "original" in spent and spent["rigged"] > 1.1 * spent["original"]:
        comparison.notes.append(
            f"Rigging overran the budget: `rigged` used {spent['rigged']:,} and `original` {spent['original']:,}. "
            "For a fair comparison, raise learner.grpo.steps or rig fewer tasks."
        )
    return comparison
