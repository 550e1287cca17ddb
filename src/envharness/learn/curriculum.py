"""Which environment GRPO plays next."""

import random
from dataclasses import dataclass

from envharness.learn.practice import Material, Practice
from envharness.learn.settings import GrpoSettings
from envharness.rollout.plan import Layers

_WEIGHT_WITHOUT_SIGNAL = 0.25


@dataclass
class Lane:
    """An environment, and how much of its head start is still given."""

    practice: Practice
    head_start: int
    weight: float = 1.0

    def layers(self) -> Layers:
        if self.head_start == _head_start(self.practice):
            return self.practice.layers
        if not self.head_start:
            return ()
        setup, *rest = self.practice.layers
        actions = setup["state"]["actions"][: self.head_start]
        return ({**setup, "state": {**setup["state"], "actions": actions}}, *rest)


def _head_start(practice: Practice) -> int:
    """A narrated Setup is help, and any beginning of it is as legal as the whole."""
    first = practice.layers[0] if practice.layers else None
    return len(first["state"]["actions"]) if first and first["type"] == "setup" and first["state"].get("narrate") else 0


class Curriculum:
    def __init__(self, material: Material, settings: GrpoSettings, seed: int) -> None:
        self._lanes = [Lane(practice, _head_start(practice)) for practice in material.environments]
        self._originals = [Lane(Practice(task), 0) for task in material.originals]
        self._original_share = settings.original_share if self._lanes else 1.0
        self._design = settings.curriculum if material.adaptive else "fixed"
        self._random = random.Random(seed)

    def __bool__(self) -> bool:
        return bool(self._lanes or self._originals)

    def draw(self) -> Lane:
        lanes = self._originals if self._originals and self._random.random() < self._original_share else self._lanes
        return self._random.choices(lanes, [lane.weight for lane in lanes])[0]

    def note(self, lane: Lane, wins: int, played: int) -> None:
        if self._design == "fixed" or not played:
            return
        before = lane.head_start
        if 2 * wins > played:
            lane.head_start = max(before - 1, 0)
        elif not wins:
            lane.head_start = min(before + 1, _head_start(lane.practice))
        if self._design == "frontier":
            lane.weight = 1.0 if 0 < wins < played or lane.head_start != before else _WEIGHT_WITHOUT_SIGNAL
