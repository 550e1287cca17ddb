"""Playing stored environments for the clients of a server, whatever protocol they speak."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from envharness.core.binding import Environment, construct
from envharness.core.env import layers_in
from envharness.core.episode import StopReason
from envharness.core.errors import Displaced, Incomplete, InputError
from envharness.core.registry import bridges
from envharness.core.tools import ToolSpec
from envharness.core.variables import expanded
from envharness.policies.remote import EpisodeQueue, RemoteEpisode
from envharness.rollout.backends import open_pools
from envharness.rollout.loop import play
from envharness.rollout.plan import Plan
from envharness.rollout.pools import Pool
from envharness.rollout.session import Fault, Session
from envharness.serve.catalog import Catalog
from envharness.store.run_store import RunStore


class Full(Exception):
    """No episode can start now, but one may later."""


@dataclass(frozen=True)
class _ClientPolicy:
    id: str
    remote: RemoteEpisode
    portable = False

    def player(self, episode_id: str, seed: int) -> RemoteEpisode:
        return self.remote


def tools_in(environment: Environment) -> list[ToolSpec]:
    """Those of a chain's later parts too, since few clients ask for the tools twice."""
    with Session(environment.task, environment.layers) as session:
        first = session.start(0).view.tools
        return [*first, *(tool for layer in layers_in(session.env) for part in layer.parts for tool in part.tools())]


def distinct(tools: Iterable[ToolSpec]) -> list[ToolSpec]:
    return list({tool.name: tool for tool in tools}.values())


class Host:
    def __init__(
        self, catalog: Catalog, pools: dict[str, Pool], store: RunStore | None, queue: EpisodeQueue, protocol: str
    ) -> None:
        self.catalog, self._pools, self._store, self._queue, self._protocol = catalog, pools, store, queue, protocol
        self.capacity = catalog.limits.concurrency
        self.tools: list[ToolSpec] = []
        self._playing: dict[RemoteEpisode, asyncio.Task[None]] = {}
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Raises what keeps the server from going on, such as a full disk."""

    def start(self, environment: Environment, seed: int | None) -> RemoteEpisode:
        """Once the episode has settled it has a view, or else it is over because the environment did not start."""
        if len(self._playing) >= self.capacity:
            raise Full(f"The server is at its capacity of {self.capacity} episodes. Try again when one has ended.")
        max_steps = self.catalog.max_steps or bridges.resolve(environment.task.bridge).max_steps
        sample = secrets.randbits(31) if seed is None else seed
        plan = Plan(environment.task, environment.layers, "train", sample, "served", self._protocol, max_steps)
        remote = RemoteEpisode(self._queue)
        remote.episode = plan.blank_episode()
        remote.take()
        self._playing[remote] = task = asyncio.create_task(self._play(plan, remote))
        task.add_done_callback(self._note_end)
        return remote

    async def _play(self, plan: Plan, remote: RemoteEpisode) -> None:
        try:
            with self._pools[plan.task.bridge].executor(movable=False) as executor:
                await play(plan, _ClientPolicy(self._protocol, remote), executor)
        except (Displaced, Incomplete) as error:
            remote.episode.stop_reason = StopReason.WORKER_LOST
            remote.episode.cause = str(error) or "Another episode brought down the worker that held this one."
        except asyncio.CancelledError:
            remote.episode.stop_reason, remote.episode.cause = StopReason.AGENT_ERROR, "The server was stopped."
        finally:
            del self._playing[remote]
            remote.close()
        if self._store:  # under an id of its own, since clients may repeat a seed
            self._store.put_episode(replace(remote.episode, id=remote.id))

    def _note_end(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(error)

    async def try_out(self) -> None:
        """One environment of each kind, so that missing data or a missing extra stops the command, not each client."""
        kinds = {(one.task.bridge, *(layer["type"] for layer in one.layers)): one for one in self.catalog.environments}
        for environment in kinds.values():
            task = environment.task
            with construct(task.bridge) as env:
                self.capacity = min(self.capacity, env.max_concurrent(expanded(task.options)) or self.capacity)
            try:
                with self._pools[task.bridge].executor(movable=False) as executor:
                    self.tools = distinct([*self.tools, *await executor.call(tools_in, environment)])
            except Fault as fault:
                raise InputError(f"The environment for '{task.id}' does not start: {fault.cause}") from None

    async def stop(self) -> None:
        for task in self._playing.values():
            task.cancel()
        await asyncio.gather(*self._playing.values(), return_exceptions=True)


@contextlib.asynccontextmanager
async def open_host(catalog: Catalog, out: Path | None, queue: EpisodeQueue, protocol: str) -> AsyncIterator[Host]:
    async with contextlib.AsyncExitStack() as closing:
        store = closing.enter_context(_recording(out)) if out else None
        pools = {
            bridge: closing.enter_context(open_pools(bridge, catalog.limits, catalog.backend))[0]
            for bridge in {environment.task.bridge for environment in catalog.environments}
        }
        host = Host(catalog, pools, store, queue, protocol)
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
