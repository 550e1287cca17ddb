"""`serve`."""

import asyncio
import contextlib
import functools
import os
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from envharness.adapters.gate import Gate, url_of
from envharness.adapters.host import Host, distinct, open_host, tools_in
from envharness.adapters.mcp.desk import Desk
from envharness.adapters.mcp.server import own_standard_streams, require_mcp, serve_http, serve_stdio
from envharness.adapters.mcp.supplies import FromMenu, FromStudy, Supply
from envharness.adapters.menu import Menu, menu_of_bridge, menu_of_file, menu_of_run, menu_of_study
from envharness.adapters.openenv.server import serve_openenv
from envharness.cli.console import prints_aside, tell
from envharness.cli.progress import show_progress
from envharness.cli.running import run_prepared
from envharness.core.errors import Incomplete, InputError
from envharness.evaluation.commands import RunResult, execute
from envharness.evaluation.preflight import Command, Prepared, prepare
from envharness.evaluation.study_file import load_study
from envharness.evaluation.workbench import Workbench
from envharness.learn.practice import Practice
from envharness.policies.settings import PolicySettings
from envharness.policies.visitor import Lobby
from envharness.report.wording import counted
from envharness.rollout.session import Fault

DEFAULT_PORT = 8000
_FAREWELL_SECONDS, _LAST_REPLY_SECONDS = 30, 1
Service = Coroutine[Any, Any, None]


@dataclass(frozen=True)
class Serving:
    """The command's arguments."""

    source: str
    mcp: bool
    host: str | None
    port: int | None
    out: Path | None
    command: str | None
    originals: bool
    max_sessions: int | None
    lobby: Lobby
    yes: bool

    @property
    def names_a_study(self) -> bool:
        return Path(self.source).suffix.lower() in (".yaml", ".yml")


def serve(asked: Serving) -> int:
    if asked.command and not (asked.mcp and asked.out and asked.names_a_study):
        raise InputError(f"Write that as: envharness serve STUDY --mcp --for {asked.command} --out DIR")
    gate = Gate.at(asked.host or "127.0.0.1", DEFAULT_PORT if asked.port is None else asked.port)
    if asked.mcp:
        require_mcp()
    if asked.mcp and asked.host is None and asked.port is None:
        with own_standard_streams() as streams, prints_aside():
            return _serve_mcp(asked, lambda supply: serve_stdio(Desk(supply, shared=False), streams))
    with gate.listen() as listener, os.fdopen(os.dup(1), "w") as results:

        def announced(service: Service) -> Service:
            print(url_of(listener) + ("/mcp" if asked.mcp else ""), file=results, flush=True)
            return service

        if asked.mcp:
            return _serve_mcp(asked, lambda supply: announced(serve_http(Desk(supply, shared=True), gate, listener)))
        return _serve_menu(asked, "openenv", lambda host: announced(serve_openenv(host, gate, listener)))


def _serve_mcp(asked: Serving, offer: Callable[[Supply], Service]) -> int:
    if not (asked.command and asked.out):
        return _serve_menu(asked, "mcp", lambda host: offer(FromMenu(host)))
    with prints_aside():
        study = load_study(asked.source).with_models()
        policy = PolicySettings(model="mcp", max_steps=study.policy.max_steps)
        limits = study.limits.model_copy(update={"concurrency": asked.max_sessions or study.limits.concurrency})
        prepared = prepare(study.model_copy(update={"policy": policy, "limits": limits}), cast(Command, asked.command))
    return run_prepared(prepared, asked.out, asked.yes, functools.partial(_execute_with_agent, asked.lobby, offer))


def _serve_menu(asked: Serving, protocol: str, offer: Callable[[Host], Service]) -> int:
    async def run(menu: Menu) -> None:
        async with open_host(menu, asked.out, asked.lobby, protocol) as host:
            recording = f"Episodes go to {asked.out}." if asked.out else "Without --out, episodes are not recorded."
            tell(f"Serving {counted(len(menu.environments), 'environment')}, {host.capacity} at a time. {recording}")
            await _until_first(host.failure, asyncio.create_task(offer(host)))

    with prints_aside():
        menu = _menu(asked)
        menu.limits = menu.limits.model_copy(update={"concurrency": asked.max_sessions or menu.limits.concurrency})
        asyncio.run(run(menu))
    return 0


def _menu(asked: Serving) -> Menu:
    path = Path(asked.source)
    if asked.names_a_study:
        return menu_of_study(load_study(path))
    if path.suffix.lower() in (".json", ".jsonl"):
        return menu_of_file(path, asked.originals)
    if (path / "run.sqlite").is_file() or ("/" in asked.source and ":" not in asked.source):
        return menu_of_run(path, asked.originals)
    return menu_of_bridge(asked.source)


async def _execute_with_agent(
    lobby: Lobby, offer: Callable[[Supply], Service], prepared: Prepared, out: Path
) -> RunResult:
    ready: asyncio.Future[FromStudy] = asyncio.get_running_loop().create_future()
    results: list[RunResult] = []

    @contextlib.asynccontextmanager
    async def admit_agents(bench: Workbench) -> AsyncIterator[None]:
        bench.roles.lobby = lobby
        first = Practice((prepared.splits.test if prepared.command == "eval" else prepared.splits.train)[0])
        try:
            ready.set_result(FromStudy(lobby, distinct(await bench.engine.compute(tools_in, first))))
        except Fault as fault:
            raise InputError(f"The environment for '{first.task.id}' does not start: {fault.cause}") from None
        async with show_progress(bench):
            yield

    async def work() -> None:
        results.append(await execute(prepared, out, watch=admit_agents))
        lobby.close()
        with contextlib.suppress(TimeoutError):  # so that the agent hears that it is done, and not a refusal
            await asyncio.wait_for(ready.result().dismissed.wait(), _FAREWELL_SECONDS)
            await asyncio.sleep(_LAST_REPLY_SECONDS)

    async def service() -> None:
        await offer(await ready)

    await _until_first(asyncio.create_task(work()), asyncio.create_task(service()))
    if not results:
        raise Incomplete("The agent has episodes left to play.")
    return results[0]


async def _until_first(work: asyncio.Future[None], service: asyncio.Future[None]) -> None:
    """Until either ends, or SIGTERM comes. The service stops first, since its clients' last episodes need the work."""
    terminated = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    running: list[asyncio.Future[Any]] = [asyncio.ensure_future(terminated.wait()), service, work]
    try:
        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for one in running:
            one.cancel()
            await asyncio.wait([one])
    for ended in running:
        if not ended.cancelled():
            ended.result()
