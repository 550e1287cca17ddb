"""The bridge's reset options."""

from typing import Any

from pydantic import Field

from envharness.bridges._foreign import ForeignOptions


class Options(ForeignOptions, frozen=True):
    bridge = "gymnasium"

    id: str
    """What `gymnasium.make` takes, such as `FrozenLake-v1` or `my_package:Maze-v0`."""
    actions: list[str] | None = None
    """A name for each discrete action, in order."""
    make: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for `gymnasium.make`."""
    reset: dict[str, Any] | None = None
    """The `options` of each `reset`."""
    render: bool = True
    """Show the `ansi` rendering, if there is one."""
    describe: str | None = None
    """A function of the observation and the environment that gives the policy's text."""
    search_steps: int = Field(default=50_000, ge=0, le=100_000_000)
    """How many steps the search for a gold solution may take."""
