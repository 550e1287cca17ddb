"""A user's bridge that can misbehave on request. Each step is `walk(way)`, and three of them `on` win.

Options: `mishaps` maps a task's seed to a method below, which runs in its second step. `journal` is a folder in
which the bridge notes what it does, and in which a test can create files for it to wait on.
"""

import math
import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import ClassVar

from envharness import ActionableEnv, EnvResetResponse, EnvResponse, EvaluationResult, Observation, Tool

_leaked = []


class Walk(Tool):
    name = "walk"
    description = "Walk `on` or `back`."

    @classmethod
    def invoke(cls, env_state, way: str):
        env_state["ways"].append(way)


class Corridor(ActionableEnv):
    tool_registry: ClassVar = [Walk]

    def __init__(self):
        self.state, self.options, self.suffix, self.number = {"seed": 0, "ways": []}, {}, "", None

    def reset(self, seed=None, options=None):
        self.state, self.options = {"seed": seed, "ways": []}, options or {}
        self.note("reset")
        return EnvResetResponse(self.observe())

    def step(self, action):
        Walk.invoke(self.state, **action.kwargs)
        mishaps = self.options.get("mishaps", {})
        if len(self.state["ways"]) == 2 and (mishap := mishaps.get(str(self.state["seed"]), mishaps.get("all"))):
            self.note(mishap)
            getattr(self, mishap)()
        return EnvResponse(self.observe(), self.number or 0.0, terminated=len(self.state["ways"]) == 3)

    def observe(self):
        text = f"Corridor {self.state['seed']}, after {len(self.state['ways'])} steps.{self.suffix}"
        return Observation(text, {"goal": f"Reach the end.{self.suffix}", self.suffix: self.number})

    def evaluate(self):
        won = self.state["ways"] == ["on"] * 3
        return EvaluationResult(won, self.number or float(won), {self.suffix: [self.suffix, self.number]})

    def admissible_actions(self):
        return ["on", f"back{self.suffix}"]

    def get_env_state(self):
        return dict(self.state)

    def save_state(self):
        return {"state": self.state, "options": self.options}

    @classmethod
    def from_state(cls, state):
        env = cls()
        env.state, env.options = state["state"], state["options"]
        return env

    def close(self):
        self.note("close")

    def note(self, event):
        if "journal" in self.options:
            with Path(self.options["journal"], "events").open("a") as file:
                file.write(f"{event} {self.state['seed']} {os.getpid()} {threading.get_native_id()}\n")

    def mended(self):
        return Path(self.options["journal"], "mended").exists()

    def crash(self):
        if not self.mended():
            os.kill(os.getpid(), signal.SIGKILL)

    def crash_once(self):
        if not self.mended():
            Path(self.options["journal"], "mended").touch()
            os._exit(7)

    def crash_leaving_a_child(self):
        if os.fork() == 0:
            time.sleep(600)
        os._exit(7)

    def hang(self):
        while not self.mended():
            time.sleep(0.02)

    def hang_with_a_child(self):
        if not self.mended():
            subprocess.Popen(["sleep", "600"])
            self.note("started_child")
            self.hang()

    def leak(self):
        _leaked.append(b"x" * 40 * 2**20)

    def fail(self):
        if not self.mended():
            raise RuntimeError(f"The door jammed. \ud83d\0 {os.environ.get('DOOR_KEY', '')}")

    def garble(self):
        self.suffix, self.number = " \ud83d\0", math.nan

    def overflow(self):
        self.number = math.inf


class InThreads(Corridor):
    execution = "thread"


class Inline(Corridor):
    execution = "inline"


class Restoring(Corridor):
    restores_exactly = True


class Garbler:
    """A user's agent."""

    def act(self, observation):
        return "on" if "after 2" not in observation.text else {"name": "walk", "kwargs": {"way": "\udc00\0"}}
