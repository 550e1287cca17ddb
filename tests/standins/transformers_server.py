"""A real Chat Completions server with a real, tiny model: `transformers serve`."""

import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SECONDS_TO_START = 600  # the first start downloads the model


class Served(NamedTuple):
    base_url: str
    model: str
    """As a study names it."""


@contextmanager
def transformers_server() -> Iterator[Served]:
    """Skips the test if there is no `transformers` in $ENVHARNESS_TEST_TRANSFORMERS or beside this Python."""
    executable = Path(os.environ.get("ENVHARNESS_TEST_TRANSFORMERS") or Path(sys.executable).with_name("transformers"))
    if not executable.exists():
        pytest.skip(f"No {executable}: install 'transformers[serving]' and torch, or set ENVHARNESS_TEST_TRANSFORMERS")
    port = _free_port()
    command = [executable, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    variables = {**os.environ, "OMP_NUM_THREADS": "1"}  # more would spin, waiting for cores that other tests hold
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=variables) as process,
    ):
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _is_healthy(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"`transformers serve` did not start:\n{log.read()[-3000:]}")
                time.sleep(0.25)
            yield Served(f"http://127.0.0.1:{port}/v1", f"openai/{MODEL}")
        finally:
            process.kill()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_healthy(port: int) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
