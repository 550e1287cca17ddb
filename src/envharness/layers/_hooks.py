"""The two ways to call a Rules layer's hooks: in this process, or in the sandbox. Either way they get copies."""

import copy
import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from envharness.core.data import plain, plain_json
from envharness.core.errors import RulesError
from envharness.core.types import Action, Blocked, EnvResponse, Observation
from envharness.sandbox.source import HOOKS, Program

if TYPE_CHECKING:
    from envharness.layers.rules import Rules

Returned = TypeVar("Returned", bound=BaseModel)


class Hooks(Protocol):
    """One episode's hooks."""

    @property
    def defined(self) -> Collection[str]: ...

    def before(self, action: Action, state: Any) -> Action | Blocked: ...

    def after(self, action: Action, response: EnvResponse, state: Any) -> tuple[EnvResponse, Observation]:
        """The modified response, and its observation as filtered."""

    def show(self, observation: Observation, state: Any) -> Observation: ...

    def save(self) -> Any: ...


class _StateDict(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class _StateObject:
    """A state whose class may have no room for `extras`."""

    def __init__(self, state: Any, extras: dict[str, Any]) -> None:
        self._state, self.extras = state, extras

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_state"), name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)


class LocalHooks:
    """The methods of a subclass that a person wrote."""

    defined = HOOKS.keys()

    def __init__(self, rules: "Rules", extras: dict[str, Any]) -> None:
        self._rules, self._extras = rules, extras

    def before(self, action: Action, state: Any) -> Action | Blocked:
        result = self._rules.filter_action(action.model_copy(deep=True), self._view(state))
        return result if isinstance(result, Blocked) else _expect("filter_action", result, Action)

    def after(self, action: Action, response: EnvResponse, state: Any) -> tuple[EnvResponse, Observation]:
        copies = action.model_copy(deep=True), response.model_copy(deep=True), self._view(state)
        modified = _expect("modify_transition", self._rules.modify_transition(*copies), EnvResponse)
        return modified, self.show(modified.observation, state)

    def show(self, observation: Observation, state: Any) -> Observation:
        seen = self._rules.filter_observation(observation.model_copy(deep=True), self._view(state))
        return _expect("filter_observation", seen, Observation)

    def save(self) -> dict[str, Any]:
        return self._extras

    def _view(self, state: Any) -> Any:
        state = copy.deepcopy(state)
        if isinstance(state, Mapping):
            self._extras.update(state.get("extras") or {})
            return _StateDict(state, extras=self._extras)
        self._extras.update(getattr(state, "extras", None) or {})
        return _StateObject(state, self._extras)


def _expect(hook: str, value: Any, kind: type[Returned]) -> Returned:
    if not isinstance(value, kind):
        raise RulesError(f"{hook} must return {kind.__name__} on every path, but returned {type(value).__name__}.")
    return value


class _Transition(BaseModel):
    response: EnvResponse
    seen: Observation | None = None


class SandboxedHooks:
    """Generated source."""

    def __init__(self, program: Program, seed: int, calls: Sequence[str] = ()) -> None:
        from envharness.sandbox.hooks import SandboxedEpisode  # loads the interpreter

        self.defined = program.hooks
        self._episode = SandboxedEpisode(program, seed, calls)

    def before(self, action: Action, state: Any) -> Action | Blocked:
        answer = self._call(state, action=action)
        return _parse(Blocked, answer) if isinstance(answer, dict) and "reason" in answer else _parse(Action, answer)

    def after(self, action: Action, response: EnvResponse, state: Any) -> tuple[EnvResponse, Observation]:
        if "modify_transition" not in self.defined:
            return response, self.show(response.observation, state)
        answer = self._call(state, action=action, response=response, filter="filter_observation" in self.defined)
        transition = _parse(_Transition, answer)
        if not math.isfinite(transition.response.reward):
            raise RulesError("modify_transition must return a finite reward.")
        return transition.response, transition.seen or transition.response.observation

    def show(self, observation: Observation, state: Any) -> Observation:
        return _parse(Observation, self._call(state, observation=observation))

    def save(self) -> dict[str, Any]:
        return {"seed": self._episode.seed, "calls": self._episode.calls}

    def _call(self, state: Any, **arguments: Any) -> Any:
        fields = _fields(state)
        request = {
            # Seeded afresh for each call, so that the episodes that share a process cannot disturb each other.
            "seed": self._episode.seed * 1_000_003 + len(self._episode.calls),
            "state": fields,
            "records": [name for name, value in fields.items() if _holds_records(value)],
            **arguments,
        }
        answer = self._episode.call(plain_json(request))
        try:
            return from_json(answer)
        except ValueError as error:
            raise RulesError(f"The rules returned something that is not plain data: {error}.") from None


def _fields(state: Any) -> dict[str, Any]:
    if isinstance(state, dict):
        return state
    if isinstance(state, BaseModel):
        return dict(state)
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    data = plain(state)
    return data if isinstance(data, dict) else {"value": data}


def _holds_records(value: Any) -> bool:
    """Whether rules will read attributes inside this value, judged by each container's first item."""
    if isinstance(value, dict | list | tuple):
        return bool(value) and _holds_records(next(iter(value.values() if isinstance(value, dict) else value)))
    return hasattr(value, "__dict__") or dataclasses.is_dataclass(value)


def _parse(kind: type[Returned], answer: Any) -> Returned:
    try:
        return kind.model_validate(answer)
    except ValidationError as error:
        first = error.errors()[0]
        raise RulesError(f"A hook returned a bad {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
