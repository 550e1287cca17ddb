"""Making what a model once wrote acceptable to strict servers when it is sent back."""

import json
import re

from envharness.core.tools import json_object
from envharness.models.protocol import ToolCall

EMPTY_TEXT = "(empty)"
"""Stands in for a message with nothing in it, which several providers refuse."""

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


def sendable_arguments(call: ToolCall) -> str:
    """Always a JSON object."""
    if json_object(call.arguments) is not None:
        return call.arguments
    return json.dumps({"invalid_json": call.arguments}) if call.arguments.strip() else "{}"


def sendable_name(call: ToolCall, offered: set[str]) -> str:
    """A name that the model made up may hold anything."""
    if call.name in offered:
        return call.name
    return _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed"


def made_up_call_id(turn: int, position: int) -> str:
    """Unique in a conversation, the same on every run, and nine letters or digits as Mistral's models demand."""
    return f"c{turn:05d}{position:03d}"
