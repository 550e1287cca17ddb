"""Difficulty that is only luck: the layer's seed decides, and the policy can do nothing about it."""

import itertools
from collections.abc import Iterator

from envharness.core.types import Action
from envharness.rigger.checks.evidence import Evidence
from envharness.rollout.scripted import Trace
from envharness.rollout.session import Session, Turn

_SEEDS = 32
_SEEDS_IF_NO_SIGN_OF_CHANCE = 3
_UNRECOVERED_ALLOWED = 2
_ADVICE = (
    "A random mishap is allowed only if the policy can see it and recover: refuse the action with a message, and let "
    "a retry, or an action that the message names, work."
)


def decided_by_luck(evidence: Evidence) -> str | None:
    for actions in evidence.solutions[:2] or evidence.recorded[:1]:
        traces = _under_many_seeds(evidence, actions)
        evidence.touched_under_other_seeds |= any(trace.touched for trace in traces) and _varies(traces)
        plain = evidence.without_rules(actions)
        cut_short = {len(trace.steps) if trace.ended and not trace.won else None for trace in traces}
        if len(cut_short) > 1 and not (plain.ended and not plain.won) and not _recoverable(evidence, actions, plain):
            return f"The difficulty is only luck: the rules end the same episode early or not, at random. {_ADVICE}"
        wins = sum(trace.won for trace in traces)
        if 0 < wins < len(traces) and not _recoverable(evidence, actions, plain):
            return f"The difficulty is only luck: the same actions win under {wins} of {len(traces)} seeds. {_ADVICE}"
    return None


def _varies(traces: list[Trace]) -> bool:
    return len({(tuple(trace.seen()), trace.ended, trace.won) for trace in traces}) > 1


def _under_many_seeds(evidence: Evidence, actions: list[Action]) -> list[Trace]:
    traces = [evidence.with_rules(actions, seed) for seed in range(_SEEDS_IF_NO_SIGN_OF_CHANCE)]
    if "random" in evidence.candidate.rules_code or _varies(traces):
        traces += [evidence.with_rules(actions, seed) for seed in range(len(traces), _SEEDS)]
    return traces


def _recoverable(evidence: Evidence, actions: list[Action], plain: Trace) -> bool:
    losses = (seed for seed in range(_SEEDS) if not _patient_player_wins(evidence, actions, plain, seed))
    return plain.won and len(list(itertools.islice(losses, _UNRECOVERED_ALLOWED + 1))) <= _UNRECOVERED_ALLOWED


def _patient_player_wins(evidence: Evidence, actions: list[Action], plain: Trace, seed: int) -> bool:
    """It follows the list, and tries again whenever it can see that an action did not go through."""
    with Session(evidence.task, evidence.layers) as session:
        session.start(seed)
        budget = iter(range(evidence.max_steps))

        def send(action: Action) -> Turn | None:
            turn = session.step(action) if next(budget, None) is not None else None
            return None if turn is None or turn.ended else turn

        for action, expected in zip(actions, plain.steps, strict=False):
            remedies: Iterator[Action] | None = None
            while turn := send(action):
                went_through = [base.action for base in turn.step.base] == [base.action for base in expected.base]
                if went_through or turn.step.observation == expected.observation:
                    break
                remedies = remedies or _named_remedies(evidence, turn, action)
                if (remedy := next(remedies, None)) and not send(remedy):
                    return session.verdict().success
            else:
                break
        return session.verdict().success


def _named_remedies(evidence: Evidence, turn: Turn, failed: Action) -> Iterator[Action]:
    message = turn.step.observation.partition("\n")[0].lower()
    named = [evidence.action(text) for text in turn.view.admissible or [] if text.lower() in message]
    tools = [tool.name for tool in turn.view.tools if not tool.parameters.get("required") and tool.name in message]
    return (action for action in [*named, *(Action(name=name) for name in tools)] if action and action != failed)
