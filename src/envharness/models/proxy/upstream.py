"""Sending an agent's own request to the study's model, with the retries, pacing and meter of any other call."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from pydantic import TypeAdapter

from envharness.core.errors import InputError
from envharness.models.chat_completions import TRUNCATES
from envharness.models.chat_replies import reported_usage, token_count
from envharness.models.chat_streams import is_stream
from envharness.models.conversations import reasoning_of
from envharness.models.endpoint import endpoint_of
from envharness.models.faults import fault_of
from envharness.models.metering import Account
from envharness.models.prices import Pricing
from envharness.models.protocol import FatalModelError, ModelError, PassingFault, RejectedSample, Reply, Usage
from envharness.models.proxy.anthropic import Messages
from envharness.models.proxy.chat import Chat
from envharness.models.proxy.dialect import Dialect, Json
from envharness.models.proxy.responses import Responses
from envharness.models.retrying import Retrier
from envharness.models.settings import ModelSettings
from envharness.models.transport import JsonPoster, encoded_json, parsed_json
from envharness.models.truncation import TruncationWatch

CHAT, RESPONSES, MESSAGES = DIALECTS = Chat(), Responses(), Messages()
_ROOTS = {"openai": "", "anthropic": "/v1", "gemini": "/v1beta/openai"}
_SPOKEN = {"openai": (CHAT, RESPONSES), "anthropic": (MESSAGES, CHAT), "gemini": (CHAT,)}
"""By each provider's own service. Another server may speak any."""
_REPLY = TypeAdapter(Reply)


def require_proxiable(name: str) -> None:
    if name.partition("/")[0] not in _ROOTS:
        raise InputError(
            f"The proxy cannot pass an agent's calls on to `{name}`. Name a model of {', '.join(_ROOTS)}, as "
            "PROVIDER/NAME. For any other server, write openai/NAME and set `base_url`."
        )


class Upstream:
    def __init__(self, settings: ModelSettings, account: Account, note: Callable[[str], None]) -> None:
        self._endpoint = endpoint = endpoint_of(settings)
        self._account, self._note = account, note
        self._truncation, self._truncates = TruncationWatch(), False
        self._handing_back = asyncio.Lock()
        self._pricing, self._retrier = Pricing(settings), Retrier(settings)
        self._posters = {
            dialect: JsonPoster(endpoint, _ROOTS[endpoint.provider] + dialect.path)
            for dialect in (DIALECTS if endpoint.base_url else _SPOKEN[endpoint.provider])
        }
        self.name, self._extra_body = endpoint.name, settings.extra_body or {}

    async def complete(
        self, dialect: Dialect, request: Json, headers: Mapping[str, str], sample: str
    ) -> tuple[Reply, bool]:
        """The reply, bought once for each `sample`, and whether it took more than one try.

        Its message's `provider_data` has the server's answer as it came.
        """
        if dialect not in self._posters:
            raise FatalModelError(
                f"The agent called {dialect.path}, which {self._endpoint.provider} does not offer, and the proxy does "
                f"not translate. Have it call {' or '.join(one.path for one in self._posters)}, or change policy.model."
            )
        body = encoded_json({**dialect.metered(request), **self._extra_body, "model": self.name})
        tries = 0

        def attempt() -> Awaitable[Reply]:
            nonlocal tries
            tries += 1
            return self._ask(dialect, body, headers)

        longest = max(token_count(request.get(name)) for name in dialect.output_limits)
        longest *= token_count(request.get("n")) or 1
        reply = await self._account.buy(sample, _REPLY, lambda: self._retrier.call(attempt), len(body), longest)
        # Replies that came together would go through each stage together, and so would their next requests, which
        # leaves the process idle while all wait for the model. One reply to a turn of the loop spreads them out.
        async with self._handing_back:
            await asyncio.sleep(0)
        return reply, tries > 1

    def watch_for_truncation(self, messages: list[Json], tools: list[Json], usage: Usage) -> None:
        """Only a server of the user's own drops part of a prompt silently."""
        watched = self._endpoint.base_url and not (usage.estimated or self._truncates)
        if watched and (most := self._truncation.chat_stalled_at(messages, tools, usage.input)):
            self._truncates = True
            self._note(f"{self.name} {TRUNCATES.format(most)}")

    async def _ask(self, dialect: Dialect, body: bytes, headers: Mapping[str, str]) -> Reply:
        key = self._endpoint.key
        if dialect is MESSAGES:
            headers = {"anthropic-version": "2023-06-01", **headers, **({"x-api-key": key} if key else {})}
        response, text = await self._posters[dialect].exchange(body, headers)
        answer = parsed_json(text)
        if streamed := response.status == 200 and is_stream(answer):
            answer = dialect.joined(answer)
        try:
            if response.status != 200 or (isinstance(answer, dict) and answer.get("error")):
                raise fault_of(response.status, answer, response.headers, key)
            if not isinstance(answer, dict):
                raise PassingFault("The reply is cut off or is not JSON. If that lasts, check `base_url`.")
            reply = dialect.reply(answer, self._pricing, len(body))
        except ModelError as error:
            error.usage = reported_usage(answer, self._pricing)
            if isinstance(error, RejectedSample):
                error.usage = error.usage or self._pricing.rejected_usage(error, len(body))
            raise
        wire = {"text": text, "streamed": streamed, "id": answer.get("id")}
        wire["message"] = {"reasoning": reasoning_of(reply.message)}
        return replace(reply, message=replace(reply.message, provider_data=wire))

    async def aclose(self) -> None:
        for poster in self._posters.values():
            await poster.aclose()
