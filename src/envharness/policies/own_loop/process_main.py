"""The process in which `solve` runs. Each episode is a connection, and a thread."""

import asyncio
import contextlib
import functools
import gc
import pickle
import socket
from collections import deque
from typing import Any

from envharness.core.registry import import_object
from envharness.policies.own_loop.task import AgentTask, EpisodeOver
from envharness.policies.own_loop.threads import Solve, run_in_thread
from envharness.policies.protocol import AgentError

HUNG_UP = (EOFError, OSError)
_HEADER_BYTES = 4


def send(writer: asyncio.StreamWriter, message: object) -> None:
    body = pickle.dumps(message)
    writer.write(len(body).to_bytes(_HEADER_BYTES) + body)


async def receive(reader: asyncio.StreamReader) -> Any:
    """Raises one of `HUNG_UP` if the other end has gone."""
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(_HEADER_BYTES))))


async def _play(solve: Solve, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Is sent the task, and then a result for each call: its text, or None once the episode is over."""
    waiting: deque[asyncio.Future[str | None]] = deque()

    async def call(name: str, arguments: Any) -> str:
        if not writer.is_closing():
            send(writer, (name, arguments))
            waiting.append(result := asyncio.get_running_loop().create_future())
            if (text := await result) is not None:
                return str(text)
        raise EpisodeOver

    async def answer(task: AgentTask) -> None:
        try:
            send(writer, await run_in_thread(solve, task, call))
        except AgentError as error:
            send(writer, error)

    with contextlib.closing(writer), contextlib.suppress(*HUNG_UP):
        agent = asyncio.create_task(answer(await receive(reader)))
        try:
            while True:
                text = await receive(reader)
                waiting.popleft().set_result(text)
        finally:
            agent.cancel()
            await asyncio.wait([agent])
            for result in waiting:
                result.set_result(None)


async def serve(reference: str, listening: int) -> None:
    listener = socket.socket(fileno=listening)
    listener.set_inheritable(False)  # a child that kept it open would hide this process's death
    solve = import_object(reference)
    gc.freeze()  # collections need not walk the imported modules
    server = await asyncio.start_unix_server(functools.partial(_play, solve), sock=listener, backlog=socket.SOMAXCONN)
    await server.serve_forever()
