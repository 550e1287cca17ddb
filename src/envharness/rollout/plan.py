"""An episode as plain data, before it is played."""

import functools
from dataclasses import dataclass
from typing import Any

from envharness.core.binding import Task
from envharness.core.data import content_id, derive_seed, without_folders
from envharness.store.episode import Episode, Phase

Layers = tuple[dict[str, Any], ...]
"""As a checkpoint's `harnesses`: innermost first."""


def layers_id(layers: Layers) -> str:
    return content_id(layers) if layers else ""


@dataclass(frozen=True)
class Plan:
    task: Task
    layers: Layers = ()
    phase: Phase = "observe"
    sample: int = 0
    label: str = ""
    policy: str = ""
    max_steps: int = 50
    study_seed: int = 0

    @functools.cached_property
    def seed(self) -> int:
        """The same for every policy, so that policies that are compared meet the same luck."""
        layers = without_folders(self.layers)
        return derive_seed(self.study_seed, self.task.id, layers, self.phase, self.label, self.sample)

    @functools.cached_property
    def id(self) -> str:
        return content_id(self.study_seed, self.task.id, self.layers, self.phase, self.label, self.sample, self.policy)

    def blank_episode(self) -> Episode:
        return Episode(self.id, self.task.id, self.phase, self.sample, self.policy, layers_id(self.layers), self.label)
