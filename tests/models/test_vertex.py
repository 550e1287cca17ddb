"""Credential discovery stops at $GOOGLE_APPLICATION_CREDENTIALS, which here leads only to the loopback server."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from standins.calling import ask
from standins.server import Fault, LoopbackServer, in_turn
from standins.vendors import claude_reply, gemini_reply

from envharness.models.protocol import FatalModelError

CLAUDE, GEMINI = "claude-haiku-4-5@20251001", "gemini-3-flash-preview"
PATHS = {CLAUDE: f"anthropic/models/{CLAUDE}:rawPredict", GEMINI: f"google/models/{GEMINI}:generateContent"}
each_model = pytest.mark.parametrize("name", PATHS)


def vertex(call):
    if call.path == "/token":
        return {"access_token": "granted", "expires_in": 3600}
    return claude_reply({"type": "text", "text": "Hi"}) if "anthropic" in call.path else gemini_reply({"text": "Hi"})


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return pem.decode()


@pytest.fixture
def server(monkeypatch, tmp_path, private_key):
    with LoopbackServer(vertex) as server:
        account = {
            "type": "service_account",
            "project_id": "own",
            "client_email": "tester@example.invalid",
            "private_key": private_key,
            "token_uri": f"{server.origin}/token",
        }
        (tmp_path / "account.json").write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.origin)
        yield server


@each_model
def test_a_service_account_gives_the_token_and_the_project(server, name):
    assert ask(model=f"vertex_ai/{name}").message.content == "Hi"
    _, call = server.calls
    assert call.path.endswith(f"/projects/own/locations/global/publishers/{PATHS[name]}")
    assert call.headers["Authorization"] == "Bearer granted"


@each_model
def test_a_studys_server_gets_only_the_token_that_it_names(server, monkeypatch, name):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "chosen")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east5")
    monkeypatch.setenv("GOOGLE_API_KEY", "secret")
    monkeypatch.setenv("MY_TOKEN", "mine")
    ask(model=f"vertex_ai/{name}", base_url=server.origin)
    ask(model=f"vertex_ai/{name}", base_url=server.origin, api_key_env="MY_TOKEN")
    assert [call.headers["Authorization"] for call in server.calls] == ["Bearer unset", "Bearer mine"]
    assert "secret" not in str([dict(call.headers) for call in server.calls])
    assert "/projects/chosen/locations/us-east5/" in server.calls[1].path


@each_model
def test_refused_credentials_are_fatal(server, name):
    server.respond = in_turn(Fault(400, {"error": "invalid_grant", "error_description": "Account disabled"}))
    with pytest.raises(FatalModelError, match=r"Account disabled.*gcloud auth"):
        ask(model=f"vertex_ai/{name}", retries=6)


def test_a_missing_key_file_names_the_remedy(server, tmp_path):
    (tmp_path / "account.json").unlink()
    with pytest.raises(FatalModelError, match="GOOGLE_APPLICATION_CREDENTIALS"):
        ask(model=f"vertex_ai/{GEMINI}")


def test_a_missing_project_names_the_remedy(server):
    with pytest.raises(FatalModelError, match="GOOGLE_CLOUD_PROJECT"):
        ask(model=f"vertex_ai/{GEMINI}", base_url=server.origin)
