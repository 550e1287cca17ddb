"""What a learner is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from envharness.core.binding import Task
from envharness.policies.protocol import Policy
from envharness.rigger.records import Spend
from envharness.rollout.plan import Layers
from envharness.store.episode import Episode


@dataclass(frozen=True)
class Practice:
    """An environment to learn in."""

    task: Task
    layers: Layers = ()
    change: str = ""
    episodes: Sequence[str] = ()
    """Ids of episodes that the policy has already played there."""


@dataclass(frozen=True)
class Material:
    """What one arm learns from in one round."""

    environments: Sequence[Practice] = ()
    originals: Sequence[Task] = ()
    """Bare tasks for GRPO to mix in."""
    groups: Sequence[Sequence[Episode]] = ()
    """The rollouts that chose the environments, rejected candidates' too. Only GRPO learns from them."""
    imported: Sequence[Sequence[Episode]] = ()
    """Episodes from a file, grouped by environment."""
    adaptive: bool = False
    """The curriculum may shorten and reweigh the environments as the policy improves."""


@dataclass
class Progress:
    """One arm's learning so far."""

    policy: Policy
    spend: Spend = field(default_factory=Spend)
    groups: int = 0
    groups_with_signal: int = 0
    """Those with both a win and a loss: the others teach GRPO nothing."""


class Learner(Protocol):
    def used(self, spend: Spend) -> int:
        """How much of a budget that is."""

    async def learn(self, progress: Progress, material: Material, budget: int, arm: str, label: str) -> None:
        """Goes on until `progress.spend` reaches the budget, and leaves the new policy in `progress`."""

    def keep(self, policy: Policy, arm: str, repeat: int) -> None:
        """Writes what was learned into the run folder."""
