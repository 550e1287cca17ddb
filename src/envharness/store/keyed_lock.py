"""Keeping two coroutines from making the same stored thing at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class KeyedLock:
    """Whoever comes second waits, and then finds the first one's work in the store."""

    def __init__(self) -> None:
        self._held: dict[str, asyncio.Event] = {}

    @contextlib.asynccontextmanager
    async def holding(self, key: str) -> AsyncIterator[None]:
        while released := self._held.get(key):
            await released.wait()
        self._held[key] = asyncio.Event()
        try:
            yield
        finally:
            self._held.pop(key).set()
