"""What can be wrong with a Setup."""

from collections.abc import Sequence
from typing import Any

from envharness.core.data import plain, shorten
from envharness.core.types import Action
from envharness.rigger.checks.evidence import NONSENSE, Evidence
from envharness.rollout.scripted import replay
from envharness.rollout.session import Session, as_faults
from envharness.store.episode import Step

_MOST_COMPARED_WITH_NONSENSE = 20


def bad_setup(evidence: Evidence) -> str | None:
    actions = evidence.candidate.in_env_actions
    if evidence.without_rules([]).won:  # raises if the environment itself refuses an action, or ends
        return "The Setup solves the task. Leave the rest of the task to the policy."
    steps, state = _played(evidence, actions)
    again, state_again = _played(evidence, actions)
    if [step.observation for step in steps] != [step.observation for step in again] or state != state_again:
        return "The Setup replays differently each time, so it is no fixed start. Avoid actions with random effects."
    for number, step in enumerate(steps[: len(actions)], 1):
        if _silently_refused(evidence, steps, number):
            offered = f" Admissible there: {shorten('; '.join(step.choices), 600)}" if step.choices else ""
            answer = shorten(step.observation, 200)
            return f"Setup action {number} ({shorten(step.text, 200)}) is illegal. The answer was: {answer}{offered}"
    return None


def _played(evidence: Evidence, actions: Sequence[Action]) -> tuple[list[Step], Any]:
    """On the bare task, with one step more that only holds what is admissible at the end."""
    with Session(evidence.task) as session, as_faults():
        view, steps = session.start(0).view, []
        for action in actions:
            turn = session.step(action)
            turn.step.choices, view = view.admissible, turn.view
            steps.append(turn.step)
        return [*steps, Step("", None, "", choices=view.admissible)], plain(session.env.get_env_state())


def _silently_refused(evidence: Evidence, steps: list[Step], number: int) -> bool:
    """For bridges that do not flag what they refuse."""
    actions, step = evidence.candidate.in_env_actions[:number], steps[number - 1]
    if step.choices is not None:
        listed = Action(**step.action or {}) in map(evidence.action, step.choices)
        return not listed and steps[number].choices == step.choices and _same_as_nonsense(evidence, actions, False)
    return number <= _MOST_COMPARED_WITH_NONSENSE and _same_as_nonsense(evidence, actions, True)


def _same_as_nonsense(evidence: Evidence, actions: Sequence[Action], strictly: bool) -> bool:
    *before, action = actions
    texts = {name: value for name, value in action.kwargs.items() if isinstance(value, str) and value}
    if not texts:
        return not strictly
    garbled = Action(name=action.name, kwargs={**action.kwargs, **dict.fromkeys(texts, NONSENSE)})
    (real, state), (fake, fake_state) = _played(evidence, actions), _played(evidence, [*before, garbled])
    echoes = [fake[-2].observation.replace(NONSENSE, text) for text in texts.values()]
    alike = [state == fake_state, real[-2].observation in echoes]
    return all(alike) if strictly else any(alike)


def inert_setup(evidence: Evidence) -> str | None:
    bare, staged = replay(evidence.task, (), []).start, evidence.start
    # Where actions are listed, a first observation that is merely worded differently is no change.
    if evidence.candidate.narrate or bare.admissible != staged.admissible:
        return None
    if bare.admissible is None and bare.text != staged.text:
        return None
    for actions in [*evidence.recorded, evidence.gold]:
        before, after = replay(evidence.task, (), actions[: evidence.max_steps]), evidence.without_rules(actions)
        if before.won != after.won or before.seen()[1:] != after.seen()[1:]:
            return None
    return "The Setup changes nothing: the recorded episodes go exactly as before. Its actions must alter the world."
