"""Building something slow on first use, off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Built = TypeVar("Built")

_ONE_AT_A_TIME = threading.Lock()  # two threads that import one package at once can each see it half loaded


class Deferred(Generic[Built]):
    def __init__(self, build: Callable[[], Built]) -> None:
        self._build = build
        self._lock = asyncio.Lock()
        self.built: Built | None = None

    async def get(self) -> Built:
        async with self._lock:
            if self.built is None:
                self.built = await asyncio.to_thread(self._build_alone)
            return self.built

    def _build_alone(self) -> Built:
        with _ONE_AT_A_TIME:
            return self._build()
