"""Running `envharness serve` on loopback, and a world that tells when it is opened and closed."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import ClassVar

import pytest
from commandline import COMMAND
from corridor import Corridor, Do

from envharness import Image

EXAMPLES = Path(__file__).parents[1] / "examples"
WATCHED = f"{__file__}:Watched"
TOKEN = "a-token-for-this-test"
PICTURE = b"not really a PNG"


class Watched(Corridor):
    """Holds a file in the folder `open` while it is open. It prints, `crash` raises and `linger` is slow."""

    tool_registry: ClassVar = [Do]
    execution = "process"
    mark = None

    def reset(self, seed=None, options=None):
        print("noise from a bridge")
        self.mark = Path(options["open"], f"{os.getpid()}-{id(self)}")
        self.mark.write_text(os.environ.get("ENVHARNESS_TOKEN", ""))
        return super().reset(seed)

    def step(self, action):
        if action.kwargs["text"] == "crash":
            raise RuntimeError("the floor gave way")
        if action.kwargs["text"] == "linger":
            time.sleep(1)
        return super().step(action)

    def observe(self):
        return super().observe().model_copy(update={"images": [Image(data=PICTURE)]})

    def close(self):
        if self.mark:
            self.mark.unlink(missing_ok=True)


def watched_study(folder, train, **sections):
    (folder / "open").mkdir()
    env = {"name": WATCHED, "options": {"open": str(folder / "open")}}
    path = folder / "study.yaml"
    path.write_text(
        json.dumps({"env": env, "tasks": {"train": train, "test": 1}, "limits": {"workers": 1}, **sections})
    )
    return path


@contextlib.contextmanager
def serving(*args, env=None, code=0, stop=signal.SIGTERM):
    """Yields the URL. Then stops the server, or with `stop=None` waits for it, and asserts a clean end."""
    process = subprocess.Popen(
        [*COMMAND, "serve", *map(str, args), "--port", "0"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
    )
    try:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), process.communicate()[1]
        yield url
        if stop:
            process.send_signal(stop)
        errors = process.communicate(timeout=60)[1]
        assert process.returncode == code and "Traceback" not in errors and TOKEN not in errors, errors
    finally:
        process.kill()
        process.communicate()


def openenv_python():
    python = os.environ.get("ENVHARNESS_TEST_OPENENV_PYTHON")
    return python or pytest.skip("Set ENVHARNESS_TEST_OPENENV_PYTHON to a Python that has the openenv package.")
