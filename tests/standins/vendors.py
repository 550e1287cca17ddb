"""Replies in Anthropic's and Google's formats, for a LoopbackServer to give."""

from typing import Any

from standins.server import Fault


def claude_reply(*blocks: dict[str, Any], stop_reason: str = "end_turn", **usage: int) -> dict[str, Any]:
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "content": list(blocks),
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": 100, "output_tokens": 10, **usage},
    }


def claude_error(status: int, kind: str, message: str, **headers: str) -> Fault:
    return Fault(status, {"type": "error", "error": {"type": kind, "message": message}}, headers)


def gemini_reply(*parts: dict[str, Any], finish_reason: str = "STOP", **usage: int) -> dict[str, Any]:
    return {
        "candidates": [{"content": {"role": "model", "parts": list(parts)}, "finishReason": finish_reason}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10, **usage},
    }


def google_error(status: int, name: str, message: str, *details: dict[str, Any]) -> Fault:
    return Fault(status, {"error": {"code": status, "status": name, "message": message, "details": list(details)}})
