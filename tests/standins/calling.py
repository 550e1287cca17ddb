"""Calling a model from a synchronous test."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from envharness.core.tools import ToolSpec
from envharness.models.protocol import Message, Reply, Request
from envharness.models.providers import open_model
from envharness.models.settings import ModelSettings

HELLO = Message("user", "Hello")
GO = ToolSpec("go", "Walk somewhere.", {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]})


def ask_all(requests: Sequence[Request], **settings: Any) -> list[Reply]:
    """Sends the requests at once. Unless the settings say otherwise, nothing is retried."""
    model = open_model(ModelSettings(**{"model": "openai/small", "retries": 0, **settings}))

    async def send() -> list[Reply]:
        async with aclosing(model):
            return await asyncio.gather(*map(model.complete, requests))

    return asyncio.run(send())


def ask(*messages: Message, tools: Sequence[ToolSpec] = (), **settings: Any) -> Reply:
    return ask_all([Request(messages or [HELLO], tools)], **settings)[0]


def continued(reply: Reply) -> list[Message]:
    """A conversation in which every tool call of the reply has been answered."""
    results = [Message("tool", "You arrive.", tool_call_id=call.id) for call in reply.message.tool_calls]
    return [HELLO, reply.message, *(results or [Message("user", "Go on.")])]
