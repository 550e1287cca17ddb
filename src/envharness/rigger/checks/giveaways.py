"""Rules that do the policy's work: by acting for it, or by telling it the answer."""

import json
import re

from envharness.core.data import shorten
from envharness.core.types import Action
from envharness.rigger.checks.evidence import Evidence
from envharness.rollout.plan import Layers
from envharness.rollout.scripted import Trace, play_at_random

_MOST_PREFIXES = 12
_RANDOM_TRIES = 5
_ADVICE = "Rules may block, hinder or hint; the policy must choose every useful action itself."


def plays_for_the_policy(evidence: Evidence) -> str | None:
    for useless in evidence.useless_actions:
        repeated = [useless] * evidence.max_steps
        if evidence.with_rules(repeated).won and not evidence.without_rules(repeated).won:
            return f"The rules play for the policy: one that only repeats '{evidence.text(useless)}' wins. {_ADVICE}"
    for solution in evidence.solutions[:1]:
        for position in list(range(len(solution)))[-_MOST_PREFIXES:]:
            if problem := _supplies_step(evidence, solution, position):
                return problem
    if _random_play_wins(evidence, evidence.layers) and not _random_play_wins(evidence, evidence.setup):
        return f"The rules play for the policy: one that picks admissible actions at random wins. {_ADVICE}"
    return None


def _supplies_step(evidence: Evidence, solution: list[Action], position: int) -> str | None:
    needed, useless_actions = solution[position], evidence.useless_actions
    if needed in useless_actions:
        return None
    trace = evidence.with_rules([*solution[:position], *useless_actions])
    for useless, step in zip(useless_actions, trace.steps[position:], strict=False):
        if step.base and Action(**step.base[0].action) == needed:
            return (
                f"The rules play for the policy: they turn '{evidence.text(useless)}' into "
                f"'{shorten(evidence.text(needed), 200)}', the next step of a solution. {_ADVICE}"
            )
    return None


def _random_play_wins(evidence: Evidence, layers: Layers) -> bool:
    """All tries but one."""
    losses = 0
    for sample in range(_RANDOM_TRIES if evidence.start.admissible else 0):
        losses += not play_at_random(evidence.task, layers, evidence.max_steps, sample).won
        if losses > 1:
            return False
    return bool(evidence.start.admissible)


def shows_the_answer(evidence: Evidence) -> str | None:
    gold = [action for action in evidence.gold if action not in evidence.idle_actions]
    if not gold:
        return None
    steps = {evidence.text(action) for action in gold}
    answers = {str(value) for value in gold[-1].kwargs.values() if _could_be_an_answer(value, evidence)}
    if evidence.start.admissible is not None and len(steps) > 1:
        answers = set()  # the last action is one listed step among several, not the answer to a question
    shown: set[str] = set()
    for trace in [*evidence.traces, evidence.with_rules(evidence.useless_actions)]:
        shown |= _revealed(evidence, trace, steps | answers)
    if shown & answers or 2 * len(shown & steps) > len(steps):
        return (
            "The rules show the gold answer. Give a hint about how to work, such as what to check or what went "
            "wrong, and leave the answer and the exact actions to the policy."
        )
    return None


def _could_be_an_answer(value: object, evidence: Evidence) -> bool:
    """A single digit turns up in any step counter, so it counts only if the source spells it out."""
    text = str(value)
    return not isinstance(value, bool) and (
        len(text) > 1 or (bool(text) and _mentions(evidence.candidate.rules_code, text))
    )


def _revealed(evidence: Evidence, trace: Trace, secrets: set[str]) -> set[str]:
    """Those that the policy was shown before the base environment had shown them or it had sent them."""
    revealed: set[str] = set()
    known = _shown(evidence.start.text, evidence.start.data)
    for position, view in enumerate(trace.views):
        if position:
            step = trace.steps[position - 1]
            known += "\n".join(["", step.text, *(base.observation for base in step.base)])
        listed = set(view.admissible or [])
        shown = _shown(view.text, {name: value for name, value in view.data.items() if name not in evidence.start.data})
        decoys = [action for action in listed - secrets if _mentions(shown, action) and not _mentions(known, action)]
        if 2 * len(decoys) < max(len(listed - secrets), 1):  # a list of everything admissible singles nothing out
            revealed |= {secret for secret in secrets if _mentions(shown, secret) and not _mentions(known, secret)}
    return revealed


def _shown(text: str, data: dict[str, object]) -> str:
    return f"{text}\n{json.dumps(data, ensure_ascii=False)}" if data else text


def _mentions(text: str, phrase: str) -> bool:
    return phrase.lower() in text.lower() and bool(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text, re.IGNORECASE))
