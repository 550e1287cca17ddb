"""Rejecting a candidate without a rollout. Each reason is written for the designer."""

from typing import Any

from envharness.core.binding import Task
from envharness.core.errors import RulesError
from envharness.rigger.checks.autoplay import plays_for_the_policy
from envharness.rigger.checks.dead_ends import leaves_no_way
from envharness.rigger.checks.evidence import Evidence
from envharness.rigger.checks.giveaways import shows_the_answer
from envharness.rigger.checks.luck import decided_by_luck, unrepeatable
from envharness.rigger.checks.setups import bad_setup, inert_setup
from envharness.rigger.records import Candidate
from envharness.rollout.session import Fault
from envharness.sandbox.source import HOOKS, translate
from envharness.store.episode import StopReason

MAX_SETUP_ACTIONS = 1000


def check_candidate(
    task: Task, candidate: Candidate, recorded: list[tuple[bool, list[dict[str, Any]]]], max_steps: int
) -> str | None:
    """Why the candidate is rejected, or None. `recorded` is whether each observed episode won, and its actions."""
    has_rules = bool(candidate.rules_code.strip())
    if not candidate.layers():
        return "The candidate changes nothing: it has neither Setup actions nor rules."
    if len(candidate.in_env_actions) > MAX_SETUP_ACTIONS:
        return f"The Setup has {len(candidate.in_env_actions):,} actions; the limit is {MAX_SETUP_ACTIONS:,}."
    try:
        if has_rules and not translate(candidate.rules_code).hooks:
            return f"The rules change nothing: they define none of {', '.join(HOOKS)}."
        evidence = Evidence(task, candidate, recorded, max_steps)
        checks = [bad_setup] if candidate.in_env_actions else []
        rule_checks = [unrepeatable, plays_for_the_policy, shows_the_answer, decided_by_luck, leaves_no_way]
        checks += [*rule_checks, _inert_rules] if has_rules else [inert_setup]
        return next(filter(None, (check(evidence) for check in checks)), None)
    except RulesError as error:
        return str(error)
    except Fault as fault:
        if fault.reason in (StopReason.RULES_ERROR, StopReason.SETUP_ERROR):
            return fault.cause
        return f"The environment raised while the candidate was being checked: {fault.cause}"


def _inert_rules(evidence: Evidence) -> str | None:
    # After a Setup the recorded actions may no longer fit, so the solution counts too.
    traces = evidence.traces if evidence.candidate.in_env_actions else evidence.traces[: len(evidence.recorded)]
    if any(trace.touched for trace in traces) or evidence.touched_under_other_seeds:
        return None
    return (
        "The rules change nothing on the recorded episodes: no action was blocked or altered, no text differed and "
        "no episode ended sooner. Match the real action arguments and texts. Changes to reward, info or env_state "
        "alone have no effect on the policy or the verdict."
    )
