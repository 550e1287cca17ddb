import pytest
from standins.calling import GO, HELLO, ask
from standins.transformers_server import transformers_server

from envharness.models.protocol import ContextOverflow, FatalModelError, Message, ToolCall

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served():
    with transformers_server() as server:
        yield {"base_url": server.base_url, "model": server.model, "temperature": 0, "max_output_tokens": 16}


def test_a_real_model_answers(served):
    reply = ask(Message("user", "What is the capital of France?"), **served)
    assert "Paris" in reply.message.content
    assert reply.usage.input > reply.usage.output > 0
    assert not reply.usage.estimated


def test_the_output_limit_is_kept(served):
    reply = ask(Message("user", "Tell a long story."), **served | {"max_output_tokens": 3})
    assert (reply.usage.output, reply.cut_off) == (3, True)


def test_tools_and_a_history_of_broken_calls_are_accepted(served):
    called = Message("assistant", tool_calls=(ToolCall("a", "go", "{to: desk"),))
    reply = ask(HELLO, called, Message("tool", "That is not JSON.", tool_call_id="a"), tools=[GO], **served)
    assert reply.message.content or reply.message.tool_calls


def test_a_prompt_beyond_the_context_is_an_overflow(served):
    with pytest.raises(ContextOverflow):
        ask(Message("user", "word " * 9000), **served, timeout=60)


def test_another_models_name_is_fatal(served):
    with pytest.raises(FatalModelError, match="model's name"):
        ask(**served | {"model": "openai/another"})
