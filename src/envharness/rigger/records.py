"""What EnvRigger writes down about each task."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from envharness.core.binding import Task
from envharness.core.checkpoint import Checkpoint, pinned_checkpoint
from envharness.rigger.candidate import Candidate
from envharness.rigger.objectives import Direction
from envharness.store.episode import Episode


class Tally(BaseModel):
    wins: int = 0
    scored: int = 0
    unscored: int = 0
    on_target: bool = False

    @classmethod
    def of(cls, episodes: Sequence[Episode], on_target: bool = False) -> Self:
        scored = sum(episode.scored for episode in episodes)
        wins = sum(episode.won for episode in episodes)
        return cls(wins=wins, scored=scored, unscored=len(episodes) - scored, on_target=on_target)

    def __str__(self) -> str:
        return f"{self.wins}/{self.scored}" + (f" (+{self.unscored} unscored)" if self.unscored else "")


class Spend(BaseModel):
    rollouts: int = 0
    steps: int = 0
    """That the policy took."""
    tokens: int = 0
    cost: float = 0.0

    def add_episodes(self, episodes: Sequence[Episode]) -> None:
        self.rollouts += len(episodes)
        for episode in episodes:
            self.steps += len(episode.steps)
            self.tokens += episode.tokens
            self.cost += episode.cost

    def add(self, other: "Spend") -> None:
        for name, value in other:
            setattr(self, name, getattr(self, name) + value)


class Witness(BaseModel):
    episode: str
    actions: list[dict[str, Any]]
    """As they reached the base environment. They win on a bare copy of it."""
    parts: dict[str, list[dict[str, Any]]] = Field(default_factory=dict)
    """The same for each other task that a chain went through, by its id."""


class Attempt(BaseModel):
    candidate: Candidate = Field(default_factory=Candidate)
    decision: Literal["accepted", "rejected", "refine"] = "rejected"
    reason: str = ""
    needs: Direction | None = None
    """Which way validation found that it must move."""
    tally: Tally = Field(default_factory=Tally)
    touched_wins: int = 0
    """In how many wins the rules came into play."""
    touched_losses: int = 0
    episodes: list[str] = Field(default_factory=list)
    witness: Witness | None = None


class TaskResult(BaseModel):
    task: Task
    round: int = 1
    label: str = ""
    status: Literal["diagnosed", "kept", "rigged", "unchanged", "unscored", "pending"] = "pending"
    """`kept`: on target as it is. `unchanged`: no candidate was accepted. `pending`: not finished."""
    observed: Tally = Field(default_factory=Tally)
    episodes: list[str] = Field(default_factory=list)
    needs: Direction | None = None
    weakness: str = ""
    analysis: str = ""
    counts: list[str] = Field(default_factory=list)
    attempts: list[Attempt] = Field(default_factory=list)
    note: str = ""
    """Why the work on this task ended early."""
    witness: Witness | None = None
    """Of the bare task, if it is kept."""
    audit_before: Tally | None = None
    audit_after: Tally | None = None
    left_to_policy: float | None = None
    """The share of the task that the accepted Setup does not do for the policy."""
    spend: Spend = Field(default_factory=Spend)
    """Without the audit, which only measures."""

    @property
    def accepted(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.decision == "accepted"), None)

    def environments(self) -> list[Checkpoint]:
        """The task itself if it is on target, and the accepted candidate if there is one."""
        common = {"task": self.task.id, "task_type": self.task.type, "round": self.round, "weakness": self.weakness}
        found = []
        if self.witness:
            kept = {"origin": "kept", "witness": self.witness.model_dump(), "audit": _dump(self.audit_before)}
            found.append(pinned_checkpoint(self.task, (), {**common, **kept}))
        if (attempt := self.accepted) and attempt.witness:
            rigged = {
                "origin": "rigged",
                "direction": self.needs or "variant",
                "change": attempt.candidate.change,
                "witness": attempt.witness.model_dump(),
                "validation": _dump(attempt.tally),
                "audit": _dump(self.audit_after),
                "left_to_policy": self.left_to_policy,
            }
            found.append(pinned_checkpoint(self.task, attempt.candidate.layers(), {**common, **rigged}))
        return found


def _dump(tally: Tally | None) -> dict[str, Any] | None:
    return tally.model_dump() if tally else None
