"""The `inbox` model: a person or another program answers each prompt through the run folder."""

import asyncio
import json

from envharness.core.types import Image
from envharness.models.metering import request_id
from envharness.models.protocol import Message, Reply, Request, Usage
from envharness.store.run_store import Prompt, RunStore

_POLL_SECONDS = 0.2


class InboxModel:
    def __init__(self, store: RunStore, role: str) -> None:
        self._store, self._role = store, role

    async def complete(self, request: Request) -> Reply:
        prompt = Prompt(request_id(self._role, request)[:12], self._role, self._as_text(request))
        self._store.park(prompt)
        while (answer := self._store.answer_to(prompt.id)) is None:
            await asyncio.sleep(_POLL_SECONDS)
        return Reply(Message("assistant", answer), Usage(cost=0.0))

    def _as_text(self, request: Request) -> str:
        parts = [
            "\n".join([f"=== {message.role} ===", message.content, *map(self._as_file, message.images)])
            for message in request.messages
        ]
        if request.tools:
            tools = "\n".join(f"- {one.name}: {one.description} {json.dumps(one.parameters)}" for one in request.tools)
            parts.append(f'=== tools ===\n{tools}\nCall one as <action>{{"name": "TOOL", "kwargs": {{...}}}}</action>')
        return "\n\n".join(parts)

    def _as_file(self, image: Image) -> str:
        name = f"inbox/{image.id}.{image.media_type.removeprefix('image/')}"
        if not (path := self._store.folder / name).exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(image.data)
        return f"[image: {name} in the run folder]"
