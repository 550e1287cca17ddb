"""What each arm learns from."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from envharness.core.binding import Task
from envharness.core.concurrency import gather
from envharness.core.tools import parse_action
from envharness.learn.practice import Material, Practice
from envharness.rigger.candidate import Candidate
from envharness.rigger.designers.brief import brief_of
from envharness.rigger.designers.search import GOLD
from envharness.rigger.records import TaskResult
from envharness.rollout.engine import Engine
from envharness.rollout.scripted import gold_actions
from envharness.store.episode import Episode

KINDS: dict[str, Callable[[Candidate], bool]] = {
    "rigged": lambda candidate: True,
    "setups": lambda candidate: candidate.layers() == candidate.setup_layers(),
    "rules": lambda candidate: not (candidate.in_env_actions or candidate.is_chained),
    "chains": lambda candidate: candidate.is_chained,
    "unchained": lambda candidate: not candidate.is_chained,
}


def rigged_material(engine: Engine, results: Sequence[TaskResult], kind: str) -> Material:
    """The accepted environments of that kind, and the tasks that were on target as they are. Chains stand alone."""
    environments: list[Practice] = []
    played: list[Sequence[str]] = []
    for result in results:
        if result.witness and kind != "chains":
            environments.append(Practice(result.task, episodes=result.episodes))
        attempts = [attempt for attempt in result.attempts if KINDS[kind](attempt.candidate)]
        for attempt in attempts:
            if attempt.decision == "accepted":
                change = attempt.candidate.change or "A layer was added."
                environments.append(Practice(result.task, attempt.candidate.layers(), change, attempt.episodes))
        played += [] if kind == "chains" else [result.episodes]
        played += [attempt.episodes for attempt in attempts if attempt.episodes]
    groups: list[list[Episode]] = [[one for name in names if (one := engine.store.episode(name))] for names in played]
    return Material(environments, [result.task for result in results], groups, adaptive=True)


def original_material(tasks: Sequence[Task]) -> Material:
    return Material([Practice(task) for task in tasks])


async def gold_prefixes(engine: Engine, tasks: Sequence[Task]) -> list[list[Practice]]:
    """For each task that has a gold solution, a start after each proper beginning of it."""

    async def starts(task: Task) -> list[Practice]:
        tools = (await brief_of(engine, task)).tools
        gold = [parse_action(text, tools) for text in await engine.remembered(GOLD, task.id, gold_actions, task) or []]
        candidates = (Candidate(in_env_actions=gold[:length], narrate=True) for length in range(1, len(gold)))
        return [
            Practice(task, candidate.layers(), "Some steps of a solution were already done.")
            for candidate in candidates
        ]

    return [found for found in await gather(starts, tasks) if found]


def first_environments(material: Material, count: int) -> Material:
    """With no episodes but those played in them, and no bare tasks but theirs."""
    chosen = material.environments[:count]
    return replace(material, environments=chosen, originals=[practice.task for practice in chosen], groups=())
