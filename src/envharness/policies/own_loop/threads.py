"""Running `solve` in a thread of its own, where it can block neither the engine nor another episode."""

import asyncio
import contextlib
import ctypes
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from envharness.core.data import plain, plain_json, shorten
from envharness.core.errors import describe
from envharness.policies.own_loop.task import AgentTask, AsyncCall, EpisodeOver
from envharness.policies.protocol import AgentError

Solve = Callable[[AgentTask], Any]


async def run_in_thread(solve: Solve, task: AgentTask, call: AsyncCall) -> str:
    """The final answer. Raises `AgentError`. Cancelling it stops the agent, as far as a thread can be stopped."""
    loop = asyncio.get_running_loop()

    def play(name: str, arguments: Any) -> str:
        if loop.is_closed():
            raise EpisodeOver
        try:
            arguments = plain(arguments)
        except ValueError:
            arguments = str(arguments)  # the agent is told that this is no JSON object
        return asyncio.run_coroutine_threadsafe(call(str(name), arguments), loop).result()

    thread = _AgentThread(solve, replace(task, play=play))
    thread.start()
    try:
        return await asyncio.wrap_future(thread.answer)
    except asyncio.CancelledError:
        thread.interrupt()
        raise


class _AgentThread(threading.Thread):
    def __init__(self, solve: Solve, task: AgentTask) -> None:
        super().__init__(daemon=True)
        self._solve, self._task = solve, task
        self._waiting: asyncio.Task[Any] | None = None
        self.answer: Future[str] = Future()
        self.answer.set_running_or_notify_cancel()

    def run(self) -> None:
        with contextlib.suppress(SystemExit):  # `interrupt` may come at any moment
            try:
                self.answer.set_result(self._answer())
            except BaseException as error:
                kill_trees(self._children())
                self.answer.set_exception(AgentError(shorten(describe(error), 1800) + self._line_of(error)))

    def _answer(self) -> str:
        """One that is not text, such as a pydantic model, becomes JSON."""
        answer = self._solve(self._task)
        if inspect.isawaitable(answer):
            answer = asyncio.run(self._cancellably(answer))
        return "" if answer is None else answer if isinstance(answer, str) else plain_json(answer)

    async def _cancellably(self, answer: Awaitable[Any]) -> Any:
        self._waiting = asyncio.current_task()
        return await answer

    def _line_of(self, error: BaseException) -> str:
        """The last one in the agent's own file."""
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""

    def interrupt(self) -> None:
        """The exception arrives with the thread's next Python instruction, so a thread that sleeps is left to it."""
        children = self._children()  # which pass to another thread once this one has ended
        if not self.answer.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit))
        if self._waiting:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                self._waiting.get_loop().call_soon_threadsafe(self._waiting.cancel)
        kill_trees(children)

    def _children(self) -> list[int]:
        """Only Linux says which thread started a process."""
        try:
            return list(map(int, Path(f"/proc/self/task/{self.native_id}/children").read_text().split()))
        except OSError:
            return []


def kill_trees(pids: Iterable[int]) -> None:
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(pid)
            for process in [root, *root.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
