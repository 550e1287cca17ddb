"""A family: layers that are written once, and make any number of variants of any task."""

import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, model_validator

from envharness.core.binding import Environment, Task
from envharness.core.data import derive_seed
from envharness.core.errors import InputError, suggestion
from envharness.core.validating import validated
from envharness.core.yaml_files import as_rate, read_yaml
from envharness.layers._ready import DEFAULT_POSITION, SETUP_POSITION, ready_layers
from envharness.rigger.candidate import Candidate, Chain, Review

FORMAT_VERSION = 1
LEVELS = range(1, 6)


class ChainPlan(BaseModel, extra="forbid"):
    partners: int = Field(default=1, ge=1, le=7)
    """How many other training tasks each variant draws."""
    mode: Literal["serial", "branch", "switch", "interleave"] = "serial"
    condition: str = ""


class Family(BaseModel):
    """Written like a candidate that names no task. A setting `{from: A, to: B}` goes from A at level 1 to B at 5."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[\w-]{1,60}$")
    weakness: str = ""
    change: str = ""
    """What it does, in a sentence."""
    task_types: list[str] = Field(default_factory=list)
    """The types of task that it is for. Empty for all."""
    level: int = Field(default=3, ge=LEVELS[0], le=LEVELS[-1])
    """Where it starts."""
    setup_code: str = ""
    """Defines `choose(env_state, admissible, done)`. Like `rules_code`, it can read the constant `LEVEL`."""
    narrate: bool = False
    rules_code: str = ""
    ready_layers: dict[str, dict[str, Any]] = Field(default_factory=dict)
    chain: ChainPlan | None = None
    paced: bool = False
    """In training, each task's variants get a cap on their steps, which follows how often the policy wins them."""
    review: Review | None = None
    """A record for the reader. A study that takes the family as a designer's reviews it anew."""

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, given: Any) -> Any:
        """As in a study, an empty value stands for the default."""
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"{key}: unknown key. {suggestion(str(key), cls.model_fields)}")
        meant = {key: value for key, value in given.items() if value is not None}
        if isinstance(types := meant.get("task_types"), str):
            meant["task_types"] = [one.strip() for one in types.split(",") if one.strip()]
        if isinstance(layers := meant.get("ready_layers"), dict):
            meant["ready_layers"] = {name: _settings_as_meant(name, one) for name, one in layers.items()}
        return meant

    @property
    def has_levels(self) -> bool:
        ranges = (
            value for settings in self.ready_layers.values() for value in settings.values() if isinstance(value, dict)
        )
        return "LEVEL" in self.setup_code + self.rules_code or any(value.keys() == {"from", "to"} for value in ranges)

    def fits(self, task: Task) -> bool:
        return not self.task_types or task.type in self.task_types

    def variant(self, task: Task, seed: int, level: int | None = None, partners: Sequence[Task] = ()) -> Environment:
        """An environment of this family.

        Args:
            task: The task that it wraps.
            seed: Fixes all that differs between variants, such as the start and the names.
            level: From 1, the easiest, to 5. Default: the family's own.
            partners: The tasks among which a chain draws.
        """
        return Variant(self, task, level or self.level, seed, seed).environment(partners)


def _settings_as_meant(layer: str, given: Any) -> Any:
    if not isinstance(given, dict):
        return {} if given is None else given
    fields = getattr(getattr(ready_layers().get(layer), "settings_type", None), "model_fields", {})
    meant = {}
    for key, value in given.items():
        kind = fields[key].annotation if key in fields else None
        if isinstance(key, int):  # `{chance: 0,2}` is two entries
            raise ValueError(f"{layer}: {key} is no setting. Write a decimal with a point, as in 0.2.")
        if isinstance(value, bool) and kind in (int, float, int | None, float | None):
            raise ValueError(f"{key}: cannot be true or false, which is how YAML reads yes, no, on and off.")
        if kind is float:
            value = {end: as_rate(one) for end, one in value.items()} if isinstance(value, dict) else as_rate(value)
        if value is not None or kind is None:  # an unknown key stays, to be refused by its layer
            meant[key] = value
    return meant


