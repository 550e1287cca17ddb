"""Who writes candidates: a language model, a search, or a file."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from envharness.rigger.candidate import Candidate
from envharness.rigger.diagnosis import Counts
from envharness.rigger.partners import Partner
from envharness.rigger.records import TaskResult
from envharness.store.episode import Episode


@dataclass(frozen=True)
class Lesson:
    """What worked on a similar task."""

    weakness: str
    candidate: Candidate


@dataclass
class Case:
    """All that a designer is told about one task."""

    result: TaskResult
    observed: list[Episode]
    counts: Counts
    lessons: Callable[[], Awaitable[list[Lesson]]]
    earlier: Candidate | None = None
    """What was accepted for this task in the round before."""
    latest: list[Episode] = field(default_factory=list)
    """The rollouts of the latest candidate that had any."""
    partners: list[Partner] = field(default_factory=list)
    """The tasks that it may be chained to."""


@dataclass(frozen=True)
class Withdrawal:
    """The designer has nothing more to try."""

    reason: str


@dataclass(frozen=True)
class Unreadable:
    reason: str


class Designer(Protocol):
    @property
    def paid(self) -> bool:
        """Each candidate costs a model call, so one that fails its checks also uses up an attempt."""

    @property
    def refines(self) -> bool:
        """It learns from why a candidate was not accepted."""

    async def diagnose(self, case: Case) -> tuple[str, str]:
        """The weakness in a sentence, and any longer analysis."""

    async def write(self, case: Case) -> Candidate | Withdrawal | Unreadable: ...
