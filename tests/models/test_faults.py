import time
import traceback
from email.utils import formatdate

import pytest
from standins.calling import ask
from standins.chat import (
    ChatServer,
    Fault,
    context_overflow,
    cut_off_body,
    dropped_connection,
    http_error,
    in_turn,
    rate_limit,
    server_error,
    stall,
)

from envharness.models.faults import LARGEST_REPLY_BYTES, fault_of
from envharness.models.protocol import ContextOverflow, FatalModelError, ModelError, PassingFault, RequestRefused
from envharness.models.retrying import retry_delay

COMPLAINTS = {
    ContextOverflow: [
        (400, "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens."),
        (400, "'max_tokens' is too large: 900. This model's maximum context length is 4096 tokens."),
        (400, "Your input exceeds the context window of this model."),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        (500, "the request exceeds the available context size, try increasing it"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum"),
        (400, "input length and `max_tokens` exceed context limit: 199000 + 8000 > 200000"),
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
        (400, "The prompt has 9031 tokens, but the model takes at most 8192"),
        (413, ""),
        (200, "context_length_exceeded"),
    ],
    FatalModelError: [
        (401, "Incorrect API key provided"),
        (400, "API key not valid."),
        (403, "Permission denied"),
        (402, ""),
        (429, "insufficient_quota"),
        (400, "Your credit balance is too low"),
        (404, "Not found"),
        (308, ""),
        (400, "The model `qwen` does not exist."),
        (400, "Unsupported value: 'temperature' does not support 0.2 with this model."),
        (400, "max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice'),
        (500, "tools param requires --jinja flag"),
        (400, "gemma does not support tools"),
    ],
    RequestRefused: [
        (400, "Roles must alternate"),
        (403, "Your input was flagged by moderation"),
        (429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 50000."),
    ],
    PassingFault: [
        (429, "You exceeded your current quota, please check your plan and billing details."),
        (408, ""),
        (500, "Internal error"),
        (503, "The model is loading and was not found in memory"),
        (529, "Overloaded"),
        (200, "Upstream died"),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "message"), [(kind, *case) for kind, cases in COMPLAINTS.items() for case in cases]
)
def test_complaints_are_sorted_by_what_the_user_can_do(kind, status, message):
    fault = fault_of(status, {"error": {"message": message}}, {}, None)
    assert type(fault) is kind
    assert message.rstrip(".") in str(fault)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": "Thu, 01 Jan 2015 00:00:00 GMT"}, 0),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "nan"}, None),
    ],
)
def test_retry_after_is_read_in_every_form(headers, seconds):
    assert fault_of(429, "", headers, None).retry_after == seconds


def test_retry_after_may_be_a_date_to_come():
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    assert fault_of(503, "", {"Retry-After": in_an_hour}, None).retry_after == pytest.approx(3600, abs=100)


def test_delays_double_with_jitter_and_respect_the_server_up_to_a_cap():
    firsts = {retry_delay(1, None) for _ in range(50)}
    assert len(firsts) > 1
    assert all(0.25 <= delay <= 0.375 for delay in firsts)
    assert 2 <= retry_delay(4, 0) <= 3
    assert retry_delay(100, None) <= 45
    assert 7 <= retry_delay(1, 7) < 8
    assert 120 <= retry_delay(1, 86_400) < 121


@pytest.mark.parametrize(
    "fault",
    [rate_limit(0), server_error(), dropped_connection(), cut_off_body(), Fault(200, {"error": {"code": 429}})],
)
def test_a_passing_fault_is_retried(fault):
    with ChatServer(in_turn(fault, "Back")) as server:
        assert ask(base_url=server.base_url, retries=1).message.content == "Back"
    assert len(server.requests) == 2


def test_a_stalled_call_times_out():
    with ChatServer(in_turn(stall())) as server, pytest.raises(PassingFault, match=r"No reply in 0\.05 s"):
        ask(base_url=server.base_url, timeout=0.05)


def test_retries_run_out():
    with ChatServer(in_turn(server_error())) as server, pytest.raises(PassingFault, match=r"small \(2 tries\): HTTP"):
        ask(base_url=server.base_url, retries=1)
    assert len(server.requests) == 2


def test_a_server_that_is_gone_is_named():
    with ChatServer() as server:
        pass
    with pytest.raises(PassingFault, match=f"{server.origin}.*server is running"):
        ask(base_url=server.base_url)


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (http_error(401), FatalModelError, "api_key_env"),
        (Fault(307, headers={"Location": "/elsewhere"}), FatalModelError, "base_url"),
        (Fault(200, {"error": {"code": 402, "message": "Pay"}}), FatalModelError, "Add credit"),
        (context_overflow(), ContextOverflow, "8192"),
        (http_error(400, "Roles must alternate"), RequestRefused, "Roles"),
        (Fault(body=b" " * (LARGEST_REPLY_BYTES + 1)), RequestRefused, "max_output_tokens"),
    ],
)
def test_other_faults_are_never_retried(fault, kind, words):
    with ChatServer(in_turn(fault)) as server, pytest.raises(kind, match=words):
        ask(base_url=server.base_url, retries=6)
    assert len(server.calls) == 1


@pytest.mark.parametrize("key", ["hunter2", "sk-proj-hunter2hunter2hunter2"])
@pytest.mark.parametrize("status", [200, 401, 500])
@pytest.mark.parametrize("padding", [0, 495])
def test_an_echoed_key_reaches_no_message(monkeypatch, key, status, padding):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    echo = http_error(status, f"{'.' * padding} {key} or sk-hun*********ter2")
    with ChatServer(in_turn(echo)) as server, pytest.raises(ModelError) as caught:
        ask(base_url=server.base_url, api_key_env="OPENAI_API_KEY")
    assert "hun" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)
