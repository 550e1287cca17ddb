"""Rename: other names for the same things, in both directions."""

import functools
import random
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from envharness.core.registry import register_harness
from envharness.core.tools import ActionError, Tool, ToolSpec, checked_action, json_object, parse_action
from envharness.core.types import REPLY, Action, EnvResetResponse, EnvResponse, Observation, goal_of
from envharness.layers._ready import LayerSettings, Notes, ReadyLayer

_Word = Annotated[str, Field(pattern=r"^\w+$", max_length=200)]
_Swap = Callable[[str], str]


class RenameSettings(LayerSettings):
    names: dict[_Word, _Word] = Field(
        default={}, max_length=5000, description="from a word to the one shown in its place"
    )
    shuffle: list[Annotated[list[_Word], Field(max_length=5000)]] = Field(
        default=[], max_length=100, description="lists of words, each of which trade places among themselves at random"
    )
    linked: list[Annotated[list[_Word], Field(min_length=1, max_length=100)]] = Field(
        default=[], max_length=100, description="rows that trade places as wholes, if the goal holds one's first word"
    )
    asked_as: dict[_Word, _Word] = Field(
        default={},
        max_length=100,
        description="from a linked row's first word to a goal's word for it, as hot for heat",
    )
    seed: int = 0

    @field_validator("names")
    @classmethod
    def _one_to_one(cls, names: dict[str, str]) -> dict[str, str]:
        if len(set(names.values())) < len(names):
            raise ValueError("two words cannot get the same name")
        return names

    @model_validator(mode="after")
    def _apart(self) -> Self:
        lists = [*self.shuffle, *self.linked, list(self.asked_as.values())]
        if len({word for words in lists for word in words}) < sum(map(len, lists)):
            raise ValueError("a word can stand only once in the lists of `shuffle`, `linked` and `asked_as`")
        if self.asked_as.keys() - {row[0] for row in self.linked}:
            raise ValueError("each key of `asked_as` must be the first word of a row of `linked`")
        if len(set(map(len, self.linked))) > 1:
            raise ValueError("the rows of `linked` must have the same length")
        return self

    def permutation(self, *, linked: bool = False) -> dict[str, str]:
        """A new name that the base may use too takes a name that was freed, so that no two things share one."""
        chance, names = random.Random(self.seed), dict(self.names)
        freed = [old for old in names if old not in names.values()]
        names |= zip([new for new in names.values() if new not in names], freed, strict=True)
        shuffled = {
            old: new for words in self.shuffle for old, new in zip(words, chance.sample(words, len(words)), strict=True)
        }
        for row, other in zip(self.linked, chance.sample(self.linked, len(self.linked)), strict=True) if linked else ():
            shuffled |= zip(row, other, strict=True)
        whole = {old: shuffled.get(names.get(old, old), names.get(old, old)) for old in {**names, **shuffled}}
        return {old: new for old, new in whole.items() if old != new}

    def rewording(self, names: dict[str, str]) -> dict[str, str]:
        """For each word of `asked_as`, the one for the row that the permutation `names` shows in its row's place."""
        shown = {word: names.get(first, first) for first, word in self.asked_as.items()}
        return {word: self.asked_as.get(first, first) for word, first in shown.items()}


@functools.lru_cache(maxsize=64)
def _swap(pairs: tuple[tuple[str, str], ...]) -> _Swap:
    names = dict(pairs)
    pattern = re.compile(rf"\b(?:{'|'.join(names) or '(?!)'})\b")
    return functools.lru_cache(maxsize=2048)(lambda text: pattern.sub(lambda found: names[found[0]], text))


def _swapped(value: Any, swap: _Swap, *, keys: bool) -> Any:
    if isinstance(value, dict):
        return {
            swap(key) if keys and isinstance(key, str) else key: _swapped(part, swap, keys=keys)
            for key, part in value.items()
        }
    if isinstance(value, list):
        return [_swapped(part, swap, keys=keys) for part in value]
    return swap(value) if isinstance(value, str) else value


