"""A Ray cluster of one node that talks to no other machine and ends with its run."""

import contextlib
import logging
import os
import subprocess
from collections.abc import Iterable, Iterator

import psutil

from envharness.core.errors import InputError


def kill_when_we_die(process_ids: Iterable[int]) -> "subprocess.Popen[bytes]":
    """A watchdog, which acts when its standard input closes. A negative id names a process group."""
    command = ["/bin/sh", "-c", 'read line; kill -s KILL -- "$@"', "watchdog", *map(str, process_ids)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)


@contextlib.contextmanager
def on_loopback_only() -> Iterator[None]:
    """For starting a head node, and without its API server.

    That server calls the clouds' metadata addresses even with the dashboard and usage statistics off, and Ray has
    no setting that leaves it out.
    """
    from unittest.mock import patch

    from ray._private import ray_constants, services

    with (
        patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(services, "start_api_server", return_value=("", None)),
    ):
        yield


@contextlib.contextmanager
def local_cluster() -> Iterator[None]:
    import ray

    with contextlib.ExitStack() as closing:
        closing.callback(ray.shutdown)
        others = psutil.Process().children()
        try:
            with on_loopback_only():
                ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(f"Cannot start a local Ray cluster: {error}") from None
        # After `kill -9` the node's agents would linger for a minute or more.
        raylets = [child for child in psutil.Process().children() if child not in others and child.name() == "raylet"]
        agents = [child for raylet in raylets for child in raylet.children() if _shares_our_group(child.pid)]
        watchdog = closing.enter_context(kill_when_we_die(agent.pid for agent in agents))
        closing.callback(watchdog.kill)
        yield


def _shares_our_group(process_id: int) -> bool:
    """Ray's workers do not. They come and go, so their ids may be another process's by the time that we die."""
    try:
        return os.getpgid(process_id) == os.getpgrp()
    except ProcessLookupError:
        return False
