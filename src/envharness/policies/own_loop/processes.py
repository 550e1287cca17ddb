"""Running `solve` outside the run's process, where it has a core of its own, no key, and nothing to take down."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import envharness
from envharness.core.errors import Displaced
from envharness.policies.own_loop import process_main
from envharness.policies.own_loop.commands import Inherited, how_it_ended, kill_all, watched
from envharness.policies.own_loop.process_main import HUNG_UP, receive, send
from envharness.policies.own_loop.task import AgentTask, AsyncCall, EpisodeOver
from envharness.policies.protocol import AgentError

_ENTRY = (
    "import asyncio, json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {process_main.__name__} import serve; asyncio.run(serve(sys.argv[2], int(sys.argv[3])))"
)
_SECONDS_TO_STOP = 5.0


class _Died(AgentError):
    pass


class _Process:
    def __init__(self, reference: str, variables: dict[str, str]) -> None:
        self._folder, self._variables = tempfile.TemporaryDirectory(prefix="envharness-"), variables
        self._address = f"{self._folder.name}/agent"
        paths = [*map(os.path.abspath, sys.path), str(Path(envharness.__file__).parents[1])]
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self._address)
            listener.listen(socket.SOMAXCONN)
            words = [sys.executable, "-P", "-c", _ENTRY, json.dumps(paths), reference, str(listener.fileno())]
            self._process = subprocess.Popen(
                watched(words, os.devnull),
                stdin=subprocess.PIPE,
                stdout=sys.__stderr__,  # what the agent prints must not mix with what the command prints
                pass_fds=[listener.fileno()],
                start_new_session=True,
                env=variables,
            )

    async def imported(self) -> None:
        with contextlib.suppress(*HUNG_UP):
            await _hang_up(*await asyncio.open_unix_connection(self._address))

    async def run(self, task: AgentTask, call: AsyncCall) -> str:
        try:
            reader, writer = await asyncio.open_unix_connection(self._address)
            with contextlib.closing(writer):
                send(writer, task)
                try:
                    while isinstance(sent := await receive(reader), tuple):
                        send(writer, await _unless_over(call, *sent))
                except asyncio.CancelledError:
                    await self._stop_episode(reader, writer)
                    raise
        except HUNG_UP:
            raise _Died(f"The agent's process {how_it_ended(self.close(patience=1))}.") from None
        if isinstance(sent, AgentError):
            raise sent
        return str(sent)

    async def _stop_episode(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await asyncio.wait_for(_hang_up(reader, writer), _SECONDS_TO_STOP)
        except HUNG_UP:  # which a timeout is too: an extension may be holding the interpreter
            self.close()

    def close(self, patience: float = 0) -> int:
        """Gives its exit status."""
        assert self._process.stdin
        if not self._process.stdin.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
            kill_all(self._process.pid, self._process.returncode is None, self._variables)
            self._process.stdin.close()
            self._folder.cleanup()
        return self._process.wait()


async def _hang_up(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Returns once the process has hung up too."""
    with contextlib.closing(writer):
        writer.write_eof()
        await reader.read()


async def _unless_over(call: AsyncCall, name: str, arguments: object) -> str | None:
    with contextlib.suppress(EpisodeOver):
        return await call(name, arguments)
    return None


@dataclass
class InProcesses:
    """Episodes share one process once it is started. If that dies, each gets its own, which tells the one to blame."""

    reference: str
    inherited: Inherited
    _shared: _Process | None = None

    async def start_sharing(self, closing: contextlib.AsyncExitStack) -> None:
        self._shared = _Process(self.reference, self.inherited.for_all_episodes())
        closing.callback(self._shared.close)
        await self._shared.imported()  # so that a slow import is not taken for an agent that hangs

    async def __call__(self, task: AgentTask, call: AsyncCall) -> str:
        """The final answer. Raises `AgentError`. Cancelling it stops the agent."""
        if not self._shared:
            with contextlib.closing(_Process(self.reference, self.inherited.for_episode(task))) as own:
                return await own.run(task, call)
        try:
            return await self._shared.run(task, call)
        except _Died:
            self._shared = None
            raise Displaced from None
