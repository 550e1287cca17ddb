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
from envharness.rollout.worker_main import Answer, opened

_ENTRY = (
    "import sys; sys.path.append(sys.argv[1]); from envharness.rollout.worker_main import serve; "
    "serve(*map(int, sys.argv[2:]))"
)
_HEADER_BYTES = 4  # the length of a frame, as multiprocessing's Connection writes it


class ProcessChannel:
    """Answers come back in the order of the calls.

    Each direction has its own socket. A failed write must not discard the answers that a dead worker left, or the
    wrong episode would be blamed for its death.
    """

    def __init__(self, on_answer: Callable[[Answer], None], on_lost: Callable[[str], None]) -> None:
        self._on_answer, self._on_lost = on_answer, on_lost
        self._calls, their_calls = socket.socketpair()
        self._answers, their_answers = socket.socketpair()
        with their_calls, their_answers:
            theirs = their_calls.fileno(), their_answers.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _ENTRY, str(Path(envharness.__file__).parents[1]), *map(str, theirs)],
                stdin=subprocess.PIPE,
                stdout=sys.__stderr__,  # what a bridge prints must not mix with what the command prints
                pass_fds=theirs,
                start_new_session=True,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
        self._calls.setblocking(False)
        self._unsent, self._unread = bytearray(), bytearray()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._answers, self._read)
        self._open = True

    def send(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        body = pickle.dumps((function, args))
        if not self._unsent:
            self._loop.call_soon(self._write)  # once for all the calls of this turn of the loop
        self._unsent += len(body).to_bytes(_HEADER_BYTES, "big")
        self._unsent += body

    def _write(self, *, waited: bool = False) -> None:
        if not self._open:
            return
        try:
            del self._unsent[: self._calls.send(self._unsent)]
        except BlockingIOError:
            pass
        except ConnectionError:  # reading will find that out too
            self._unsent.clear()
        if self._unsent and not waited:
            self._loop.add_writer(self._calls, lambda: self._write(waited=True))
        elif waited and not self._unsent:
            self._loop.remove_writer(self._calls)

    def _read(self) -> None:
        if not (chunk := self._answers.recv(2**17)):
            self._on_lost(f"The worker process died{self._manner_of_death()}.")
        self._unread += chunk
        while len(self._unread) >= (end := _HEADER_BYTES + int.from_bytes(self._unread[:_HEADER_BYTES], "big")):
            frame = self._unread[_HEADER_BYTES:end]
            del self._unread[:end]
            self._on_answer(opened(frame))

    def _manner_of_death(self) -> str:
        try:
            code = self._process.wait(0.1)
        except subprocess.TimeoutExpired:
            return ""
        return f" ({signal.strsignal(-code)})" if code < 0 else f" (exit code {code})"

    async def host_is_up(self) -> bool:
        return True

    def hang_up(self) -> None:
        if self._open:
            self._open = False
            self._loop.remove_reader(self._answers)
            self._loop.remove_writer(self._calls)
            self._answers.close()
            self._calls.close()

    def kill(self, patience: float = 0) -> None:
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()
