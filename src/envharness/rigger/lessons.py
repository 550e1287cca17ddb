"""What one task's designer may learn from others, chosen so that timing cannot change it."""

import asyncio
from collections.abc import Sequence

from envharness.rigger.designers import Lesson
from envharness.rigger.records import TaskResult

_NEIGHBOURS = 4
_LESSONS = 2


class Lessons:
    """From the round before, and from the earlier attempts of the few tasks of the same type just ahead in the list."""

    def __init__(self, results: Sequence[TaskResult], earlier_round: Sequence[TaskResult]) -> None:
        self._earlier_round = earlier_round
        self._neighbours: dict[str, list[TaskResult]] = {}
        self._finished: set[str] = set()
        self._progress = asyncio.Condition()
        by_type: dict[str, list[TaskResult]] = {}
        for result in results:
            ahead = by_type.setdefault(result.task.type, [])
            self._neighbours[result.task.id] = ahead[-_NEIGHBOURS:]
            ahead.append(result)

    async def report(self, result: TaskResult, *, finished: bool = False) -> None:
        if finished:
            self._finished.add(result.task.id)
        async with self._progress:
            self._progress.notify_all()

    async def for_next_attempt(self, result: TaskResult) -> list[Lesson]:
        made, neighbours = len(result.attempts), self._neighbours[result.task.id]
        async with self._progress:
            await self._progress.wait_for(
                lambda: all(other.task.id in self._finished or len(other.attempts) >= made for other in neighbours)
            )
        similar = [other for other in self._earlier_round if other.task.type == result.task.type]
        sources = [(other, other.attempts[:made]) for other in neighbours] + [(o, o.attempts) for o in similar]
        return [
            Lesson(other.weakness, attempt.candidate)
            for other, attempts in sources
            for attempt in attempts
            if attempt.decision == "accepted" and other.needs == result.needs and other.task.id != result.task.id
        ][:_LESSONS]
