"""Deciding on a candidate from fresh rollouts."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter

from envharness.core.binding import Task
from envharness.rigger.objectives import Objective
from envharness.rigger.records import Attempt, Candidate, Tally, Witness
from envharness.rollout.engine import Engine
from envharness.rollout.scripted import replay
from envharness.store.episode import Episode, StopReason

Play = Callable[[Iterable[int]], Awaitable[list[Episode]]]
"""Plays the samples with these numbers."""

_BOOL = TypeAdapter(bool)
_WITNESSES_TRIED = 3


async def validate(
    engine: Engine, objective: Objective, task: Task, candidate: Candidate, play: Play
) -> tuple[Attempt, list[Episode]]:
    played: list[Episode] = []
    scored: list[Episode] = []
    problem = None
    while not problem and (more := objective.more_rollouts(scored)) > 0:
        played += await play(range(len(played), len(played) + more))
        scored = [episode for episode in played if episode.scored]
        problem = _cannot_be_scored(played, objective.rollouts.most_to_validate)
    attempt = Attempt(
        candidate=candidate,
        tally=Tally.of(played),
        touched_wins=sum(episode.touched and episode.won for episode in scored),
        touched_losses=sum(episode.touched and not episode.won for episode in scored),
        episodes=[episode.id for episode in played],
    )
    if problem:
        attempt.reason = problem
    elif candidate.rules_code.strip() and not any(episode.touched for episode in scored):
        attempt.reason = f"The rules never came into play in {len(scored)} rollouts."
    elif miss := objective.refusal(scored):
        attempt.reason, attempt.needs = miss.why, miss.direction
    elif witness := await find_witness(engine, task, scored):
        attempt.decision, attempt.witness, attempt.tally.on_target = "accepted", witness, True
        attempt.reason = f"On target: the policy won {attempt.tally.wins} of {attempt.tally.scored}."
    else:
        attempt.reason = "There is no witness: no rollout's actions win again on a bare copy of the environment."
    return attempt, played


def _cannot_be_scored(played: Sequence[Episode], most: int) -> str | None:
    unscored = [episode for episode in played if not episode.scored]
    for episode in unscored:
        if episode.stop_reason in (StopReason.RULES_ERROR, StopReason.SETUP_ERROR):
            return f"It broke in a rollout. {episode.cause}"
    return f"{len(unscored)} rollouts could not be scored: {unscored[0].cause}" if len(unscored) >= most else None


async def find_witness(engine: Engine, task: Task, episodes: Sequence[Episode]) -> Witness | None:
    wins = sorted((episode for episode in episodes if episode.won), key=lambda episode: len(episode.steps))
    for episode in wins[:_WITNESSES_TRIED]:
        actions = episode.base_actions()
        if await engine.remembered(_BOOL, episode.id, wins_on_bare_task, task, actions):
            return Witness(episode=episode.id, actions=actions)
    return None


def wins_on_bare_task(task: Task, actions: list[dict[str, Any]]) -> bool:
    return replay(task, (), actions).won
