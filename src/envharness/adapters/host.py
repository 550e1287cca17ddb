"""Playing stored environments for the clients of a server, whatever protocol they speak."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from envharness.adapters.menu import Menu
from envharness.core.binding import construct
from envharness.core.env import layers_in
from envharness.core.errors import Incomplete, InputError
from envharness.core.registry import bridges
from envharness.core.tools import ToolSpec
from envharness.learn.practice import Practice
from envharness.policies.visitor import Lobby, Visit
from envharness.rollout.backends import open_pools
from envharness.rollout.loop import play
from envharness.rollout.plan import Plan
from envharness.rollout.pools import Pool
from envharness.rollout.session import Fault, Session
from envharness.rollout.worker import Displaced
from envharness.store.episode import StopReason
from envharness.store.run_store import RunStore


class Full(Exception):
    """No episode can start now, but one may later."""


@dataclass(frozen=True)
class _Guest:
    id: str
    visit: Visit
    portable = False

    def player(self, episode_id: str, seed: int) -> Visit:
        return self.visit


def tools_in(practice: Practice) -> list[ToolSpec]:
    """Those of a chain's later parts too, since few clients ask for the tools twice."""
    with Session(practice.task, practice.layers) as session:
        first = session.start(0).view.tools
        return [*first, *(tool for layer in layers_in(session.env) for part in layer.parts for tool in part.tools())]


def distinct(tools: Iterable[ToolSpec]) -> list[ToolSpec]:
    return list({tool.name: tool for tool in tools}.values())


class Host:
    def __init__(self, menu: Menu, pools: dict[str, Pool], store: RunStore | None, lobby: Lobby, protocol: str) -> None:
        self.menu, self._pools, self._store, self._lobby, self._protocol = menu, pools, store, lobby, protocol
        self.capacity = menu.limits.concurrency
        self.tools: list[ToolSpec] = []
        self._playing: dict[Visit, asyncio.Task[None]] = {}
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Raises what keeps the server from going on, such as a full disk."""

    def start(self, practice: Practice, seed: int | None) -> Visit:
        """Once the visit has settled it has a view, or else it is over because the environment did not start."""
        if len(self._playing) >= self.capacity:
            raise Full(f"The server is at its capacity of {self.capacity} episodes. Try again when one has ended.")
        max_steps = self.menu.max_steps or bridges.resolve(practice.task.bridge).max_steps
        sample = secrets.randbits(31) if seed is None else seed
        plan = Plan(practice.task, practice.layers, "train", sample, "served", self._protocol, max_steps)
        visit = Visit(self._lobby)
        visit.episode = plan.blank_episode()
        visit.take()
        self._playing[visit] = task = asyncio.create_task(self._play(plan, visit))
        task.add_done_callback(self._note_end)
        return visit

    async def _play(self, plan: Plan, visit: Visit) -> None:
        try:
            with self._pools[plan.task.bridge].seat(movable=False) as place:
                await play(plan, _Guest(self._protocol, visit), place)
        except (Displaced, Incomplete) as error:
            visit.episode.stop_reason = StopReason.WORKER_LOST
            visit.episode.cause = str(error) or "Another episode brought down the worker that held this one."
        except asyncio.CancelledError:
            visit.episode.stop_reason, visit.episode.cause = StopReason.AGENT_ERROR, "The server was stopped."
        finally:
            del self._playing[visit]
            visit.close()
        if self._store:  # under an id of its own, since clients may repeat a seed
            self._store.put_episode(replace(visit.episode, id=visit.id))

    def _note_end(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(error)

    async def try_out(self) -> None:
        """One environment of each kind, so that missing data or a missing extra stops the command, not each client."""
        kinds = {(one.task.bridge, *(layer["type"] for layer in one.layers)): one for one in self.menu.environments}
        for practice in kinds.values():
            task = practice.task
            with construct(task.bridge) as env:
                self.capacity = min(self.capacity, env.max_concurrent(task.options) or self.capacity)
            try:
                with self._pools[task.bridge].seat(movable=False) as place:
                    self.tools = distinct([*self.tools, *await place.call(tools_in, practice)])
            except Fault as fault:
                raise InputError(f"The environment for '{task.id}' does not start: {fault.cause}") from None

    async def stop(self) -> None:
        for task in self._playing.values():
            task.cancel()
        await asyncio.gather(*self._playing.values(), return_exceptions=True)


@contextlib.asynccontextmanager
async def open_host(menu: Menu, out: Path | None, lobby: Lobby, protocol: str) -> AsyncIterator[Host]:
    async with contextlib.AsyncExitStack() as closing:
        store = closing.enter_context(_recording(out)) if out else None
        pools = {
            bridge: closing.enter_context(open_pools(bridge, menu.limits, menu.backend))[0]
            for bridge in {practice.task.bridge for practice in menu.environments}
        }
        host = Host(menu, pools, store, lobby, protocol)
        closing.push_async_callback(host.stop)
        await host.try_out()
        yield host


@contextlib.contextmanager
def _recording(folder: Path) -> Iterator[RunStore]:
    with RunStore(folder, own=True) as store:
        mark = {"the command": "serve"}  # which also keeps a study out of this folder
        if store.record("fixed", "study") not in (None, mark):
            raise InputError(f"{folder} holds a study's run, whose counts this would spoil. Choose another --out.")
        store.put_record("fixed", "study", mark)
        store.put_record("progress", "", {"command": "serve", "complete": False})
        try:
            yield store
        finally:
            store.put_record("progress", "", {"command": "serve", "complete": True})
