"""The `policy` section of a study."""

import shlex
from typing import Any, Literal, Self

from pydantic import Field, StrictBool, field_validator, model_validator

from envharness.core.data import plain
from envharness.core.registry import PartName, agents
from envharness.models.settings import ModelSettings

DEFAULT_KEPT_STEPS = 20


class PolicySettings(ModelSettings):
    model: PartName | None = None
    """A language model, `linear`, or your own agent. Default: `$MODEL`, else `linear`."""
    agent: PartName | None = None
    """A function `solve(task)` that owns its loop, as `file.py:solve`. The proxy sends its calls to `model`."""
    command: list[str] | None = Field(default=None, min_length=1)
    """In place of `agent`, a program that plays one episode and prints its answer."""
    folder: str | None = None
    """Where `command` runs. Default: the study's folder."""
    isolate: bool | None = None
    """True runs `agent` in a new process for each episode, and false in the run's own. Default: in one beside it."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Given to your own agent."""
    max_steps: int | None = Field(default=None, ge=1, le=100_000)
    """Default: the environment's own, usually 50."""
    action_format: Literal["tools", "text"] = "tools"
    """`tools` uses function calling; in `text` the model writes `<action>…</action>`."""
    plain_replies: bool | None = None
    """A reply without a call is the model's answer, and no mistake. Default: as the environment asks."""
    several_calls: bool | None = None
    """All the calls in one reply run, in order, and not only the first. Default: as the environment asks."""
    system_prompt: str | None = None
    """Replaces the opening of the system prompt. The lines on how to write an action are still added. For `agent` or
    `command`, it is added to the agent's own."""
    show_admissible: bool = True
    """List the admissible actions under each observation, if the environment has them."""
    images: bool = True
    """Send an observation's images. Turn it off for a model that reads only text."""
    context: StrictBool | int | None = None
    """Trim old steps: how many recent ones to keep, or `true` for 20. Default: prompts only ever grow."""
    warm_start: int = Field(default=6, ge=0, le=10_000)
    """For `linear`: how many training tasks' gold solutions it imitates."""
    features: int = Field(default=2, ge=1, le=2)
    """For `linear`: 2 reads the words of its observations, and 1 does not. Saved weights bring their own."""
    weights: str | None = None
    """For `linear`: a saved policy to start from, in place of the warm start."""
    skills: str | None = None
    """A saved skill bank to start from."""

    @field_validator("command", mode="before")
    @classmethod
    def _as_words(cls, given: Any) -> Any:
        if isinstance(given, list):
            return [str(word) if type(word) in (int, float) else word for word in given]
        return shlex.split(given) if isinstance(given, str) else given

    @field_validator("options")
    @classmethod
    def _as_json_data(cls, options: dict[str, Any]) -> Any:
        return plain(options)

    @model_validator(mode="after")
    def _names_one_agent(self) -> Self:
        if self.agent and self.command:
            raise ValueError("give `agent` or `command`, not both")
        if (self.agent or self.command) and self.model and agents.knows(self.model):
            raise ValueError("beside `agent` or `command`, `model` must name the language model that it calls")
        return self

    @property
    def part(self) -> str | None:
        """The name of the code that plays, unless a language model or a command does."""
        return self.agent or (self.model if self.model and agents.knows(self.model) else None)

    @property
    def proxied(self) -> bool:
        """There is a model for the proxy to call."""
        return bool((self.agent or self.command) and self.model)

    @property
    def name(self) -> str:
        """For messages."""
        return shlex.join(self.command) if self.command else self.agent or self.model or ""

    @property
    def kept_steps(self) -> int | None:
        if isinstance(self.context, bool) or self.context is None:
            return DEFAULT_KEPT_STEPS if self.context else None
        return max(self.context, 1)
