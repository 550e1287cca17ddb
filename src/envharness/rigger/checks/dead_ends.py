"""Rules under which no policy could win. A solution that no longer replays is no proof of that."""

from envharness.rigger.checks.evidence import Evidence, nonsense_action, sent_to_base
from envharness.sandbox.source import translate


def leaves_no_way(evidence: Evidence) -> str | None:
    if translate(evidence.candidate.rules_code).blocks_everything or _blocks_every_tool(evidence):
        return "The rules block every action, so no policy can win. Return the action on the paths that should go on."
    openings = [actions for actions in evidence.recorded + evidence.solutions if actions]
    openings += [[action] for action in evidence.useless_actions]
    traces = [evidence.with_rules(actions, seed) for actions in openings for seed in evidence.seeds[:2]]
    if not all(trace.ended and not trace.won and len(trace.steps) == 1 for trace in traces):
        return None
    if any(evidence.without_rules(actions[:1]).ended for actions in openings):
        return None  # one step may be enough here
    return (
        "The rules end the episode at its first step, whatever the policy does. "
        "Set `terminated` or `truncated` only once it has had enough steps to win."
    )


def _blocks_every_tool(evidence: Evidence) -> bool:
    """Rules that read the arguments may be waiting for some that no probe has tried."""
    if "kwargs" in evidence.candidate.rules_code or any(map(sent_to_base, evidence.traces)):
        return False
    calls = [nonsense_action(tool) for tool in evidence.start.tools] * evidence.max_steps
    traces = [evidence.with_rules(calls, seed) for seed in evidence.seeds]
    return bool(calls) and all(step.blocked for trace in traces for step in trace.steps)
