"""One episode of an agent that owns its loop: its tool calls become moves, and its answer the last of them."""

import asyncio
import contextlib
import copy
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envharness.core.data import plain, shorten
from envharness.core.episode import Step
from envharness.core.errors import InputError
from envharness.core.tools import callable_tools, json_object, reply_action, takes_replies
from envharness.core.types import REPLY, Action, goal_of
from envharness.core.variables import expanded
from envharness.models.protocol import ContextOverflow, PassingFault, RejectedSample, RequestRefused
from envharness.models.proxy.dialect import Dialect, Json
from envharness.models.proxy.recording import Answer, Recording
from envharness.models.proxy.upstream import Upstream
from envharness.policies.language_model import with_admissible
from envharness.policies.own_loop.server import AgentServer, Door
from envharness.policies.own_loop.task import AgentTask, EpisodeOver, Runner, ToolResult
from envharness.policies.protocol import Adviser, AgentError, Move, PlayerWithRecord, View
from envharness.policies.remote import GaveUp
from envharness.policies.settings import PolicySettings
from envharness.store.run_store import RunStore

_SECONDS_TO_LEAVE = 2.0
_CALLS_PER_STEP, _LEAST_CALLS = 10, 100


@dataclass(frozen=True)
class OwnLoopPolicy:
    id: str
    run: Runner
    settings: PolicySettings
    max_steps: int
    server: AgentServer
    store: RunStore
    upstream: Upstream | None
    adviser: Adviser | None = None
    portable = False

    def player(self, episode_id: str, seed: int) -> "OwnLoopPlayer":
        return OwnLoopPlayer(self, episode_id, seed)


@dataclass
class _Call:
    move: Move
    result: "asyncio.Future[ToolResult]" = field(default_factory=asyncio.Future)


