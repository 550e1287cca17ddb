"""What the engine benchmarks share: the server, the study, and measuring a command from outside."""

import contextlib
import http.client
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

import psutil

HERE = Path(__file__).resolve().parent
ENVHARNESS = [sys.executable, "-m", "envharness"]
IN_FLIGHT = 128


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A folder to work in. Commands keep bytecode there, so that after a warm-up they start as if pip-installed."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", f"{folder}/bytecode")
        os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
        yield Path(folder)


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def seen(self) -> Any:
        """Since the last call: `requests`, the first three `bodies`, and the times `first` and `last`."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/v1/seen")
            return json.load(connection.getresponse())


@contextlib.contextmanager
def serving(delay: float) -> Iterator[Server]:
    command = [sys.executable, str(HERE / "engine_server.py"), str(delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield Server(int(process.stdout.readline()))


def eval_command(folder: Path, server: Server, tasks: int, samples: int, steps: int = 3) -> list[str]:
    """Its last argument is a new run folder."""
    place = Path(tempfile.mkdtemp(dir=folder))
    study = {
        "env": f"{HERE / 'engine_bridge.py'}:Counter",
        "tasks": {"train": 0, "test": tasks},
        "policy": {"model": "openai/adder", "base_url": server.url, "max_steps": steps},
        "rollouts": {"evaluate": samples},
        "limits": {"concurrency": IN_FLIGHT},
    }
    (place / "study.yaml").write_text(json.dumps(study))
    return [*ENVHARNESS, "eval", str(place / "study.yaml"), "--out", str(place / "out")]


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The resident memory of the command and all its descendants, added up."""
    output: str


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: Sequence[str]) -> Measured:
    sizes, done = [0], Event()

    def watch(root: int) -> None:
        while not done.wait(0.5):
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [psutil.Process(root), *psutil.Process(root).children(recursive=True)]
                sizes.append(sum(member.memory_info().rss for member in tree))

    started, cpu, pipe = time.perf_counter(), _children_cpu(), subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as process:
        Thread(target=watch, args=[process.pid], daemon=True).start()
        output, errors = process.communicate()
    done.set()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{errors}")
    return Measured(time.perf_counter() - started, _children_cpu() - cpu, max(sizes) / 2**20, output)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
