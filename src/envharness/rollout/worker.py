"""One long-lived worker as the engine sees it: the calls that it owes, and the episodes that it hosts."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from envharness.core.episode import StopReason
from envharness.core.errors import Displaced
from envharness.rollout.session import Fault
from envharness.rollout.worker_main import Answer, Shared, share

Result = TypeVar("Result")
_SHARED_KEPT = 64


class Channel(Protocol):
    def send(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None: ...

    async def host_is_up(self) -> bool:
        """Whether the worker's machine outlived it. If not, no episode is to blame."""

    def hang_up(self) -> None:
        """Asks the worker to close its environments."""

    def kill(self, patience: float = 0) -> None:
        """Ends the worker, once it has tidied up or after so many seconds."""


OpenChannel = Callable[[Callable[[Answer], None], Callable[[str], None]], Channel]
"""Takes what to call with each answer, and what to call with the cause if the worker is lost."""


@dataclass(slots=True)
class _Call:
    future: "asyncio.Future[Any] | None"
    executor: "WorkerExecutor | None"


class Worker:
    """Its first call prepares it. `on_start` is then told why that failed, or None."""

    def __init__(self, open_channel: OpenChannel, on_start: Callable[[str | None], None]) -> None:
        self.channel = open_channel(self._answered, lambda cause: self.end(Fault(StopReason.WORKER_LOST, cause)))
        self._on_start = on_start
        self._calls: deque[_Call] = deque()
        self._shared: OrderedDict[str, None] = OrderedDict()
        self._watched: _Call | None = None
        self._first_memory_mb: float | None = None
        self.alive = True
        self.fault: Fault | None = None
        """What ended it."""
        self.episodes = 0
        self.grown_mb = 0.0
        self.running_for = 0.0
        """How long the current call has been seen to run."""
        self.waited_seconds = 0.0
        """Spent in calls that used next to no CPU, since the pool last looked."""

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    @property
    def ready(self) -> bool:
        return self._first_memory_mb is not None

    def tick(self, seconds: float) -> None:
        running = self._calls[0] if self._calls else None
        if running and running is self._watched:
            self.running_for += seconds
        self._watched = running

    def send(self, function: Callable[..., Any], args: tuple[Any, ...], call: _Call | None = None) -> None:
        self.channel.send(function, args)
        self._calls.append(call or _Call(None, None))

    def shared(self, key: str, value: Any) -> Shared:
        if key not in self._shared and self.alive:
            forget = self._shared.popitem(last=False)[0] if len(self._shared) >= _SHARED_KEPT else None
            self.send(share, (key, value, forget))
        self._shared[key] = None
        self._shared.move_to_end(key)
        return Shared(key)

    def _answered(self, answer: Answer) -> None:
        if not self.alive:
            return
        if self._first_memory_mb is None:
            if answer.error:
                self.end(Fault(StopReason.WORKER_LOST, str(answer.error)))
                return
            self._first_memory_mb = answer.memory_mb
            self._on_start(None)
        call, self.running_for = self._calls.popleft(), 0.0
        self.grown_mb = answer.memory_mb - self._first_memory_mb
        if answer.waited:
            self.waited_seconds += answer.seconds
        if call.executor:
            call.executor.env_seconds += answer.seconds
        if call.future and not call.future.done():
            if answer.error:
                call.future.set_exception(answer.error)
            else:
                call.future.set_result(answer.value)

    def displace_waiting(self) -> None:
        """Frees the episodes that are stuck behind the running call, if starting over costs less than the wait."""
        for call in list(self._calls)[1:]:
            cheap = call.executor and call.executor.movable and 10 * call.executor.env_seconds < self.running_for
            if cheap and call.future and not call.future.done():
                call.future.set_exception(Displaced())

    def end(self, fault: Fault | None = None, patience: float = 0) -> None:
        """`fault` goes to the call that was running. The rest are displaced."""
        if not self.alive:
            return
        self.alive, self.fault = False, fault
        if fault and not self.ready:
            self._on_start(fault.cause)
        for position, call in enumerate(self._calls):
            if call.future and not call.future.done():
                call.future.set_exception(fault if fault and position == 0 else Displaced())
        self._calls.clear()
        self.channel.kill(patience)


class WorkerExecutor:
    """One episode's place in a worker."""

    def __init__(self, worker: Worker, movable: bool) -> None:
        self._worker, self.movable = worker, movable
        self.env_seconds = 0.0

    async def call(self, function: Callable[..., Result], *args: Any) -> Result:
        if not self._worker.alive:
            raise Displaced
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._worker.send(function, args, _Call(future, self))
        try:
            return await future
        except Fault as fault:
            if fault is self._worker.fault and not await self._worker.channel.host_is_up():
                raise Displaced from None
            raise

    def post(self, function: Callable[..., Any], *args: Any) -> None:
        if self._worker.alive:
            self._worker.send(function, args)

    def shared(self, key: str, value: Any) -> Any:
        return self._worker.shared(key, value)
