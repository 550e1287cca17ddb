"""The time that a sandboxed rule with all three hooks adds to a step of `household`.

python benchmarks/sandbox.py [--episodes N]
"""

import argparse
import os
import platform
import random
import statistics
import time
from typing import Any

from envharness import Action, ActionableEnv, Blocked, EnvResetResponse, EnvResponse, Observation, Rules, make

STEPS = 30
SOURCE = """
class _Rules(Rules):
    def __init__(self):
        self.steps = 0

    def filter_action(self, action, env_state):
        if env_state.holding and action.kwargs["text"].startswith("open"):
            return Blocked("Your hands are full.")
        return action

    def modify_transition(self, action, raw_response, env_state):
        self.steps += 1
        raw_response.reward -= 0.01
        return raw_response

    def filter_observation(self, obs, env_state):
        obs.text += f" Step {self.steps}, at {env_state.location}."
        return obs
"""
# A rule that passes the state on may read any of it, so all of it must cross over.
WHOLE_STATE_SOURCE = SOURCE.replace("env_state.holding", "dict(env_state.items())['holding']")


class InProcess(Rules):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        self.steps = 0
        return super().reset(seed, options)

    def filter_action(self, action: Action, env_state: Any) -> Action | Blocked:
        if env_state.holding and action.kwargs["text"].startswith("open"):
            return Blocked("Your hands are full.")
        return action

    def modify_transition(self, action: Action, raw_response: EnvResponse, env_state: Any) -> EnvResponse:
        self.steps += 1
        raw_response.reward -= 0.01
        return raw_response

    def filter_observation(self, obs: Observation, env_state: Any) -> Observation:
        obs.text += f" Step {self.steps}, at {env_state.location}."
        return obs


def play(env: ActionableEnv, seed: int) -> tuple[float, list[float], list[str]]:
    """The milliseconds of the reset and of each step of a random walk, and what it showed."""
    chance, steps, texts = random.Random(seed), [], []
    began = time.perf_counter()
    env.reset(seed=seed)
    reset = time.perf_counter() - began
    for _ in range(STEPS):
        action = Action("do", {"text": chance.choice(env.admissible_actions() or [])})
        began = time.perf_counter()
        response = env.step(action)
        steps.append(1000 * (time.perf_counter() - began))
        texts.append(response.observation.text)
        if response.done:
            break
    return 1000 * reset, steps, texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100)
    episodes = max(parser.parse_args().episodes, 1)
    stacks = {
        "bare": make("household"),
        "in-process subclass": InProcess(make("household")),
        "sandboxed": Rules.from_source(SOURCE, make("household")),
        "sandboxed, whole state": Rules.from_source(WHOLE_STATE_SOURCE, make("household")),
    }
    resets: dict[str, list[float]] = {name: [] for name in stacks}
    steps: dict[str, list[float]] = {name: [] for name in stacks}
    for seed in range(episodes):  # in turns, so that a change in the machine's load falls on all alike
        shown = []
        for name, env in stacks.items():
            reset, times, texts = play(env, seed)
            resets[name].append(reset)
            steps[name] += times
            shown.append(texts)
        if any(texts != shown[1] for texts in shown[2:]):
            raise SystemExit(f"The sandboxed and in-process rules disagree on task {seed}.")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"{len(steps['bare']):,} steps each, in ms\n")
    print(f"{'':24}{'median step':>12}{'added':>8}{'mean step':>11}{'median reset':>14}")
    for name, times in steps.items():
        median, mean, reset = statistics.median(times), statistics.mean(times), statistics.median(resets[name])
        print(f"{name:24}{median:12.3f}{median - statistics.median(steps['bare']):8.3f}{mean:11.3f}{reset:14.2f}")


if __name__ == "__main__":
    main()