def _swapped_schema(schema: Any, swap: _Swap) -> Any:
    """JSON Schema's own words, such as `string`, stay."""
    if isinstance(schema, list):
        return [_swapped_schema(part, swap) for part in schema]
    if not isinstance(schema, dict):
        return schema
    changed = {key: _swapped_schema(part, swap) for key, part in schema.items() if key != "properties"}
    if "properties" in schema:
        changed["properties"] = {swap(name): _swapped_schema(part, swap) for name, part in schema["properties"].items()}
    worded = schema.keys() & {"description", "required", "enum", "const", "default"}
    return changed | {key: _swapped(schema[key], swap, keys=True) for key in worded}


def _swapped_tool(tool: ToolSpec, swap: _Swap) -> ToolSpec:
    if tool.name == REPLY:  # policies make this action themselves, under its true names
        return tool
    return ToolSpec(swap(tool.name), swap(tool.description), _swapped_schema(tool.parameters, swap), tool.read_only)


def _swapped_action(action: Action, swap: _Swap) -> Action:
    if action.name == REPLY:
        return Action(name=REPLY, kwargs=_swapped(action.kwargs, swap, keys=False))
    return Action(name=swap(action.name), kwargs=_swapped(action.kwargs, swap, keys=True))


class _Notes(Notes):
    linked: bool = False
    """The goal names a linked row. One that uses an unknown word for it would ask for something else than wins."""


@register_harness("rename")
class Rename(ReadyLayer[RenameSettings, _Notes]):
    """Swaps whole words in all that the policy sees, tools and arguments included, and back in its actions."""

    settings_type, notes_type = RenameSettings, _Notes
    position = 95  # over Rules and a chain, which therefore meet the true names

    @functools.cached_property
    def _swaps(self) -> tuple[_Swap, _Swap]:
        names = self.chosen.permutation(linked=self.notes.linked)
        reworded = self.chosen.rewording(names) if self.notes.linked else {}  # shown, but never sent back
        return _swap(tuple((names | reworded).items())), _swap(tuple((new, old) for old, new in names.items()))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        start = self.inner.reset(seed=seed, options=options)
        words = re.findall(r"\w+", goal_of(start.observation))
        asking = {*(row[0] for row in self.chosen.linked), *self.chosen.asked_as.values()}
        self.notes, self.interventions = _Notes(seed=seed, linked=not asking.isdisjoint(words)), 0
        vars(self).pop("_swaps", None)
        return EnvResetResponse(observation=self.shown_at_start(start.observation), info=start.info)

    @property
    def tool_registry(self) -> list[type[Tool]]:  # type: ignore[override]
        """None, because an action can be checked only under its true names, which `step` does."""
        return []

    def tools(self) -> list[ToolSpec]:
        swap = self._swaps[0]
        return [_swapped_tool(tool, swap) for tool in self.inner.tools()]

    def shown_at_start(self, observation: Observation) -> Observation:
        swap = self._swaps[0]
        text, data = swap(observation.text), _swapped(observation.data, swap, keys=False)
        if (text, data) == (observation.text, observation.data):
            return observation
        return self.show(Observation(text=text, data=data, images=observation.images))

    def respond(self, action: Action) -> EnvResponse:
        try:
            checked = checked_action(_swapped_action(action, self._swaps[1]), self.inner.tool_registry)
        except ActionError as error:
            response = EnvResponse(
                observation=self.inner.observe().with_text(f"[error] {error}"), info={"invalid": True}
            )
        else:
            response = self.inner.step(checked)
        return response.model_copy(update={"observation": self.shown_at_start(response.observation)})

    def admissible_actions(self) -> Sequence[Action | str] | None:
        return self._shown(self.inner.admissible_actions())

    def gold_solution(self) -> Sequence[Action | str] | None:
        return self._shown(self.inner.gold_solution())

    def _shown(self, actions: Sequence[Action | str] | None) -> Sequence[Action | str] | None:
        swap = self._swaps[0]
        return actions and [
            swap(one)
            if isinstance(one, str) and not json_object(one)
            else _swapped_action(parse_action(one, self.inner.tools()), swap)
            for one in actions
        ]