class OwnLoopPlayer(PlayerWithRecord):
    def __init__(self, policy: OwnLoopPolicy, episode_id: str, seed: int) -> None:
        self._policy, self._seed = policy, seed
        self._recording = Recording(policy.upstream, episode_id) if policy.upstream else None
        self._door: Door = policy.server.open(self)
        self._inbox: asyncio.Queue[_Call | Move | Exception] = asyncio.Queue()
        self._agent: asyncio.Task[None] | None = None
        self._answered = self._over = False
        self._being_played: _Call | None = None
        self._steps_before = self._first_step = 0
        self._buying: set[asyncio.Task[Answer]] = set()
        self._calls_left = max(_CALLS_PER_STEP * policy.max_steps, _LEAST_CALLS)
        self._refusal: Exception | None = None
        """Why the latest model call failed, if the agent was left to cope with that."""
        self._active, self._said, self._history = time.monotonic(), "", ""
        self.view = View("")

    async def act(self, view: View) -> Move:
        earlier, self.view = self.view, view
        if self._being_played:
            new = [tool for tool in callable_tools(view.tools) if tool not in earlier.tools]
            self._report(self._shown(view) + f"\n\nHere you can call: {json.dumps(plain(new))}" * bool(new), view)
        if self._agent is None or self._answered:
            await self._start(view)
        item = await self._next()
        if isinstance(item, Exception):
            raise item
        if isinstance(item, _Call):
            self._being_played, self._steps_before = item, len(self.episode.steps)
        else:
            self._answered = True
        move = item.move if isinstance(item, _Call) else item
        move.said, self._said = self._said, ""
        return move

    async def _start(self, view: View) -> None:
        """An agent whose answer did not end the episode, as in a conversation, is run again on all that happened."""
        policy = self._policy
        if self._agent is None or view.handover:
            self._history, self._first_step = view.text, len(self.episode.steps)
            if self._recording:
                advice = await policy.adviser(goal_of(view)) if policy.adviser else ""
                self._recording.added = "\n\n".join(filter(None, [policy.settings.system_prompt, advice]))

        task = AgentTask(
            prompt=self._shown(view, _retold(self._history, self.episode.steps[self._first_step :])),
            options=expanded(copy.deepcopy(policy.settings.options)),
            seed=self._seed,
            max_steps=policy.max_steps,
            mcp_url=self._door.mcp_url,
            model=policy.upstream.name if policy.upstream else "",
            base_url=self._door.base_url,
            api_key=self._door.token,
            specs=copy.deepcopy(callable_tools(view.tools)),
            images=view.images,
        )
        self._answered, self._agent = False, asyncio.create_task(self._run(task))

    async def _run(self, task: AgentTask) -> None:
        async def call(name: str, arguments: Any) -> str:
            return (await self.call_tool(name, arguments)).text

        ending: Move | Exception
        try:
            answer = (await self._policy.run(task, call)).encode(errors="replace").decode()
            ending = Move(reply_action(answer)) if takes_replies(self.view.tools) else GaveUp()
            ending = self._refusal if isinstance(self._refusal, RequestRefused) else ending
        except AgentError as error:
            ending = self._refusal or error
        except Exception as error:
            ending = error
        if self._buying:  # which the agent gave up on, perhaps in an outage. That fault must come first
            await asyncio.wait(self._buying)
        self._inbox.put_nowait(ending)

    async def _next(self) -> _Call | Move | Exception:
        """The agent's clock stands still while its model is being waited for."""
        patience, self._active = self._policy.settings.timeout, time.monotonic()
        while (left := patience if self._buying else self._active + patience - time.monotonic()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    return await self._inbox.get()
        assert self._agent
        self._agent.cancel()
        return AgentError(f"The agent called no tool or model and gave no answer for policy.timeout ({patience:g} s).")

    def _shown(self, view: View, text: str | None = None) -> str:
        text = view.text if text is None else text
        return with_admissible(text, view.admissible) if self._policy.settings.show_admissible else text

    def _report(self, text: str, view: View) -> None:
        call, self._being_played = self._being_played, None
        if call and not call.result.done():
            step = self.episode.steps[-1]
            images = view.images if self._policy.settings.images else []
            call.result.set_result(ToolResult(text, images, step.invalid or step.blocked))

    async def call_tool(self, name: str, arguments: Any) -> ToolResult:
        """Calls that come at once are played in the order of their arrival."""
        if self._over:
            raise EpisodeOver
        self._inbox.put_nowait(call := _Call(_as_move(name, arguments)))
        return await call.result

    async def call_model(
        self, dialect: Dialect, request: Json, headers: Mapping[str, str], hung_up: Callable[[], bool]
    ) -> Answer:
        if self._recording is None:
            self._inbox.put_nowait(InputError("The agent called the proxy, which has no model. Set policy.model."))
            raise EpisodeOver
        self._calls_left -= 1
        if self._calls_left < 0:
            self._inbox.put_nowait(GaveUp())
        if self._over or self._calls_left < 0:
            raise EpisodeOver
        buying = asyncio.create_task(self._recording.answer(dialect, request, headers, len(self.episode.steps)))
        self._buying.add(buying)
        try:
            answer = await buying
            if answer.retried and hung_up():
                raise PassingFault("The provider failed, and the agent stopped waiting before it was back.")
        except (ContextOverflow, RejectedSample, RequestRefused) as error:
            self._refusal = GaveUp() if isinstance(error, RejectedSample) else error  # the model's doing, so a loss
            raise
        except Exception as error:  # an outage or a limit ends the episode, whatever the agent makes of it
            self._inbox.put_nowait(error)
            raise EpisodeOver from error
        finally:
            self._buying.discard(buying)
            self._active = time.monotonic()
        self._refusal, self._said = None, answer.said
        return answer

    def close(self) -> None:
        self._over = True
        self._door.close()
        if self._being_played and len(self.episode.steps) > self._steps_before:
            self._report(self.episode.steps[-1].observation, View(""))
        waiting = [self._being_played, *(self._inbox.get_nowait() for _ in range(self._inbox.qsize()))]
        for call in waiting:
            if isinstance(call, _Call) and not call.result.done():
                call.result.set_exception(EpisodeOver())

    async def finish(self) -> None:
        """Stops the agent, and puts what it spent on the episode. Calls in flight are paid for, so they are kept."""
        try:
            if self._agent and not ((task := asyncio.current_task()) and task.cancelling()):
                await asyncio.wait([self._agent], timeout=_SECONDS_TO_LEAVE)
                await asyncio.gather(*self._buying, return_exceptions=True)
        finally:
            running = [one for one in (self._agent, *self._buying) if one and not one.done()]
            for one in running:
                one.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        if self._recording and self._recording.transcript.conversations:
            self.episode.tokens += self._recording.tokens
            self.episode.cost += self._recording.cost
            self._recording.transcript.store(self._policy.store, self.episode.id)
        elif self.episode.scored and not self._refusal:
            self._policy.store.note_unmetered()


def _as_move(name: str, arguments: Any) -> Move:
    with contextlib.suppress(ValueError):
        given = json_object(arguments.strip() or "{}") if isinstance(arguments, str) else plain(arguments or {})
        return Move(Action.model_validate({"name": name, "kwargs": given}))
    return Move(None, f"The arguments are not a JSON object, so nothing ran: {shorten(str(arguments), 200)}")


def _retold(opening: str, steps: Sequence[Step]) -> str:
    lines = [opening]
    for step in steps:
        if step.action and step.action["name"] == REPLY:
            speaker = "Result" if step.blocked else "User"
            lines += [f"You replied: {step.action['kwargs'].get('text')}", f"{speaker}: {step.observation}"]
        else:
            lines += [f"You called: {step.text}\nResult: {step.observation}"]
    return "\n\n".join(lines)
