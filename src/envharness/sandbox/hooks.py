"""Running generated hooks in Monty, an interpreter with no access to the host, in a process of its own.

Episodes under the same source share a process, each in a namespace of its own. Only JSON text crosses over.
"""

import atexit
import ctypes
import functools
import itertools
import os
import secrets
import sys
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from pydantic_monty import FunctionSnapshot, Monty, MontyCrashedError, MontyError, MontyRuntimeError, MontySession

from envharness.core.data import shorten
from envharness.core.errors import InputError, RulesError
from envharness.sandbox.source import DIALECT, Program

MAX_SECONDS = 1.0
MAX_SECONDS_A_CALL = 0.005
"""On average, once an episode has used `MAX_SECONDS` in all. Else many slow calls would do what one hang cannot."""
MAX_MEMORY = 128 * 2**20
MAX_ADDED_CHARS = 200_000
LIMITS = (
    f"Hooks may take {MAX_SECONDS:g} s in an episode plus {1000 * MAX_SECONDS_A_CALL:g} ms a call, "
    f"use {MAX_MEMORY // 2**20} MB, and add {MAX_ADDED_CHARS:,} characters to what a call was given."
)
_TOO_SLOW = f"The rules ran past their time limit. {LIMITS}"
_SECONDS_A_CHAR = 1e-6  # reading a large request is not the rules' doing
_EPISODES_PER_PROCESS = 100  # the interpreter never frees compiled code
_SOURCES_KEPT = 16
_PRELUDE = files(__package__).joinpath("prelude.txt").read_text(encoding="utf-8")
_HOST = f"""
import random
from time import process_time
episodes = dict()
def start(key, seed, ended):
    for old in ended:
        episodes.pop(old, None)
    began = process_time()
    random.seed(seed)
    namespace = dict()
    exec(code, namespace)
    episodes[key] = namespace["_start"](seed)
    return process_time() - began
def call(key, request):
    answer = episodes[key](request)
    # Twice, because an observation comes back both as modified and as filtered.
    return answer if len(answer) <= 2 * len(request) + {MAX_ADDED_CHARS} else None
def timed_call(key, request):
    began = process_time()
    return call(key, request), process_time() - began
functions = dict(start=start, call=call, timed_call=timed_call)
"""
# Resuming a paused loop costs half as much as feeding the interpreter a new line for each call.
_LOOP = """
answer = None
while True:
    name, arguments = {next_call}(answer)
    answer = functions[name](*arguments)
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
    atexit.register(_end, pool, os.getpid())
    return pool


def _end(resource: Monty | MontySession, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's interpreters alone
        resource.__exit__(None, None, None)


_handles: weakref.WeakSet["_Process"] = weakref.WeakSet()
_forked = threading.Event()


def _disown_in_child() -> None:
    """The interpreter's client has threads that a fork does not copy. Using or freeing it would hang both sides."""
    if _pool.cache_info().currsize:
        _forked.set()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([_pool(), *_handles]))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_in_child)


def _refuse_after_fork() -> None:
    if _forked.is_set():
        raise InputError(
            "Sandboxed rules cannot run in a process that was forked after they had run in its parent. "
            'Start workers with multiprocessing.get_context("spawn").'
        )


class _Exhausted(RulesError):
    """The process ran out of memory or died, perhaps through another episode's doing."""


