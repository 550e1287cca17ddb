"""Noticing a server that drops part of a long prompt without an error, as Ollama does."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from pydantic_core import to_json

from envharness.core.tools import ToolSpec
from envharness.models.protocol import Message

_SMALLEST_CONTEXT = 256
"""A smaller count that has never grown is a server's placeholder, and no context."""
_PROMPTS_REMEMBERED = 10_000


class TruncationWatch:
    """A prompt that extends an earlier one must count more tokens than that did, in step with the added text."""

    def __init__(self) -> None:
        self._counts: dict[int, tuple[int, bool]] = {}
        """By prompt: its tokens, and whether they are more than those of the prompt before it."""

    def stalled_at(self, messages: Sequence[Message], tools: Sequence[ToolSpec], tokens: int) -> int | None:
        """Notes a prompt's counted `tokens`. Gives the count before them if the server has stopped adding to it."""
        said = tuple([(one.content, one.tool_calls, len(one.images), _returned(one)) for one in messages])
        offered = tuple([(tool.name, tool.description) for tool in tools])
        turn = next((at for at in range(len(messages) - 1, 0, -1) if messages[at].role == "assistant"), 0)
        added = [one.content for one in messages[turn:] if not one.tool_calls]
        before = self._stalled((said[:turn], offered), (said, offered), added, tokens)
        return before if before and not _drops_reasoning(messages, turn) else None

    def chat_stalled_at(self, messages: list[dict[str, Any]], tools: list[dict[str, Any]], tokens: int) -> int | None:
        """The same for a prompt as Chat Completions writes it."""
        turn = next((at for at in range(len(messages) - 1, 0, -1) if messages[at].get("role") == "assistant"), 0)
        added = [str(one.get("content")) for one in messages[turn:] if not one.get("tool_calls")]
        return self._stalled(to_json([messages[:turn], tools]), to_json([messages, tools]), added, tokens)

    def _stalled(self, earlier: Hashable, prompt: Hashable, added: Sequence[str], tokens: int) -> int | None:
        """`added` are the new texts, without those beside tool calls. Templates may drop those, and reasoning too."""
        before, grew = self._counts.get(hash(earlier), (0, False))
        self._counts[hash(prompt)] = tokens, 0 < before < tokens
        if len(self._counts) > _PROMPTS_REMEMBERED:
            del self._counts[next(iter(self._counts))]
        # Ollama drops whole messages, so its count may still creep up. No tokeniser fits two words in a token.
        least_added = sum(len(text.rpartition("</think>")[2].split()) for text in added) // 2
        stalled = tokens <= before + least_added if before >= _SMALLEST_CONTEXT else grew and tokens <= before
        return before if stalled else None


def _drops_reasoning(messages: Sequence[Message], turn: int) -> bool:
    """Chat templates keep the reasoning behind tool calls only until the next user message."""
    since_user = itertools.takewhile(lambda one: one.role != "user", reversed(messages[:turn]))
    calls = (one for one in since_user if one.tool_calls and not (one.provider_data or {}).get("written"))
    return messages[-1].role == "user" and any(_returned(one) or one.content for one in calls)


def _returned(message: Message) -> str:
    """What a reply takes back to the server beside its text and calls, such as its reasoning."""
    return str((message.provider_data or {}).get("message", ""))
