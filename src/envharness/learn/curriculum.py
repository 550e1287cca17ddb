"""Which environment GRPO plays next, and how its layers follow the policy between rounds."""

import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from envharness.learn.practice import Material, Practice
from envharness.learn.settings import GrpoSettings
from envharness.rollout.plan import Layers
from envharness.store.episode import Episode

_WEIGHT_WITHOUT_SIGNAL = 0.25
_CAP_RELIEF = 1.5


@dataclass
class Lane:
    """An environment, how much of its head start is still given, and any cap on its steps."""

    practice: Practice
    head_start: int = 0
    cap: int | None = None
    weight: float = 1.0

    def layers(self) -> Layers:
        layers = self.practice.layers
        if self.head_start < _head_start(self.practice):
            setup, *rest = layers
            state = {**setup["state"], "actions": setup["state"]["actions"][: self.head_start]}
            layers = ({**setup, "state": state}, *rest) if self.head_start else ()
        return (*layers, {"type": "budget", "state": {"max_steps": self.cap}}) if self.cap else layers


def _head_start(practice: Practice) -> int:
    """A narrated Setup is help, and any beginning of it is as legal as the whole."""
    first = practice.layers[0] if practice.layers else None
    return len(first["state"]["actions"]) if first and first["type"] == "setup" and first["state"].get("narrate") else 0


class Curriculum:
    def __init__(self, material: Material, settings: GrpoSettings, max_steps: int, seed: int) -> None:
        self._lanes = [Lane(practice, _head_start(practice)) for practice in material.environments]
        self._originals = [Lane(Practice(task)) for task in material.originals]
        self._original_share = settings.original_share if self._lanes else 1.0
        self._design = settings.curriculum if material.adaptive else "fixed"
        self._max_steps, self._random = max_steps, random.Random(seed)

    def __bool__(self) -> bool:
        return bool(self._lanes or self._originals)

    def lanes(self) -> tuple[list[Lane], list[Lane]]:
        """The environments' and the bare tasks'."""
        return self._lanes, self._originals

    def draw(self, chance: random.Random | None = None) -> Lane:
        chance = chance or self._random
        lanes = self._originals if self._originals and chance.random() < self._original_share else self._lanes
        return chance.choices(lanes, [lane.weight for lane in lanes])[0]

    def note(self, lane: Lane, group: Sequence[Episode]) -> None:
        self.note_counts(lane, sum(one.scored for one in group), [len(one.steps) for one in group if one.won])

    def note_counts(self, lane: Lane, played: int, lengths: list[int]) -> None:
        """How many episodes of a group were scored, and the steps that each win took."""
        if self._design == "fixed" or not played:
            return
        before = lane.head_start, lane.cap
        if 2 * len(lengths) > played:
            self._tighten(lane, lengths)
        elif not lengths:
            self._relax(lane)
        if self._design != "wind_back":
            moved = (lane.head_start, lane.cap) != before
            lane.weight = 1.0 if 0 < len(lengths) < played or moved else _WEIGHT_WITHOUT_SIGNAL

    def _tighten(self, lane: Lane, win_lengths: list[int]) -> None:
        if lane.head_start:
            lane.head_start -= 1
        elif self._design == "pace":
            lane.cap = statistics.median_low(win_lengths)

    def _relax(self, lane: Lane) -> None:
        if lane.cap:
            eased = math.ceil(lane.cap * _CAP_RELIEF)
            lane.cap = eased if eased < self._max_steps else None
        else:
            lane.head_start = min(lane.head_start + 1, _head_start(lane.practice))
