"""From a study's `policy` section to the means of running its agent."""

import functools
import inspect
import os
import shutil
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path

from envharness.core.errors import InputError
from envharness.core.registry import GivenObject
from envharness.models.endpoint import PROVIDERS, header_secrets
from envharness.models.settings import ModelSettings
from envharness.policies.own_loop.commands import Command, Inherited
from envharness.policies.own_loop.processes import InProcesses
from envharness.policies.own_loop.task import Runner
from envharness.policies.own_loop.threads import Solve, run_in_thread
from envharness.policies.settings import PolicySettings

_SHORTEST_REAL_KEY = 8  # a placeholder such as "x" is part of many variables


def require_runnable(settings: PolicySettings, solve: Solve | None) -> None:
    """Otherwise every episode would fail alike, and only once the run had begun."""
    if solve is None:
        assert settings.command
        folder, program = Path(settings.folder or ""), settings.command[0]
        if not folder.is_dir():
            raise InputError(f"policy.folder: there is no folder {folder}.")
        if not shutil.which(str(folder.absolute() / program) if "/" in program else program):
            raise InputError(f"policy.command: there is no program '{program}', or it is not executable.")
        return
    if settings.isolate and not _importable(settings):
        raise InputError("policy.isolate needs an agent that another process can import. Name it as file.py:solve.")
    try:
        inspect.signature(solve).bind(None)
    except TypeError:
        raise InputError(f"{settings.part} must take one argument, as in `def solve(task)`.") from None


def _importable(settings: PolicySettings) -> bool:
    module = str(settings.part).rpartition(":")[0]
    return not isinstance(settings.part, GivenObject) and module not in ("", "__main__")


async def runner_of(
    settings: PolicySettings, solve: Solve | None, roles: Iterable[ModelSettings | None], closing: AsyncExitStack
) -> Runner:
    """`roles` are those whose keys a process does not inherit. An agent with no proxy needs its own, and keeps all."""
    if solve and (settings.isolate is False or not _importable(settings)):
        return functools.partial(run_in_thread, solve)
    variables = [name for provider in PROVIDERS.values() for name in provider.key_variables]
    found = [os.environ.get(name, "") for name in (*variables, "ANTHROPIC_AUTH_TOKEN")]
    for role in filter(None, roles):
        found += [os.environ.get(role.api_key_env or "", ""), *header_secrets(role)]
    keys = frozenset(key for key in map(str.strip, found) if settings.proxied and len(key) >= _SHORTEST_REAL_KEY)
    if settings.command:
        return Command(settings.command, settings.folder, Inherited(keys))
    runner = InProcesses(str(settings.part), Inherited(keys))
    if not settings.isolate:
        await runner.start_sharing(closing)
    return runner
