"""What `solve` is given."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from envharness.core.tools import ToolSpec
from envharness.core.types import Image

Call = Callable[[str, Any], str]
AsyncCall = Callable[[str, Any], Coroutine[Any, Any, str]]


class EpisodeOver(Exception):
    """A tool was called after the episode had ended. The agent need not catch it: the verdict is already in."""

    def __init__(self) -> None:
        super().__init__("The episode is over.")


def _not_under_way(name: str, arguments: Any) -> str:
    raise EpisodeOver


@dataclass(frozen=True)
class ToolResult:
    text: str
    images: list[Image]
    refused: bool


class AgentTool:
    """One tool. Call it with keyword arguments, and it gives the result as text."""

    def __init__(self, spec: ToolSpec, call: Call) -> None:
        self.name, self.description, self.parameters = spec.name, spec.description, spec.parameters
        self.__name__, self.__doc__ = spec.name, spec.description
        self._call = call

    def __call__(self, /, **arguments: Any) -> str:
        return self._call(self.name, arguments)

    def __repr__(self) -> str:
        return f"AgentTool({self.name!r})"


@dataclass(frozen=True)
class AgentTask:
    """One episode, as `solve(task)` gets it."""

    prompt: str
    """The task, as the agent is to read it."""
    options: dict[str, Any]
    """The study's `policy.options`."""
    seed: int
    max_steps: int
    mcp_url: str = field(repr=False)
    """The same tools, over MCP's streamable HTTP. It holds the episode's token."""
    model: str
    """The name to send to `base_url`."""
    base_url: str
    """This episode's address on the recording proxy, for an OpenAI or Anthropic client."""
    api_key: str = field(repr=False)
    """The episode's token, which is worth nothing once the episode has ended."""
    specs: list[ToolSpec] = field(repr=False)
    images: list[Image] = field(repr=False)
    """Those of the first observation."""
    play: Call = field(default=_not_under_way, repr=False)

    @property
    def tools(self) -> list[AgentTool]:
        """Each is called with keyword arguments, and has `name`, `description` and `parameters`, a JSON schema."""
        return [AgentTool(spec, self.call) for spec in self.specs]

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Calls the tool `name` through the layers, and gives the result as text.

        `arguments` is a mapping, or JSON text as a model writes it. Raises `EpisodeOver` once the episode has ended.
        """
        return self.play(name, arguments)


Runner = Callable[[AgentTask, AsyncCall], Awaitable[str]]
"""Gives the final answer or raises `AgentError`. Cancelling it stops the agent."""
