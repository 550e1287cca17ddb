"""The user's definition of success, for environments that give rewards but no verdict."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from envharness.core.errors import InputError
from envharness.core.registry import import_object
from envharness.core.types import EvaluationResult

HOW_TO_DEFINE = (
    "Give one or more of {terminated: true, final_reward: NUMBER, total_reward: NUMBER, flag: NAME}, "
    "or a function as ./file.py:name"
)


@dataclass
class Outcome:
    """An episode so far. A success function is given this."""

    observation: Any = None
    info: dict[str, Any] = field(default_factory=dict)
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False
    truncated: bool = False

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated

    def advance(self, observation: Any, info: dict[str, Any], reward: Any, terminated: Any, truncated: Any) -> None:
        if not math.isfinite(reward):
            raise ValueError(f"The environment gave the reward {reward}.")
        self.observation, self.info = observation, info
        self.terminated, self.truncated = bool(terminated), bool(truncated)
        self.rewards.append(float(reward))


class Success(BaseModel):
    """Every condition that is given must hold."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    terminated: bool | None = None
    """The episode is over, and it was terminated (true) or only truncated (false)."""
    final_reward: float | None = None
    """The episode is over, and its last reward was at least this."""
    total_reward: float | None = None
    """The episode is over, and its rewards add up to at least this."""
    flag: str | None = None
    """This field of the last `info`, or else of the last observation, is true. Dots lead into a dict."""
    function: str | None = None
    """`module:name` or `file.py:name`: takes an `Outcome`, and returns true or false."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError(HOW_TO_DEFINE)
        return self

    def check(self) -> None:
        """Raises `InputError` if the function cannot be loaded."""
        if self.function:
            load_function("success", self.function)

    def verdict(self, outcome: Outcome) -> EvaluationResult:
        total = sum(outcome.rewards)
        # A threshold below zero would otherwise be met by doing nothing.
        ended = outcome.done and bool(outcome.rewards)
        won = (
            (self.terminated is None or (ended and outcome.terminated == self.terminated))
            and (self.final_reward is None or (ended and outcome.rewards[-1] >= self.final_reward))
            and (self.total_reward is None or (ended and total >= self.total_reward - 1e-9))  # ten 0.1s make 1
            and (self.flag is None or _is_set(self.flag, outcome))
            and (self.function is None or _as_verdict(load_function("success", self.function)(outcome)))
        )
        return EvaluationResult(success=won, score=float(won), metrics={"total_reward": total})


def _spelled_out(given: Any) -> Any:
    if isinstance(given, str) and ":" not in given:
        raise ValueError(HOW_TO_DEFINE)
    return {"function": given} if isinstance(given, str) else given


SuccessOption = Annotated[Success, BeforeValidator(_spelled_out)]


def load_function(option: str, reference: str) -> Any:
    found = import_object(reference) if ":" in reference else None
    if not callable(found):
        raise InputError(f"The option `{option}` must name a function, as in ./file.py:name, not '{reference}'.")
    return found


def field_of(data: Any, path: str) -> Any:
    """Raises `KeyError` if there is none."""
    for name in path.split("."):
        if not isinstance(data, dict):
            raise KeyError(path)
        data = data[name]
    return data


def _is_set(flag: str, outcome: Outcome) -> bool:
    for source in (outcome.info, outcome.observation):
        try:
            return _as_verdict(field_of(source, flag) or False)
        except KeyError:
            continue
    if outcome.terminated:  # a misspelt name must not turn every episode into a loss
        known = [*outcome.info, *(outcome.observation if isinstance(outcome.observation, dict) else ())]
        raise InputError(f"success.flag: the episode ended with no field '{flag}'. It has: {', '.join(known)}.")
    return False


def _as_verdict(value: Any) -> bool:
    """Text such as "false", or a partial score, would count as true."""
    if value not in (True, False):
        raise InputError(f"The option `success` must give true or false, and gave {value!r}.")
    return bool(value)
