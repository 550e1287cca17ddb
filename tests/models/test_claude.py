import json
from dataclasses import replace

import pytest
from standins.calling import GO, HELLO, ask, continued
from standins.server import Fault, LoopbackServer, cut_off_body, dropped_connection, in_turn
from standins.vendors import claude_error, claude_reply

from envharness.models.faults import LARGEST_REPLY_BYTES
from envharness.models.protocol import (
    ContextOverflow,
    FatalModelError,
    Message,
    PassingFault,
    RequestRefused,
    ToolCall,
    Usage,
)

TEXT = {"type": "text", "text": "Hi"}
THINKING = {"type": "thinking", "thinking": "The desk.", "signature": "c2ln"}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "go", "input": {"to": "desk"}}


def claude(server, *messages, **settings):
    return ask(*messages, model="anthropic/claude-haiku-4-5", base_url=server.origin, **settings)


def test_a_request_carries_its_options_tools_and_cache_marks(monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    with LoopbackServer(in_turn(claude_reply(TEXT))) as server:
        options = {"api_key_env": "MY_KEY", "temperature": 0.5, "max_output_tokens": 50}
        reply = claude(server, Message("system", "Be brief."), HELLO, tools=[GO], **options)
    [call] = server.calls
    assert reply.message == Message("assistant", "Hi")
    assert call.path.partition("?")[0] == "/v1/messages"
    assert call.headers.get("x-api-key") == "mine" or call.headers["Authorization"] == "Bearer mine"  # by SDK version
    assert (call.body["model"], call.body["temperature"], call.body["max_tokens"]) == ("claude-haiku-4-5", 0.5, 50)
    assert call.body["tools"][0]["input_schema"] == GO.parameters
    for block, text in ((call.body["system"][-1], "Be brief."), (call.body["messages"][-1]["content"][-1], "Hello")):
        assert (block["text"], block["cache_control"]["type"]) == (text, "ephemeral")


def test_a_studys_server_gets_none_of_the_usual_keys(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "secret")
    with LoopbackServer(in_turn(claude_reply(TEXT))) as server:
        claude(server)
    assert "secret" not in str(dict(server.calls[0].headers))


def test_cached_tokens_count_as_input():
    answer = claude_reply(TEXT, stop_reason="max_tokens", cache_read_input_tokens=800, cache_creation_input_tokens=100)
    with LoopbackServer(in_turn(answer)) as server:
        reply = claude(server, price={"input": 1, "output": 10, "cached_input": 0.1})
    assert reply.usage == Usage(1000, 10, 800, pytest.approx(0.00038))
    assert reply.cut_off


def test_signed_thinking_survives_storage_and_a_dropped_call():
    answer = claude_reply(THINKING, CALL, {**CALL, "id": "toolu_2"}, stop_reason="tool_use")
    with LoopbackServer(in_turn(answer)) as server:
        reply = claude(server, tools=[GO], reasoning_effort="high")
        stored = json.loads(json.dumps(reply.message.provider_data))
        message = replace(reply.message, tool_calls=reply.message.tool_calls[:1], provider_data=stored)
        claude(server, *continued(replace(reply, message=message)), tools=[GO], reasoning_effort="high")
    body = server.calls[1].body
    assert json.loads(message.tool_calls[0].arguments) == {"to": "desk"}
    assert body["messages"][1]["content"] == [THINKING, CALL]
    assert body["messages"][2]["content"][0]["tool_use_id"] == "toolu_1"
    assert 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"]


def test_empty_and_broken_history_is_made_acceptable():
    history = [
        Message("user", "half \ud83d"),
        Message("assistant", " "),
        Message("user", ""),
        Message("assistant", tool_calls=(ToolCall("a", "go", "{to"), ToolCall("b", "go", "{}"))),
        Message("tool", "", tool_call_id="a"),
        Message("tool", "Done", tool_call_id="b"),
    ]
    with LoopbackServer(in_turn(claude_reply(TEXT))) as server:
        claude(server, *history, tools=[GO])
    sent = [message["content"] for message in server.calls[0].body["messages"]]
    assert [blocks[0]["text"] for blocks in sent[:3]] == ["half ?", "(empty)", "(empty)"]
    assert sent[3][0]["input"] == {"invalid_json": "{to"}
    assert [block["tool_use_id"] for block in sent[4]] == ["a", "b"]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (claude_error(401, "authentication_error", "invalid x-api-key hunter2"), FatalModelError),
        (claude_error(404, "not_found_error", "model: claude-nothing"), FatalModelError),
        (claude_error(400, "invalid_request_error", "prompt is too long: 210000 tokens"), ContextOverflow),
        (claude_error(529, "overloaded_error", "Overloaded"), PassingFault),
        (claude_reply(stop_reason="refusal"), RequestRefused),
        (Fault(body=b" " * (LARGEST_REPLY_BYTES + 1)), RequestRefused),
        (Fault(body="<html>hunter2</html>"), PassingFault),
        ({}, PassingFault),
        (dropped_connection(), PassingFault),
        (cut_off_body(), PassingFault),
    ],
)
def test_faults_are_sorted_and_the_sdk_retries_none(monkeypatch, answer, kind):
    monkeypatch.setenv("MY_KEY", "hunter2")
    with LoopbackServer(in_turn(answer)) as server, pytest.raises(kind) as caught:
        claude(server, api_key_env="MY_KEY")
    assert len(server.calls) == 1
    assert "hunter2" not in str(caught.value)


def test_a_rate_limit_keeps_its_delay():
    answer = claude_error(429, "rate_limit_error", "Slow down", **{"retry-after": "9"})
    with LoopbackServer(in_turn(answer)) as server, pytest.raises(PassingFault) as caught:
        claude(server)
    assert (caught.value.rate_limited, caught.value.retry_after) == (True, 9)
