import subprocess
import sys

import pytest
from standins.calling import ask
from standins.chat import ChatServer

from envharness.core.errors import InputError
from envharness.models.providers import open_model
from envharness.models.settings import ModelSettings

LOCAL = "http://127.0.0.1:8000/v1"


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({}, r"\$MODEL"),
        ({"model": "gpt-4.1"}, "openai/gpt-4.1"),
        ({"model": "antropic/claude"}, "Did you mean 'anthropic'"),
        ({"model": "openai/"}, "openai/NAME"),
        ({"model": "openai/gpt-4.1"}, "OPENAI_API_KEY"),
        ({"model": "anthropic/claude-haiku-4-5"}, "ANTHROPIC_API_KEY"),
        ({"model": "gemini/gemini-2.5-flash"}, "GEMINI_API_KEY"),
        ({"model": "openai/x", "api_key_env": "UNSET_KEY"}, "UNSET_KEY"),
        ({"model": "openai/x", "base_url": "localhost:8000"}, "not an HTTP address"),
        ({"model": "openai/x", "base_url": "http://127.0.0.1:port"}, "not an HTTP address"),
        ({"model": "openai/x", "base_url": "http://me:secret@127.0.0.1/v1"}, "api_key_env"),
        ({"model": "anthropic/x", "base_url": LOCAL, "reasoning_effort": "hihg"}, "Did you mean 'high'"),
    ],
)
def test_bad_settings_name_their_remedy(settings, remedy):
    with pytest.raises(InputError, match=remedy):
        open_model(ModelSettings(**settings))


@pytest.mark.parametrize(("provider", "extra"), [("anthropic",) * 2, ("gemini",) * 2, ("vertex_ai", "vertex")])
def test_a_missing_extra_is_named(monkeypatch, provider, extra):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(InputError, match=rf"\.\[{extra}\]"):
        open_model(ModelSettings(model=f"{provider}/x", base_url=LOCAL))


def test_a_key_pasted_in_place_of_its_variable_is_not_echoed():
    with pytest.raises(InputError) as caught:
        open_model(ModelSettings(model="openai/x", api_key_env="sk-pasted123"))
    assert "pasted123" not in str(caught.value)


def test_a_key_with_a_line_break_inside_is_refused(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "first\nsecond")
    with pytest.raises(InputError, match="Export it again"):
        open_model(ModelSettings(model="openai/x"))


def test_the_usual_key_goes_only_where_the_user_sends_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "usual\n")
    with ChatServer() as server:
        ask(base_url=server.base_url)
        ask(base_url=server.base_url, api_key_env="OPENAI_API_KEY")
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        ask()
    assert [call.headers.get("Authorization") for call in server.calls] == [None, "Bearer usual", "Bearer usual"]


def test_the_model_variable_fills_an_unset_name(monkeypatch):
    monkeypatch.setenv("MODEL", "openai/org/name")
    with ChatServer() as server:
        ask(model=None, base_url=server.base_url)
    assert server.requests[0]["model"] == "org/name"


@pytest.mark.parametrize("ending", ["/", "/chat/completions", "?api-version=1"])
def test_base_url_may_end_as_people_paste_it(ending):
    with ChatServer() as server:
        ask(base_url=server.base_url + ending)
    assert server.calls[0].path == "/v1/chat/completions" + (ending if "?" in ending else "")


def test_proxy_variables_are_honoured(monkeypatch):
    with ChatServer(lambda _: "direct") as server, ChatServer() as proxy:
        proxy.respond = lambda _: {"choices": [{"message": {"content": "proxied"}}]}
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        assert ask(base_url=server.base_url).message.content == "proxied"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert ask(base_url=server.base_url).message.content == "direct"


def test_opening_a_model_imports_no_client_that_it_does_not_need():
    program = (
        "import sys; from envharness.models.providers import ModelSettings, open_model;"
        f"open_model(ModelSettings(model='anthropic/x', base_url='{LOCAL}'));"
        "print(sorted({'aiohttp', 'anthropic', 'genai_prices', 'pydantic_ai'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
