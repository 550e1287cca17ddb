"""Drawing variants of families: fresh ones, and those that still give both wins and losses."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field

from envharness.core.binding import Environment
from envharness.core.protocols import Result
from envharness.core.validating import validated
from envharness.learn.settings import CurriculumSettings
from envharness.learn.training import TrainingSet
from envharness.rigger.family import LEVELS, Variant

_MOST_KEPT = 64
_MUTATED_SHARE = 0.5
_GROUPS_PER_LEVEL = 8
_COPES_ABOVE, _STRUGGLES_BELOW = 0.7, 0.25
_RETIRED_AFTER = 32
_MEMORY = 0.8
"""Of a task's share of groups with a signal, after one more group."""
_LEAST_WEIGHT = 0.1
_PACED_RATE = 0.7
"""A cap settles where the policy wins this share."""
_PACED_GAIN = 0.4


class FamilyProgress(BaseModel):
    level: int = Field(ge=LEVELS[0], le=LEVELS[-1])
    rates: list[float] = Field(default_factory=list)
    """The success rate of each group at this level."""
    idle: int = 0
    """Groups in a row that gave no signal."""
    signal: dict[str, float] = Field(default_factory=dict)
    """By task, the recent share of groups that gave one."""
    caps: dict[str, Annotated[float, Field(ge=1, allow_inf_nan=False)]] = Field(default_factory=dict)
    """By task, if the family is paced."""

    def pace(self, task: str, rate: float, max_steps: int) -> None:
        """The cap falls while the policy wins more than its share, and rises while it wins less."""
        cap = self.caps.get(task, max_steps) * math.exp(_PACED_GAIN * (_PACED_RATE - rate))
        self.caps[task] = min(max(cap, 1), max_steps)


class _State(BaseModel):
    families: dict[str, FamilyProgress]
    kept: list[str] = Field(default_factory=list)


class VariantPool:
    def __init__(self, data: TrainingSet, settings: CurriculumSettings, max_steps: int) -> None:
        self._data, self._replay_share, self._max_steps = data, settings.replay_share, max_steps
        self._state = _State(families={family.name: FamilyProgress(level=family.level) for family in data.families})

    def draw(self, chance: random.Random) -> Environment | None:
        """None once every family is retired."""
        kept, tasks = self._state.kept, self._data.originals
        if kept and chance.random() < self._replay_share and (variant := self._named(chance.choice(kept))):
            if chance.random() < _MUTATED_SHARE:
                start, other = chance.sample([chance.getrandbits(31), None], 2)
                variant = replace(
                    variant, start_seed=start or variant.start_seed, other_seed=other or variant.other_seed
                )
            return self._capped(variant)
        active = [family for family in self._data.families if self._state.families[family.name].idle < _RETIRED_AFTER]
        if not (pairs := [(family, task) for family in active for task in tasks if family.fits(task)]):
            return None
        weights = [_LEAST_WEIGHT + self._state.families[one.name].signal.get(task.id, 0.5) for one, task in pairs]
        family, task = chance.choices(pairs, weights)[0]
        level = self._state.families[family.name].level if self._data.selects else chance.choice(LEVELS)
        return self._capped(Variant(family, task, level, chance.getrandbits(31), chance.getrandbits(31)))

    def _capped(self, variant: Variant) -> Environment:
        cap = self._state.families[variant.family.name].caps.get(variant.task.id, 0)
        return replace(variant, cap=round(cap)).environment(self._data.originals)

    def holds(self, environment: Environment) -> bool:
        return self._named(environment.name) is not None

    def report(self, environment: Environment, results: Sequence[Result]) -> None:
        if not (self._data.selects and (variant := self._named(environment.name))):
            return
        progress, rate = (
            self._state.families[variant.family.name],
            sum(bool(one.success) for one in results) / len(results),
        )
        teaches, task, name = 0 < rate < 1, variant.task.id, replace(variant, cap=0).name
        self._state.kept = [*(other for other in self._state.kept if other != name), *[name] * teaches][-_MOST_KEPT:]
        if variant.family.paced:
            progress.pace(task, rate, self._max_steps)
        progress.signal[task] = _MEMORY * progress.signal.get(task, 0.5) + (1 - _MEMORY) * teaches
        progress.idle = 0 if teaches else progress.idle + 1
        progress.rates += [rate] * (variant.level == progress.level)
        if len(progress.rates) == _GROUPS_PER_LEVEL:
            mean, progress.rates = sum(progress.rates) / _GROUPS_PER_LEVEL, []
            level = progress.level + (mean > _COPES_ABOVE) - (mean < _STRUGGLES_BELOW)
            if level in LEVELS and level != progress.level and variant.family.has_levels:
                progress.level, progress.idle = level, 0

    def state_dict(self) -> dict[str, Any]:
        return self._state.model_dump()

    def load_state_dict(self, state: Any) -> None:
        saved = validated(_State, state, "Bad curriculum state for its families:")
        self._state = _State(families={**self._state.families, **saved.families}, kept=saved.kept)

    def _named(self, name: str) -> Variant | None:
        return Variant.named(name, self._data.families, self._data.originals)
