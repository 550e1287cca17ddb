"""The built-in curricula. All draw variants alike; with fixed environments, each does one thing more than the last."""

import math
import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from envharness.core.binding import Environment
from envharness.core.protocols import Curriculum, Result
from envharness.core.validating import validated
from envharness.learn.training import TrainingSet
from envharness.learn.variants import VariantPool

if TYPE_CHECKING:
    from envharness.study.settings import Study

_WEIGHT_WITHOUT_SIGNAL = 0.25
_CAP_RELIEF = 1.5
_VARIANTS = "+variants"


class _Adjustment(BaseModel):
    """How much of an environment's head start is still given, any cap on its steps, and how often it is drawn."""

    head_start: NonNegativeInt = 0
    cap: PositiveInt | None = None
    weight: float = Field(default=1.0, gt=0, allow_inf_nan=False)


def _head_start(environment: Environment) -> int:
    """A narrated Setup is help, and any beginning of it is as legal as the whole."""
    first = environment.layers[0] if environment.layers else None
    return len(first["state"]["actions"]) if first and first["type"] == "setup" and first["state"].get("narrate") else 0


class Fixed(Curriculum):
    """Draws the environments evenly and as they are, and the bare tasks for `original_share` of the groups."""

    def start(self, data: TrainingSet, study: "Study") -> None:
        self._given, self._bare = list(data.environments), [Environment(task) for task in data.originals]
        self._bare_share = study.learner.grpo.original_share if self._given else 1.0
        self._max_steps, self._variant_share = study.max_steps, study.curriculum.variant_share
        self._variants = VariantPool(data, study.curriculum, study.max_steps) if data.families else None
        self._by_name = {one.name: one for one in self._given + self._bare}
        self._adjustments = {name: _Adjustment(head_start=_head_start(one)) for name, one in self._by_name.items()}

    def draw(self, chance: random.Random) -> Environment:
        if self._variants and chance.random() < self._variant_share and (variant := self._variants.draw(chance)):
            return variant
        among = self._bare if self._bare and chance.random() < self._bare_share else self._given
        return self._adjusted(chance.choices(among, [self._adjustments[one.name].weight for one in among])[0])

    def report(self, environment: Environment, results: Sequence[Result]) -> None:
        if environment.name in self._by_name:
            self._adjust(environment, results)
        elif self._variants:
            self._variants.report(environment, results)

    def is_current(self, environment: Environment) -> bool:
        known = self._by_name.get(environment.name)
        if known is None:
            return self._variants is not None and self._variants.holds(environment)
        return self._adjusted(known).layers == environment.layers

    def state_dict(self) -> dict[str, Any]:
        state = {name: adjustment.model_dump() for name, adjustment in self._adjustments.items()}
        return state | ({_VARIANTS: self._variants.state_dict()} if self._variants else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._variants and _VARIANTS in state:
            self._variants.load_state_dict(state[_VARIANTS])
        for name in self._adjustments.keys() & state.keys():
            self._adjustments[name] = validated(_Adjustment, state[name], f"Bad curriculum state for '{name}':")

    def _adjust(self, environment: Environment, results: Sequence[Result]) -> None:
        pass

    def _adjusted(self, environment: Environment) -> Environment:
        layers, now = environment.layers, self._adjustments[environment.name]
        if now.head_start < _head_start(environment):
            setup, *rest = layers
            state = {**setup["state"], "actions": setup["state"]["actions"][: now.head_start]}
            layers = ({**setup, "state": state}, *rest) if now.head_start else ()
        cap = ({"type": "budget", "state": {"max_steps": now.cap}},) if now.cap else ()
        return replace(environment, layers=layers + cap)


class WindBack(Fixed):
    """Shortens a head start after a group that mostly won, and gives a step back after one that all lost."""

    def _adjust(self, environment: Environment, results: Sequence[Result]) -> None:
        now, wins = self._adjustments[environment.name], [result.steps for result in results if result.success]
        if 2 * len(wins) > len(results):
            self._tighten(now, wins)
        elif not wins and now.cap:
            eased = math.ceil(now.cap * _CAP_RELIEF)
            now.cap = eased if eased < self._max_steps else None
        elif not wins:
            now.head_start = min(now.head_start + 1, _head_start(self._by_name[environment.name]))

    def _tighten(self, now: _Adjustment, win_lengths: list[int]) -> None:
        now.head_start = max(now.head_start - 1, 0)


class Frontier(WindBack):
    """Also draws an environment less often while it gives only wins or only losses."""

    def _adjust(self, environment: Environment, results: Sequence[Result]) -> None:
        now = self._adjustments[environment.name]
        before = now.head_start, now.cap
        super()._adjust(environment, results)
        mixed = len({result.success for result in results}) == 2
        now.weight = 1.0 if mixed or (now.head_start, now.cap) != before else _WEIGHT_WITHOUT_SIGNAL


class Pace(Frontier):
    """Also caps the steps of an environment that is mostly won, at the length of its median win."""

    def _tighten(self, now: _Adjustment, win_lengths: list[int]) -> None:
        if not now.head_start:
            now.cap = statistics.median_low(win_lengths)
        super()._tighten(now, win_lengths)
