"""Measuring what rigging achieved, on rollouts that had no part in choosing it."""

from collections.abc import Sequence
from dataclasses import dataclass

from envharness.core.binding import Task
from envharness.rigger.records import Candidate, Spend, TaskResult
from envharness.rollout.scripted import gold_actions, replay


def left_to_policy(task: Task, candidate: Candidate, witness_length: int) -> float:
    """The shortest end of the gold solution that wins after the Setup, as a share of the whole.

    With no gold solution, it is the policy's share of the witness.
    """
    if not candidate.in_env_actions:
        return 1.0
    gold = gold_actions(task)
    if not gold:
        return 1 - len(candidate.in_env_actions) / witness_length
    setup = candidate.setup_layers()
    return next((n for n in range(1, len(gold)) if replay(task, setup, gold[-n:]).won), len(gold)) / len(gold)


@dataclass(frozen=True)
class RigSummary:
    tasks: int
    kept: int
    eased: int
    hardened: int
    accepted: int
    spend: Spend
    audited: int
    in_band_before: int
    in_band_after: int
    """Counting each task's accepted environment, or the task itself if it has none."""
    accepted_audited: int
    accepted_in_band: int
    left_to_policy: list[float]

    @property
    def accepted_per_1000_rollouts(self) -> float:
        return 1000 * self.accepted / max(self.spend.rollouts, 1)


def summarize(results: Sequence[TaskResult]) -> RigSummary:
    spend = Spend()
    for result in results:
        spend.add(result.spend)
    rigged = [result for result in results if result.accepted]
    audits = [(result.audit_before, result.audit_after) for result in results]
    scored = [(before, after) for before, after in audits if before and before.scored]
    return RigSummary(
        tasks=len(results),
        kept=sum(result.witness is not None for result in results),
        eased=sum(result.needs == "easier" for result in rigged),
        hardened=sum(result.needs == "harder" for result in rigged),
        accepted=len(rigged),
        spend=spend,
        audited=len(scored),
        in_band_before=sum(before.on_target for before, _ in scored),
        in_band_after=sum((after or before).on_target for before, after in scored),
        accepted_audited=sum(bool(after and after.scored) for _, after in audits),
        accepted_in_band=sum(bool(after and after.on_target) for _, after in audits),
        left_to_policy=[result.left_to_policy for result in rigged if result.left_to_policy is not None],
    )
