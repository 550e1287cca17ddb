"""The other training tasks that a designer may chain to one."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from envharness.core.binding import Task
from envharness.core.concurrency import gather
from envharness.core.data import derive_seed, shorten
from envharness.rigger.records import Tally
from envharness.store.episode import Episode
from envharness.store.keyed_lock import KeyedLock

OFFERED = 8


@dataclass(frozen=True)
class Partner:
    task: Task
    goal: str
    tally: Tally
    win_steps: list[int]


class Partners:
    """Each task is observed once, for itself and for those that it may be chained to."""

    def __init__(self, tasks: Sequence[Task], seed: int, play: Callable[[Task], Awaitable[list[Episode]]]) -> None:
        self._tasks, self._seed, self._play = tasks, seed, play
        self._known: dict[str, Partner] = {}
        self._observing = KeyedLock()

    async def observe(self, task: Task) -> list[Episode]:
        async with self._observing.holding(task.id):
            return await self._note(task)

    async def offered_to(self, task: Task) -> list[Partner]:
        """A seeded few, of which only those that the policy has won."""
        drawn = random.Random(derive_seed(self._seed, task.id)).sample(self._tasks, min(len(self._tasks), OFFERED + 1))
        found = await gather(self._partner, [other for other in drawn if other.id != task.id][:OFFERED])
        return [partner for partner in found if partner.win_steps]

    async def _partner(self, task: Task) -> Partner:
        async with self._observing.holding(task.id):
            if task.id not in self._known:
                await self._note(task)
        return self._known[task.id]

    async def _note(self, task: Task) -> list[Episode]:
        played = await self._play(task)
        goal = shorten(played[0].goal or played[0].start, 300)
        self._known[task.id] = Partner(task, goal, Tally.of(played), [len(one.steps) for one in played if one.won])
        return played
