"""A Chat Completions and embeddings server for tests.

with ChatServer(in_turn(rate_limit(0), tool_call("go", to="desk"), "Done.")) as server:
    settings = ModelSettings(model="openai/any", base_url=server.base_url)
"""

import inspect
import json
import math
import re
import zlib
from collections.abc import Callable
from typing import Any

from standins.server import (
    Call,
    Fault,
    LoopbackServer,
    cut_off_body,
    dropped_connection,
    http_error,
    in_turn,
    rate_limit,
    server_error,
    stall,
)

__all__ = [
    "ChatServer",
    "Fault",
    "context_overflow",
    "cut_off_body",
    "dropped_connection",
    "http_error",
    "in_turn",
    "rate_limit",
    "server_error",
    "stall",
    "tool_call",
    "tool_calls",
    "word_vector",
]


def tool_call(name: str, /, **arguments: Any) -> dict[str, Any]:
    return tool_calls((name, arguments))


def tool_calls(*calls: tuple[str, dict[str, Any] | str]) -> dict[str, Any]:
    """A message that calls these tools. Arguments given as text are sent as they are."""
    wire = [
        {
            "id": f"call_{position}",
            "type": "function",
            "function": {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)},
        }
        for position, (name, arguments) in enumerate(calls)
    ]
    return {"content": None, "tool_calls": wire}


def context_overflow() -> Fault:
    return http_error(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded")


def word_vector(text: str) -> list[float]:
    """A unit vector that lies near those of texts with the same words."""
    counts = [0.0] * 64
    for word in re.findall(r"\w+", text.lower()) or [""]:
        counts[zlib.crc32(word.encode()) % len(counts)] += 1
    return [count / math.hypot(*counts) for count in counts]


class ChatServer(LoopbackServer):
    """`answer(request_body)`, plain or async, returns the reply's text, a message, a whole completion or a Fault.

    Unless it returns a whole completion, each reply counts `usage`: (input, output) tokens. Like a strict server,
    this one refuses a history with unanswered tool calls or with arguments that are not a JSON object.
    """

    def __init__(
        self,
        answer: Callable[[dict[str, Any]], Any] = lambda _: "OK",
        *,
        delay: float = 0,
        usage: tuple[int, int] = (100, 10),
    ) -> None:
        super().__init__(self._route, delay=delay)
        self.answer, self.usage = answer, usage
        self.requests: list[dict[str, Any]] = []
        """The body of each chat request, in order of arrival. `calls` has paths and headers too."""

    @property
    def base_url(self) -> str:
        return f"{self.origin}/v1"

    async def _route(self, call: Call) -> Any:
        path = call.path.partition("?")[0]
        if path == "/v1/embeddings":
            texts = call.body["input"]
            data = [{"index": index, "embedding": word_vector(text)} for index, text in enumerate(texts)]
            return {"data": data, "usage": {"prompt_tokens": sum(len(text.split()) for text in texts)}}
        if path != "/v1/chat/completions":
            return http_error(404, "Not found")
        self.requests.append(call.body)
        if flaw := _flaw_in(call.body["messages"]):
            return http_error(400, flaw)
        answer = self.answer(call.body)
        return self._completion(await answer if inspect.isawaitable(answer) else answer, call.body["model"])

    def _completion(self, answer: Any, model: str) -> Any:
        if isinstance(answer, Fault) or (isinstance(answer, dict) and "choices" in answer):
            return answer
        message = {"role": "assistant", **({"content": answer} if isinstance(answer, str) else answer)}
        finish = "tool_calls" if message.get("tool_calls") else "stop"
        prompt, completion = self.usage
        return {
            "id": f"chatcmpl-{len(self.requests)}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion},
        }


def _flaw_in(messages: list[dict[str, Any]]) -> str | None:
    unanswered: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                return "A tool message answers no call."
            unanswered.remove(message["tool_call_id"])
            continue
        if unanswered:
            break
        for call in message.get("tool_calls") or ():
            unanswered.add(call["id"])
            if not _is_json_object(call["function"]["arguments"]):
                return "A tool call's arguments are not a JSON object."
    return "A tool call has no answer." if unanswered else None


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
