"""Workers as actors on a Ray cluster. Model calls and the run folder stay with the engine, and so do the limits."""

import asyncio
import contextlib
import functools
import logging
import os
import pickle
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from envharness.core.errors import InputError
from envharness.rollout.pools import WorkerPool
from envharness.rollout.session import close_all_sessions
from envharness.rollout.settings import Backend, Limits
from envharness.rollout.worker_main import Answer, answer, opened

_PROBE_SECONDS = 120


class _RayWorker:
    def node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    def run(self, call: bytes) -> bytes:
        return pickle.dumps(answer(*pickle.loads(call)))


class RayChannel:
    """An actor runs one caller's calls in order, and the answers are awaited in that order."""

    def __init__(
        self, actor_class: Any, probe: Any, on_answer: Callable[[Answer], None], on_lost: Callable[[str], None]
    ) -> None:
        self._actor, self._probe = actor_class.remote(), probe
        self._node = self._actor.node.remote()
        self._farewell: Any = None
        self._answers: asyncio.Queue[Any] = asyncio.Queue()
        self._reading = asyncio.create_task(self._read(on_answer, on_lost))

    def send(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._answers.put_nowait(self._actor.run.remote(pickle.dumps((function, args))))

    async def _read(self, on_answer: Callable[[Answer], None], on_lost: Callable[[str], None]) -> None:
        from ray.exceptions import RayError

        try:
            while True:
                on_answer(opened(await (await self._answers.get())))
        except RayError as error:
            on_lost(f"The Ray worker was lost: {str(error).strip().splitlines()[-1]}")

    async def host_is_up(self) -> bool:
        """Asks the node itself, because Ray goes on listing a dead one as alive for several seconds."""
        from ray.exceptions import RayError
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                there = NodeAffinitySchedulingStrategy(await self._node, soft=False)
                await self._probe.options(scheduling_strategy=there).remote()
        except (RayError, TimeoutError):
            return False
        return True

    def hang_up(self) -> None:
        self._farewell = self._actor.run.remote(pickle.dumps((close_all_sessions, ())))

    def kill(self, patience: float = 0) -> None:
        import ray

        self._reading.cancel()
        if self._farewell:
            ray.wait([self._farewell], timeout=patience)
        ray.kill(self._actor)


def require_ray() -> None:
    if find_spec("ray") is None:
        raise InputError('`backend: ray` needs the ray extra. In a clone of envharness, run: pip install ".[ray]"')


@contextlib.contextmanager
def on_loopback_only() -> Iterator[None]:
    """A Ray head that is started within this talks to no other machine.

    Its API server is left out: even with usage statistics off, that calls the clouds' metadata addresses.
    """
    from unittest.mock import patch

    with patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
        from ray._private import ray_constants, services

        with (
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            patch.object(services, "start_api_server", return_value=("", None)),
        ):
            yield


def _join(address: str) -> None:
    import ray

    local = address == "local"
    with on_loopback_only() if local else contextlib.nullcontext():
        options: dict[str, Any] = {"include_dashboard": False} if local else {}
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None


@contextlib.contextmanager
def ray_pool(backend: Backend, limits: Limits, modules: list[str], bridge: str) -> Iterator[WorkerPool]:
    import ray

    ours = not ray.is_initialized()
    try:
        if ours:
            _join(backend.address or os.environ.get("RAY_ADDRESS") or "local")
        # Actors reserve no CPU, so that those of a lost node can start again on nodes that are already full.
        actor_class = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(_RayWorker)
        probe = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
        cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        yield WorkerPool(functools.partial(RayChannel, actor_class, probe), cores, limits, modules, bridge)
    finally:
        if ours:
            ray.shutdown()