@dataclass(frozen=True)
class Variant:
    family: Family
    task: Task
    level: int
    start_seed: int
    """For the Setup."""
    other_seed: int
    """For the layers over it, so that a mutation can change the one and keep the other."""
    cap: int = 0
    """On its steps, or 0 for none."""

    @property
    def name(self) -> str:
        numbers = [self.level, self.start_seed, self.other_seed, *[self.cap] * bool(self.cap)]
        return ":".join([f"{self.task.id}+{self.family.name}", *map(str, numbers)])

    def candidate(self, partners: Sequence[Task] = ()) -> Candidate:
        family, ready = self.family, {}
        if self.level not in LEVELS:
            raise InputError(f"A level is a whole number from 1 to {LEVELS[-1]}, not {self.level!r}.")
        program = {"code": self._with_level(family.setup_code), "narrate": family.narrate}
        for name, settings in {
            **({"setup_program": program} if family.setup_code.strip() else {}),
            **family.ready_layers,
        }.items():
            ready[name], layer = (
                {key: self._at_level(value) for key, value in settings.items()},
                ready_layers().get(name),
            )
            if "seed" in getattr(getattr(layer, "settings_type", None), "model_fields", ()):
                at_start = getattr(layer, "position", DEFAULT_POSITION) <= SETUP_POSITION
                ready[name]["seed"] = derive_seed(name, self.start_seed if at_start else self.other_seed)
        if self.cap:
            ready["budget"] = {"max_steps": min(self.cap, ready.get("budget", {}).get("max_steps", self.cap))}
        chain = None
        if family.chain:
            others = [other for other in partners if other.id != self.task.id]
            drawn = random.Random(self.other_seed).sample(others, min(family.chain.partners, len(others)))
            chain = Chain(mode=family.chain.mode, partners=drawn, condition=family.chain.condition)
        change = family.change or f"A variant of the family `{family.name}`."
        rules = self._with_level(family.rules_code)
        return Candidate(
            rules_code=rules, ready_layers=ready, chain=chain, change=change, family=family.name, review=family.review
        )

    def environment(self, partners: Sequence[Task] = ()) -> Environment:
        candidate = self.candidate(partners)
        return Environment(
            self.task, candidate.layers(), candidate.change, (), self.name, self.family.weakness, self.family.name
        )

    @classmethod
    def named(cls, name: str, families: Iterable[Family], tasks: Iterable[Task]) -> "Variant | None":
        """The variant whose environment has that name, if it is one."""
        task_id, _, rest = name.rpartition("+")
        family_name, *numbers = rest.split(":")
        family = next((one for one in families if one.name == family_name and len(numbers) in (3, 4)), None)
        task = next((one for one in tasks if one.id == task_id), None)
        return cls(family, task, *map(int, numbers)) if family and task else None

    def _with_level(self, code: str) -> str:
        return f"LEVEL = {self.level}\n{code}" if "LEVEL" in code else code

    def _at_level(self, value: Any) -> Any:
        match value:
            case {"from": int() | float() as first, "to": int() | float() as last}:
                between = first + (last - first) * (self.level - LEVELS[0]) / (len(LEVELS) - 1)
                return round(between, 6) if float in (type(first), type(last)) else round(between)
        return value


class _File(BaseModel, extra="forbid"):
    format_version: Literal[1]
    families: list[Family] = Field(min_length=1, max_length=1000)


class _Dumper(yaml.SafeDumper):
    """Writes code as a block, which a person can edit."""


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def families_text(families: Iterable[Family]) -> str:
    written = [family.model_dump(exclude_defaults=True) for family in families]
    data = {"format_version": FORMAT_VERSION, "families": written}
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=80)


def save_families(families: Iterable[Family], path: str | os.PathLike[str]) -> None:
    """Writes `families` at `path`, as YAML that `load_families` and a study's `designer.families` read."""
    Path(path).write_text(families_text(families), encoding="utf-8")


def load_families(path: str | os.PathLike[str]) -> list[Family]:
    """The families in the YAML file at `path`. Raises `InputError`."""
    return families_in(read_yaml(Path(path), "`format_version: 1` and `families:`"), path)


def family_from(given: dict[str, Any], opening: str) -> Family:
    """Raises an `InputError` that starts with `opening`."""
    return validated(Family, given, opening)


def families_in(data: dict[str, Any], path: str | os.PathLike[str]) -> list[Family]:
    families = validated(_File, data, f"{path}:").families
    for position, family in enumerate(families):
        if family.name in [other.name for other in families[:position]]:
            raise InputError(f"{path} has two families called '{family.name}'.")
    return families
