"""The loopback server on which each episode has an address, for its model calls and its tools."""

import hmac
import secrets
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from aiohttp import web

from envharness.models.protocol import ContextOverflow, RejectedSample, RequestRefused
from envharness.models.proxy.dialect import Dialect, Json
from envharness.models.proxy.recording import Answer
from envharness.models.proxy.upstream import DIALECTS
from envharness.models.transport import encoded_json, parsed_json
from envharness.policies.own_loop import mcp
from envharness.policies.own_loop.task import EpisodeOver

MAX_REQUEST_BYTES = 32 * 2**20
_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta")


class Served(mcp.Tools, Protocol):
    async def call_model(
        self, dialect: Dialect, request: Json, headers: Mapping[str, str], hung_up: Callable[[], bool]
    ) -> Answer: ...


@dataclass(frozen=True)
class Door:
    """An episode's address and token."""

    server: "AgentServer"
    episode: Served
    name: str = field(default_factory=lambda: secrets.token_hex(8))
    token: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)

    @property
    def base_url(self) -> str:
        return f"{self.server.origin}/{self.name}/v1"

    @property
    def mcp_url(self) -> str:
        """With the token, since many clients take only a URL."""
        return f"{self.server.origin}/{self.name}/mcp/{self.token}"

    def admits(self, request: web.BaseRequest) -> bool:
        headers, in_path = request.headers, request.path.rpartition("/")[2]
        shown = headers.get("authorization", "").partition(" ")[2], headers.get("x-api-key", ""), in_path
        return any(hmac.compare_digest(one.encode(errors="replace"), self.token.encode()) for one in shown)

    def close(self) -> None:
        self.server.doors.pop(self.name, None)


class AgentServer:
    def __init__(self) -> None:
        self.doors: dict[str, Door] = {}
        self.origin = ""

    async def start(self) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener, backlog=4096).start()

    async def aclose(self) -> None:
        await self._runner.cleanup()

    def open(self, episode: Served) -> Door:
        door = Door(self, episode)
        self.doors[door.name] = door
        return door

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        name, _, path = request.path[1:].partition("/")
        if (door := self.doors.get(name)) is None:
            return _error(410, "No episode is under way at this address.")
        if not door.admits(request):
            return _error(401, "Send the episode's token as the API key.")
        # Anthropic's clients add a /v1 of their own.
        dialect = next((one for one in DIALECTS if path in (f"v1{one.path}", f"v1/v1{one.path}")), None)
        if dialect is None and path not in ("mcp", f"mcp/{door.token}"):
            return _error(404, f"The proxy serves only {', '.join(one.path for one in DIALECTS)}.")
        if request.method != "POST":
            return _error(405, "Send a POST.")
        try:
            sent = await request.clone(client_max_size=MAX_REQUEST_BYTES).read()
            if not isinstance(body := parsed_json(sent.decode(errors="replace")), dict):
                return _error(400, "The body must be a JSON object.")
            if dialect:
                return await _from_model(door.episode, dialect, body, request)
            answer = await mcp.answer(door.episode, body)
            return _json(200, answer) if answer else web.Response(status=202)
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"A request may have at most {MAX_REQUEST_BYTES >> 20} MiB.")
        except ConnectionError:
            return _error(400, "The request is cut off.")
        except EpisodeOver as error:
            return _error(410, str(error))


async def _from_model(episode: Served, dialect: Dialect, body: Json, request: web.BaseRequest) -> web.Response:
    if body.get("background"):
        return _error(400, "The proxy cannot meter a response that is made in the background.")
    passed = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
    try:
        answer = await episode.call_model(dialect, body, passed, lambda: request.transport is None)
    except ContextOverflow as error:  # agents that shorten their history look for this code, or for the server's words
        return _error(400, str(error), "context_length_exceeded")
    except (RejectedSample, RequestRefused) as error:
        return _error(400, str(error))
    kind = "text/event-stream" if answer.streamed else "application/json"
    return web.Response(body=answer.text.encode(errors="replace"), content_type=kind, charset="utf-8")


def _error(status: int, message: str, code: str | None = None) -> web.Response:
    """In a shape that the clients of both OpenAI and Anthropic read."""
    return _json(
        status, {"type": "error", "error": {"type": "invalid_request_error", "message": message, "code": code}}
    )


def _json(status: int, body: Any) -> web.Response:
    return web.Response(status=status, body=encoded_json(body), content_type="application/json")
