"""Workers as actors on a Ray cluster. Model calls and the run folder stay with the engine, and so do the limits."""

import asyncio
import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from envharness.core.errors import InputError
from envharness.rollout.pools import WorkerPool
from envharness.rollout.settings import Backend, Limits
from envharness.rollout.worker_main import Answer, answer


class _RayWorker:
    def run(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Answer:
        return answer(function, args)


class RayChannel:
    """An actor runs one caller's calls in order, and the answers are awaited in that order."""

    def __init__(
        self, actor_class: Any, on_answer: Callable[[Answer], None], on_lost: Callable[[str, bool], None]
    ) -> None:
        self._actor = actor_class.remote()
        self._answers: asyncio.Queue[Any] = asyncio.Queue()
        self._reading = asyncio.create_task(self._read(on_answer, on_lost))

    def send(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._answers.put_nowait(self._actor.run.remote(function, args))

    async def _read(self, on_answer: Callable[[Answer], None], on_lost: Callable[[str, bool], None]) -> None:
        from ray.exceptions import RayError

        try:
            while True:
                on_answer(await (await self._answers.get()))
        except RayError as error:
            on_lost(f"The Ray worker was lost: {str(error).strip().splitlines()[-1]}", True)

    def kill(self) -> None:
        import ray

        self._reading.cancel()
        ray.kill(self._actor)


def require_ray() -> None:
    if find_spec("ray") is None:
        raise InputError('`backend: ray` needs the ray extra. In a clone of envharness, run: pip install ".[ray]"')


@contextlib.contextmanager
def ray_pool(backend: Backend, limits: Limits, modules: list[str]) -> Iterator[WorkerPool]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    ours = not ray.is_initialized()
    if ours:
        address = backend.address or os.environ.get("RAY_ADDRESS") or "local"
        local: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False, **local)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        # Actors reserve no CPU, so that those of a lost node can start again on nodes that are already full.
        actor_class = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(_RayWorker)
        cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        yield WorkerPool(functools.partial(RayChannel, actor_class), cores, limits, modules)
    finally:
        if ours:
            ray.shutdown()
