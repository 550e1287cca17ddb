"""The `inbox` model: a person or another program answers each prompt through the run folder."""

import asyncio
import json

from envharness.models.metering import request_id
from envharness.models.protocol import Message, Reply, Request, Usage
from envharness.store.run_store import Prompt, RunStore

_POLL_SECONDS = 0.2


class InboxModel:
    def __init__(self, store: RunStore, role: str) -> None:
        self._store, self._role = store, role

    async def complete(self, request: Request) -> Reply:
        prompt = Prompt(request_id(self._role, request)[:12], self._role, _as_text(request))
        self._store.park(prompt)
        while (answer := self._store.answer_to(prompt.id)) is None:
            await asyncio.sleep(_POLL_SECONDS)
        return Reply(Message("assistant", answer), Usage(cost=0.0))


def _as_text(request: Request) -> str:
    parts = [f"=== {message.role} ===\n{message.content}" for message in request.messages]
    if request.tools:
        tools = "\n".join(f"- {tool.name}: {tool.description} {json.dumps(tool.parameters)}" for tool in request.tools)
        parts.append(f'=== tools ===\n{tools}\nCall one as <action>{{"name": "TOOL", "kwargs": {{...}}}}</action>')
    return "\n\n".join(parts)
