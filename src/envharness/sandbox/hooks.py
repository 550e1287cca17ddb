"""Running generated hooks in Monty, an interpreter with no access to the host, in a process of its own.

Episodes under the same source share a process, each in a namespace of its own. Only JSON text crosses over.
"""

import atexit
import functools
import itertools
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from pydantic_monty import Monty, MontyCrashedError, MontyError, MontyRuntimeError

from envharness.core.data import shorten
from envharness.core.errors import RulesError
from envharness.sandbox.source import DIALECT, Program

MAX_SECONDS = 1.0
MAX_MEMORY = 128 * 2**20
MAX_ADDED_CHARS = 200_000
LIMITS = (
    f"A hook call may take {MAX_SECONDS:g} s and {MAX_MEMORY // 2**20} MB, "
    f"and may add {MAX_ADDED_CHARS:,} characters to what it was given."
)
_EPISODES_PER_PROCESS = 100  # the interpreter never frees compiled code
_SOURCES_KEPT = 16
_PRELUDE = files(__package__).joinpath("prelude.txt").read_text(encoding="utf-8")
_HOST = """
episodes = {}
def start(key, seed, ended):
    for old in ended:
        episodes.pop(old, None)
    import random
    random.seed(seed)
    namespace = {}
    exec(code, namespace)
    episodes[key] = namespace["_start"](seed)
"""


@functools.cache
def _pool() -> Monty:
    pool = Monty(
        min_processes=0,
        max_processes=4096,
        max_checkouts_per_worker=1,
        request_timeout=30,
        # CPU time, so that a busy machine does not make sound rules fail.
        execution_clock="cpu" if sys.platform == "linux" else "wall",
    ).__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool


class _Exhausted(RulesError):
    """The process ran out of memory or died, perhaps through another episode's doing."""


class _Process:
    """One interpreter. It ends when the last episode and the cache let go of it."""

    def __init__(self, program: Program) -> None:
        self._session = _pool().checkout(
            limits={"max_feed_duration_secs": MAX_SECONDS, "max_memory": MAX_MEMORY, "max_recursion_depth": 200},
            os_policy={"datetime": datetime(2026, 1, 1, tzinfo=UTC), "sleep": "zero", "random_start": {"seed": 0}},
        )
        self._session.__enter__()
        self._close = weakref.finalize(self, self._session.__exit__, None, None, None)
        self._lock = threading.Lock()
        self.starts = 0
        self.ended: list[int] = []
        self.run(_HOST, code=f"{_PRELUDE}{program.code}")

    @property
    def alive(self) -> bool:
        return self._close.alive

    def run(self, snippet: str, /, **inputs: Any) -> Any:
        with self._lock:
            if not self.alive:
                raise _Exhausted("The sandbox stopped.")
            try:
                return self._session.feed_run(snippet, inputs=inputs, print_callback=lambda stream, text: None)
            except MontyError as error:
                cause = error.exception()
                crashed = isinstance(error, MontyCrashedError)
                if not crashed and not isinstance(cause, TimeoutError | MemoryError):
                    raise RulesError(_explain(error)) from None
                self._close()  # a call that was stopped midway leaves the heap in doubt
                if isinstance(cause, TimeoutError) or getattr(error, "timed_out", False):
                    raise RulesError(f"The rules ran past their time limit. {LIMITS}") from None
                raise _Exhausted(f"The rules ran out of memory. {LIMITS}") from None


def _explain(error: MontyError) -> str:
    cause = error.exception()
    offset = _PRELUDE.count("\n")
    frames = error.traceback() if isinstance(error, MontyRuntimeError) else []
    ours = [frame.line - offset for frame in frames if frame.filename == "<string>" and frame.line > offset]
    where = f" at line {ours[-1]}" if ours else ""
    message = f"The rules raised {type(cause).__name__}{where}: {shorten(str(cause), 400).rstrip('.')}."
    if "'inner'" in message or "'env'" in message:
        return f"{message} Rules have no handle on the environment, only copies of the action, response and state."
    if isinstance(cause, NotImplementedError | ImportError | NameError | OSError | RuntimeError):
        return f"{message} {DIALECT}"
    return message


_shared: OrderedDict[Program, _Process] = OrderedDict()
_shared_lock = threading.Lock()
_keys = itertools.count()


def _shared_process(program: Program) -> _Process:
    with _shared_lock:
        process = _shared.pop(program, None)
        if process is None or not process.alive or process.starts >= _EPISODES_PER_PROCESS:
            process = _Process(program)
        process.starts += 1
        _shared[program] = process
        if len(_shared) > _SOURCES_KEPT:
            _shared.popitem(last=False)
        return process


class SandboxedEpisode:
    """One episode's instance of generated rules. Its seed and the calls so far rebuild it exactly."""

    def __init__(self, program: Program, seed: int, calls: Sequence[str] = ()) -> None:
        self.seed, self.calls = seed, list(calls)
        self._program, self._key = program, next(_keys)
        try:
            self._move_to(_shared_process(program))
        except _Exhausted:
            self._move_to(_Process(program))

    def call(self, request: str) -> str:
        try:
            answer = self._run(request)
        except _Exhausted:
            self._move_to(_Process(self._program))  # alone, so that any failure is its own
            answer = self._run(request)
        if not isinstance(answer, str) or len(answer) > 2 * (len(request) + MAX_ADDED_CHARS):
            raise RulesError(f"The rules returned too much output. {LIMITS}")
        self.calls.append(request)
        return answer

    def _run(self, request: str) -> Any:
        return self._process.run("episodes[key](request)", key=self._key, request=request)

    def _move_to(self, process: _Process) -> None:
        self._process = process
        ended = [process.ended.pop() for _ in range(len(process.ended))]
        weakref.finalize(self, process.ended.append, self._key)
        process.run("start(key, seed, ended)", key=self._key, seed=self.seed, ended=ended)
        for request in self.calls:
            self._run(request)
