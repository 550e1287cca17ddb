"""How a policy moves between the open tasks of an interleaved Link."""

import re
from collections.abc import Sequence
from typing import Any

from envharness.core.tools import Tool, ToolSpec, sole_argument
from envharness.core.types import Action

_COMMAND = re.compile(r"\s*switch to task (\d{1,6})\.?\s*", re.IGNORECASE)


class SwitchTask(Tool):
    name = "switch_task"
    description = "Leave this task as it is, and work on the one with this number. You can come back."

    @classmethod
    def invoke(cls, env_state: Any, task: int) -> None:
        """The Link answers this call itself."""


def text_argument(tools: Sequence[ToolSpec]) -> str | None:
    """Where all actions are text commands, switching is one too: a second tool would turn them all into JSON."""
    argument = sole_argument(tools)
    return argument if argument and tools[0].parameters["properties"][argument].get("type") == "string" else None


def switch_to(number: int, tools: Sequence[ToolSpec]) -> Action:
    if argument := text_argument(tools):
        return Action(name=tools[0].name, kwargs={argument: f"switch to task {number}"})
    return Action(name=SwitchTask.name, kwargs={"task": number})


def how_to_switch(tools: Sequence[ToolSpec]) -> str:
    return "send 'switch to task N'" if text_argument(tools) else f"call {SwitchTask.name}"


def requested_task(action: Action, tools: Sequence[ToolSpec]) -> int | None:
    """None if the action is no switch; 0 if it names no number."""
    if action.name == SwitchTask.name:
        return task if type(task := action.kwargs.get("task")) is int else 0
    argument = text_argument(tools)
    command = _COMMAND.fullmatch(str(action.kwargs.get(argument, ""))) if argument else None
    return int(command[1]) if command else None
