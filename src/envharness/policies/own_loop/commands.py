"""Running an agent as a command, and leaving none of its processes behind."""

import asyncio
import contextlib
import json
import os
import signal
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil

from envharness.policies.own_loop.task import AgentTask, AsyncCall
from envharness.policies.own_loop.threads import kill_trees
from envharness.policies.protocol import AgentError
from envharness.sandbox.shell.process import Output

_MOST_VARIABLE_BYTES = 120_000  # the kernel takes 128 KiB
_MOST_ANSWER_BYTES = 2**20
_MARK = "ENVHARNESS_PROCESS"
_NO_KEY = "use-task.api_key"
# Our end of standard input closes however we die, and the command's group goes with it. It reads the prompt instead.
_WATCHED = 'exec 3<&0 <"$0"; (read line <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'


def watched(words: Sequence[str], standard_input: str) -> list[str]:
    return ["/bin/sh", "-c", _WATCHED, standard_input, *words]


def how_it_ended(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


@dataclass(frozen=True)
class Inherited:
    """The variables of an agent's process."""

    keys: frozenset[str] = field(repr=False)
    """Those that the agent must not inherit, under any name."""

    def for_all_episodes(self) -> dict[str, str]:
        """A variable that held a key stays set, since an SDK's client cannot even be built without it."""
        variables = {
            name: _NO_KEY if any(key in value for key in self.keys) else value for name, value in os.environ.items()
        }
        direct = ",".join(filter(None, [variables.get("no_proxy") or variables.get("NO_PROXY"), "127.0.0.1"]))
        return variables | {_MARK: uuid.uuid4().hex, "NO_PROXY": direct, "no_proxy": direct}

    def for_episode(self, task: AgentTask) -> dict[str, str]:
        variables = {name: value for name, value in self.for_all_episodes().items() if value != _NO_KEY}
        variables |= {
            "ENVHARNESS_MCP_URL": task.mcp_url,
            "ENVHARNESS_OPTIONS": json.dumps(task.options),
            "ENVHARNESS_SEED": str(task.seed),
            "ENVHARNESS_MAX_STEPS": str(task.max_steps),
        }
        if len(task.prompt.encode(errors="replace")) <= _MOST_VARIABLE_BYTES:
            variables["ENVHARNESS_PROMPT"] = task.prompt
        if task.model:
            for prefix in ("ENVHARNESS", "OPENAI", "ANTHROPIC"):
                given = {"MODEL": task.model, "BASE_URL": task.base_url, "API_KEY": task.api_key}
                variables |= {f"{prefix}_{name}": value for name, value in given.items()}
        return variables


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    folder: str | None
    inherited: Inherited

    async def __call__(self, task: AgentTask, call: AsyncCall) -> str:
        """What it printed. Its calls come over MCP. Raises `AgentError`. Cancelling it kills the agent."""
        variables = self.inherited.for_episode(task)
        with tempfile.NamedTemporaryFile(prefix="envharness-prompt-") as prompt:
            prompt.write(task.prompt.encode(errors="replace"))
            prompt.flush()
            try:
                transport, process = await asyncio.get_running_loop().subprocess_exec(
                    _Process, *watched(self.words, prompt.name), cwd=self.folder, env=variables, start_new_session=True
                )
            except (OSError, ValueError) as error:
                raise AgentError(f"The command did not start: {error}") from None
            try:
                await process.exited.wait()
            finally:
                kill_all(transport.get_pid(), not process.exited.is_set(), variables)
                with contextlib.closing(transport), contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.drained.wait(), 5)
        if status := transport.get_returncode():
            said = process.outputs[2].text() or process.outputs[1].text()
            raise AgentError(f"The command {how_it_ended(status)}. {said}".strip())
        return process.outputs[1].text().strip()


class _Process(asyncio.SubprocessProtocol):
    """Tells the command's exit from the end of its output, which anything that it started may hold open."""

    def __init__(self) -> None:
        self.outputs = {1: Output(_MOST_ANSWER_BYTES), 2: Output(1600)}
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.outputs[fd].add(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.drained.set()


def kill_all(pid: int, running: bool, variables: dict[str, str]) -> None:
    """Its descendants, its group, and daemons, which have left both but still carry a mark in their `variables`."""
    if running:
        kill_trees([pid])
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    began = psutil.Process().create_time()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.create_time() >= began and process.environ().get(_MARK) == variables[_MARK]:
                kill_trees([process.pid])
