"""What makes an environment good practice. One module for each objective."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from envharness.core.registry import Registry
from envharness.rigger.settings import ObjectiveSettings, Rollouts
from envharness.store.episode import Episode

Direction = Literal["easier", "harder"]


@dataclass(frozen=True)
class Miss:
    """How rollouts fall short of an objective. The designer reads both fields."""

    direction: Direction
    why: str


class Objective(ABC):
    """Every method is given scored episodes only, in sample order."""

    def __init__(self, settings: ObjectiveSettings, rollouts: Rollouts, instructions: str = "") -> None:
        self.settings, self.rollouts, self.instructions = settings, rollouts, instructions
        self.notes: list[str] = []
        """For the user, before the run."""

    @abstractmethod
    def describe(self) -> str:
        """The target, in a sentence for the designer."""

    @abstractmethod
    def miss(self, episodes: Sequence[Episode]) -> Miss | None:
        """None if the episodes are on target."""

    def more_rollouts(self, episodes: Sequence[Episode]) -> int:
        """How many more validation needs before it asks again. 0 ends it."""
        return self.rollouts.most_to_validate - len(episodes)

    def refusal(self, episodes: Sequence[Episode]) -> Miss | None:
        """None to accept the candidate whose validation these are."""
        return self.miss(episodes)


objectives: Registry[Objective] = Registry("objective", Objective, __name__)
register_objective = objectives.register


def open_objective(settings: ObjectiveSettings, rollouts: Rollouts, instructions: str) -> Objective:
    name = settings.name or ("steps_band" if settings.steps_band else "success_band")
    return objectives.resolve(name)(settings, rollouts, instructions)
