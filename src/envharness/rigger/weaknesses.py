"""Diagnosing across tasks: what a designer of families is told, and what EnvRigger writes down about its work."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from envharness.core.episode import Episode, Spend
from envharness.core.protocols import Direction
from envharness.rigger.family import Family
from envharness.rigger.records import Rejection, Tally, TaskResult
from envharness.rollout.context import Context


class Weakness(BaseModel):
    """Something that goes wrong on several tasks, with a short `name`, and told in a `sentence`."""

    name: str
    sentence: str
    tasks: list[str] = Field(default_factory=list)
    """The ids of those that show it."""


class FamilyAttempt(BaseModel):
    weakness: str
    """Its name."""
    family: Family | None = None
    rejection: Rejection | None = None
    reason: str = ""
    tally: Tally = Field(default_factory=Tally)
    """Of the rollouts that judged it. Empty if that was left to training."""
    episodes: list[str] = Field(default_factory=list)
    makes: Direction | None = None
    """What the tasks on which it was on target needed, and so what it does to a task."""


class FamilyRound(BaseModel):
    """One round's work on families."""

    label: str
    weaknesses: list[Weakness] = Field(default_factory=list)
    attempts: list[FamilyAttempt] = Field(default_factory=list)
    spend: Spend = Field(default_factory=Spend)

    @property
    def families(self) -> list[Family]:
        """Those that were not rejected."""
        return [attempt.family for attempt in self.attempts if attempt.family and not attempt.rejection]


@dataclass
class Survey:
    """All that a designer is told about the training tasks together."""

    context: Context
    results: list[TaskResult]
    """Of each task that was observed and scored."""
    so_far: FamilyRound
    latest: list[Episode] = field(default_factory=list)
    """The rollouts of the latest family that had any."""

    def observed(self, result: TaskResult) -> list[Episode]:
        """The scored episodes of one task's `result`."""
        return [episode for episode in self.context.episodes(result.episodes) if episode.scored]

    def attempts(self, weakness: Weakness) -> list[FamilyAttempt]:
        """The families that were written for `weakness` and rejected, each with the reason."""
        return [attempt for attempt in self.so_far.attempts if attempt.weakness == weakness.name]
