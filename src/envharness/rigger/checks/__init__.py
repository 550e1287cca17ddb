"""Rejecting a candidate without a rollout. Each reason is written for the designer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from envharness.core.binding import Task
from envharness.core.episode import Episode, StopReason
from envharness.core.errors import RulesError
from envharness.rigger.candidate import Candidate
from envharness.rigger.checks.added_text import AddedText, added_text
from envharness.rigger.checks.additions import breaks_or_plays, malformed, without_additions
from envharness.rigger.checks.autoplay import plays_for_the_policy
from envharness.rigger.checks.dead_ends import leaves_no_way
from envharness.rigger.checks.effects import misreports_effects
from envharness.rigger.checks.evidence import Evidence
from envharness.rigger.checks.giveaways import shows_the_answer
from envharness.rigger.checks.luck import decided_by_luck, unrepeatable
from envharness.rigger.checks.setups import bad_setup, inert_setup
from envharness.rollout.session import Fault, Session
from envharness.sandbox.source import HOOKS, translate

MAX_SETUP_ACTIONS = 1000


Recorded = list[tuple[bool, list[dict[str, Any]]]]
"""Whether each observed episode won, and its actions."""


class _Inert(str):
    """A reason which says that the candidate changes nothing, as against that it does harm."""


class CheckedVariant(NamedTuple):
    candidate: Candidate
    reason: str | None
    inert: bool = False


def recorded_in(episodes: Sequence[Episode]) -> Recorded:
    return [(episode.won, [step.action for step in episode.steps if step.action]) for episode in episodes]


def check_variant(task: Task, candidate: Candidate, recorded: Recorded, max_steps: int) -> CheckedVariant:
    """Writes out the Setup that the candidate's layers generate, so that the usual checks can judge it."""
    try:
        candidate = _written_out(task, candidate)
    except Fault as fault:
        return CheckedVariant(candidate, fault.cause)
    reason = check_candidate(task, candidate, recorded, max_steps)
    if isinstance(reason, _Inert) and candidate.in_env_actions and candidate.rules_code:
        # A family's rules need not bite on every task, if its Setup does.
        reason = check_candidate(task, candidate.model_copy(update={"rules_code": ""}), recorded, max_steps)
    return CheckedVariant(candidate, reason and str(reason), isinstance(reason, _Inert))


def _written_out(task: Task, candidate: Candidate) -> Candidate:
    with Session(task, candidate.up_to_setups().layers()) as session:
        return candidate.with_setup(session.start(0).setup)


def check_effects(task: Task, candidate: Candidate, recorded: Recorded, max_steps: int) -> str | None:
    """Why the candidate's rules would teach harm, or None. Raises `Fault`."""
    alone = without_additions(_written_out(task, candidate))
    return misreports_effects(Evidence(task, alone, recorded, max_steps), candidate.ready_layers.get("guard"))


def read_added_text(task: Task, candidate: Candidate, recorded: Recorded, max_steps: int) -> AddedText | None:
    """Ready-made layers are left out of the replays, since their own words are fixed. Raises `Fault`."""
    whole = _written_out(task, candidate)
    alone = whole.model_copy(update={"chain": None, "ready_layers": {}})
    return added_text(Evidence(task, alone, recorded, max_steps), whole)


def check_candidate(task: Task, candidate: Candidate, recorded: Recorded, max_steps: int) -> str | None:
    """Why the candidate is rejected, or None."""
    has_rules = bool(candidate.rules_code.strip())
    if not (has_rules or candidate.in_env_actions or candidate.chain or candidate.ready_layers):
        return _Inert("The candidate changes nothing: it has neither Setup actions nor rules.")
    if len(candidate.in_env_actions) > MAX_SETUP_ACTIONS:
        return f"The Setup has {len(candidate.in_env_actions):,} actions; the limit is {MAX_SETUP_ACTIONS:,}."
    if [layer["type"] for layer in candidate.layers()] == ["shaping"]:
        return "Shaping alone changes nothing that the policy sees, and no verdict. Add it to another change."
    try:
        if has_rules and not translate(candidate.rules_code).hooks:
            return f"The rules change nothing: they define none of {', '.join(HOOKS)}."
        whole = Evidence(task, candidate, recorded, max_steps)
        has_additions = bool(candidate.chain or candidate.ready_layers)
        if has_additions and (problem := malformed(whole)):
            return problem
        alone = Evidence(task, without_additions(candidate), recorded, max_steps)
        problem = next(filter(None, (check(alone) for check in _checks_for(alone.candidate))), None)
        return problem or (breaks_or_plays(whole) if has_additions else None)
    except RulesError as error:
        return str(error)
    except Fault as fault:
        if fault.reason in (StopReason.RULES_ERROR, StopReason.SETUP_ERROR):
            return fault.cause
        return f"The environment raised while the candidate was being checked: {fault.cause}"


def _checks_for(candidate: Candidate) -> Sequence[Callable[[Evidence], str | None]]:
    setup = [bad_setup] if candidate.in_env_actions else []
    if candidate.rules_code.strip():
        return [
            *setup,
            unrepeatable,
            plays_for_the_policy,
            shows_the_answer,
            decided_by_luck,
            leaves_no_way,
            _inert_rules,
        ]
    return setup + [_inert_setup] * len(setup) + [shows_the_answer] * ("hints" in candidate.ready_layers)


def _inert_setup(evidence: Evidence) -> str | None:
    return (reason := inert_setup(evidence)) and _Inert(reason)


def _inert_rules(evidence: Evidence) -> str | None:
    # After a Setup the recorded actions may no longer fit, so the solution counts too.
    traces = evidence.traces if evidence.candidate.in_env_actions else evidence.traces[: len(evidence.recorded)]
    if any(trace.touched for trace in traces) or evidence.touched_under_other_seeds:
        return None
    return _Inert(
        "The rules change nothing on the recorded episodes: no action was blocked or altered, no text differed and "
        "no episode ended sooner. Match the real action arguments and texts. Changes to reward, info or env_state "
        "alone have no effect on the policy or the verdict."
    )
