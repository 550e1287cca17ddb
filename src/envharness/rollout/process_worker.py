"""The engine's end of a worker process."""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import envharness
from envharness.rollout.worker_main import Answer

_ENTRY = (
    "import sys; sys.path.append(sys.argv[2]); from envharness.rollout.worker_main import serve; "
    "serve(int(sys.argv[1]))"
)


class ProcessChannel:
    """Answers come back in the order of the calls."""

    def __init__(self, on_answer: Callable[[Answer], None], on_lost: Callable[[str, bool], None]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _ENTRY, str(theirs.fileno()), str(Path(envharness.__file__).parents[1])],
                stdin=subprocess.PIPE,
                stdout=sys.__stderr__,  # what a bridge prints must not mix with what the command prints
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
        self._socket = ours
        self._unsent: list[bytes] = []
        self._writer: asyncio.StreamWriter | None = None
        self._reading = asyncio.create_task(self._read(on_answer, on_lost))

    def send(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        body = pickle.dumps((function, args))
        frame = len(body).to_bytes(4, "big") + body  # as multiprocessing's Connection frames it
        if self._writer is None:
            self._unsent.append(frame)
        elif not self._writer.is_closing():
            self._writer.write(frame)

    async def _read(self, on_answer: Callable[[Answer], None], on_lost: Callable[[str, bool], None]) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=self._socket, limit=2**22)
        self._writer.write(b"".join(self._unsent))
        self._unsent.clear()
        try:
            while True:
                size = int.from_bytes(await reader.readexactly(4), "big")
                on_answer(pickle.loads(await reader.readexactly(size)))
        except (asyncio.IncompleteReadError, ConnectionError):
            on_lost("The worker process died.", True)

    def kill(self) -> None:
        self._reading.cancel()
        (self._writer or self._socket).close()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()
