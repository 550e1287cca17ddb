"""One long-lived worker as the engine sees it: the calls that it owes, and the episodes that it hosts."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from envharness.rollout.session import Fault
from envharness.rollout.worker_main import Answer, Shared, share
from envharness.store.episode import StopReason

Result = TypeVar("Result")
_SHARED_KEPT = 64


class Channel(Protocol):
    def send(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None: ...

    def kill(self) -> None: ...


OpenChannel = Callable[[Callable[[Answer], None], Callable[[str, bool], None]], Channel]
"""Takes what to call with each answer, and what to call with the cause of a loss and whether a call is to blame."""


class Displaced(Exception):
    """The episode must start again elsewhere, through no doing of its own."""


@dataclass(slots=True)
class _Call:
    future: "asyncio.Future[Any] | None"
    seat: "Seat | None"


class Worker:
    def __init__(self, open_channel: OpenChannel) -> None:
        self._channel = open_channel(self._answered, self._lost)
        self._calls: deque[_Call] = deque()
        self._shared: OrderedDict[str, None] = OrderedDict()
        self._running_since = time.monotonic()
        self._first_peak_mb: float | None = None
        self.alive = True
        self.seats = 0
        self.grown_mb = 0.0
        self.waited_seconds = 0.0
        """Spent in calls that used next to no CPU, since the pool last looked."""

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    @property
    def ready(self) -> bool:
        return self._first_peak_mb is not None

    @property
    def running_for(self) -> float:
        """How long the current call has taken so far."""
        return time.monotonic() - self._running_since if self._calls else 0.0

    def send(self, function: Callable[..., Any], args: tuple[Any, ...], call: _Call | None = None) -> None:
        if not self._calls:
            self._running_since = time.monotonic()
        self._channel.send(function, args)
        self._calls.append(call or _Call(None, None))

    def shared(self, key: str, value: Any) -> Shared:
        if key not in self._shared and self.alive:
            forget = self._shared.popitem(last=False)[0] if len(self._shared) >= _SHARED_KEPT else None
            self.send(share, (key, value, forget))
        self._shared[key] = None
        self._shared.move_to_end(key)
        return Shared(key)

    def _answered(self, answer: Answer) -> None:
        call = self._calls.popleft()
        self._running_since = time.monotonic()
        self._first_peak_mb = self._first_peak_mb or answer.peak_mb
        self.grown_mb = answer.peak_mb - self._first_peak_mb
        if answer.seconds > 0.01 and answer.cpu_seconds < 0.05 * answer.seconds:
            self.waited_seconds += answer.seconds
        if call.seat:
            call.seat.env_seconds += answer.seconds
        if call.future and not call.future.done():
            if answer.error:
                call.future.set_exception(answer.error)
            else:
                call.future.set_result(answer.value)

    def _lost(self, cause: str, blame: bool) -> None:
        self.end(Fault(StopReason.WORKER_LOST, cause) if blame or not self.ready else None)

    def displace_waiting(self) -> None:
        """Frees the episodes that are stuck behind the running call, if starting over costs less than the wait."""
        for call in list(self._calls)[1:]:
            cheap = call.seat and call.seat.movable and 10 * call.seat.env_seconds < self.running_for
            if cheap and call.future and not call.future.done():
                call.future.set_exception(Displaced())

    def end(self, fault: Fault | None = None) -> None:
        """`fault` goes to the call that was running, or to all if the worker never started. The rest are displaced."""
        if not self.alive:
            return
        self.alive = False
        for position, call in enumerate(self._calls):
            if call.future and not call.future.done():
                call.future.set_exception(fault if fault and (position == 0 or not self.ready) else Displaced())
        self._calls.clear()
        self._channel.kill()


class Seat:
    """One episode's place in a worker."""

    def __init__(self, worker: Worker, movable: bool) -> None:
        self._worker, self.movable = worker, movable
        self.env_seconds = 0.0

    async def call(self, function: Callable[..., Result], *args: Any) -> Result:
        if not self._worker.alive:
            raise Displaced
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._worker.send(function, args, _Call(future, self))
        return await future

    def post(self, function: Callable[..., Any], *args: Any) -> None:
        if self._worker.alive:
            self._worker.send(function, args)

    def shared(self, key: str, value: Any) -> Any:
        return self._worker.shared(key, value)