class _Process:
    """One interpreter. It ends when the last episode and the cache let go of it."""

    def __init__(self, program: Program) -> None:
        _refuse_after_fork()
        self._session = _pool().checkout(
            limits={
                "max_turn_duration_secs": MAX_SECONDS,
                "max_memory": MAX_MEMORY,
                "max_recursion_depth": 200,
                "max_suspensions": 2**31 - 1,
            },
            os_policy={
                "datetime": datetime(2026, 1, 1, tzinfo=UTC),
                "sleep": "zero",
                "random_start": {"seed": 0},
                "process_time": "elapsed",
            },
        )
        self._session.__enter__()
        self._close = weakref.finalize(self, _end, self._session, os.getpid())
        self._lock = threading.Lock()
        _handles.add(self)
        self._program = program
        self.starts = 0
        self.ended: list[int] = []
        self._next_call = f"next_{secrets.token_hex(16)}"  # which the rules cannot guess, and so cannot call
        self._paused: FunctionSnapshot | None = None
        self._session.feed_run(_HOST, inputs={"code": f"{_PRELUDE}{program.code}"})

    @property
    def alive(self) -> bool:
        return self._close.alive

    def take_ended(self) -> list[int]:
        with self._lock:
            return [self.ended.pop() for _ in range(len(self.ended))]

    def run(self, function: str, *arguments: Any) -> Any:
        _refuse_after_fork()
        with self._lock:
            if not self.alive:
                raise _Exhausted("The sandbox stopped.")
            try:
                return self._answer(function, arguments)
            except MontyError as error:
                cause = error.exception()
                crashed = isinstance(error, MontyCrashedError)
                if not crashed and not isinstance(cause, TimeoutError | MemoryError):
                    raise RulesError(_explain(error, self._program)) from None
                self._close()  # a call that was stopped midway leaves the heap in doubt
                if isinstance(cause, TimeoutError) or getattr(error, "timed_out", False):
                    raise RulesError(_TOO_SLOW) from None
                raise _Exhausted(f"The rules ran out of memory. {LIMITS}") from None

    def _answer(self, function: str, arguments: tuple[Any, ...]) -> Any:
        paused: Any = self._paused or self._session.feed_start(
            _LOOP.format(next_call=self._next_call), print_callback=lambda stream, text: None
        )
        self._paused, deadline = None, time.monotonic() + MAX_SECONDS
        paused = paused.resume({"return_value": (function, arguments)})
        while not (isinstance(paused, FunctionSnapshot) and paused.function_name == self._next_call):
            # The rules asked for a name, a module or a file. Each refusal restarts the interpreter's own clock.
            if time.monotonic() > deadline:
                self._close()
                raise RulesError(_TOO_SLOW)
            paused = paused.resume_auto()
        self._paused = paused
        return paused.args[0]


def _explain(error: MontyError, program: Program) -> str:
    cause = error.exception()
    offset = _PRELUDE.count("\n")
    frames = error.traceback() if isinstance(error, MontyRuntimeError) else []
    ours = [frame.line - offset for frame in frames if frame.filename == "<string>" and frame.line > offset]
    where = f" at line {program.lines[ours[-1] - 1]}" if ours and ours[-1] <= len(program.lines) else ""
    said = shorten(str(cause), 400).rstrip(".").replace("'_State' object", "env_state")
    message = f"The rules raised {type(cause).__name__}{where}: {said}."
    if isinstance(cause, RecursionError):
        return message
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
        self._program = program
        self._process: _Process | None = None
        self._timed = False
        self._join()

    def call(self, request: str) -> str:
        if self._process is None or not self._process.alive:
            self._join()
        try:
            answer = self._run(request)
        except _Exhausted:
            self._move_to(_Process(self._program))  # alone, so that any failure is its own
            answer = self._run(request)
        self.calls.append(request)
        return answer

    def release(self) -> None:
        """Lets go of the interpreter. A later call finds another."""
        if self._process is not None:
            self._leave()
            self._process = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SandboxedEpisode, (self._program, self.seed, self.calls)

    def _join(self) -> None:
        try:
            self._move_to(_shared_process(self._program))
        except _Exhausted:
            self._move_to(_Process(self._program))

    def _run(self, request: str) -> str:
        assert self._process
        if self._timed:
            answer, seconds = self._process.run("timed_call", self._key, request)
            self._seconds_left += MAX_SECONDS_A_CALL + _SECONDS_A_CHAR * len(request) - seconds
            if self._seconds_left < 0:
                raise RulesError(_TOO_SLOW)
        else:  # reading the CPU clock costs a tenth of a quick call, so it waits for the first slow one
            began = time.perf_counter()
            answer = self._process.run("call", self._key, request)
            self._timed = time.perf_counter() - began > MAX_SECONDS_A_CALL
        if not isinstance(answer, str):
            raise RulesError(f"The rules returned too much output. {LIMITS}")
        return answer

    def _move_to(self, process: _Process) -> None:
        self.release()
        self._process, self._key = process, next(_keys)
        self._leave = weakref.finalize(self, process.ended.append, self._key)
        seconds = process.run("start", self._key, self.seed, process.take_ended())
        self._seconds_left, self._timed = MAX_SECONDS - seconds, False
        for request in self.calls:
            self._run(request)
