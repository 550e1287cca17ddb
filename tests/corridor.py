"""A world and an agent simple enough that every success rate is known in advance."""

import random
from typing import ClassVar

from envharness import (
    ActionableEnv,
    EnvResetResponse,
    EnvResponse,
    EvaluationResult,
    Observation,
    Study,
    TaskSummary,
    Tool,
)

CORRIDOR, WALKER = f"{__file__}:Corridor", f"{__file__}:Walker"
TRAINING_TASKS = 40
ADVICE = "Keep going until the door."


def name_of(seed):
    """Appears in every text of that task and of no other."""
    return f"hall{seed}x"


def study(**sections):
    defaults = {"env": CORRIDOR, "policy": {"model": WALKER}, "limits": {"workers": 1}}
    return Study.model_validate({**defaults, **sections})


class Do(Tool):
    name = "do"
    description = "Give a command: forward, back, wait or quit."

    @classmethod
    def invoke(cls, env_state, text: str):
        env_state["at"] = max(env_state["at"] + {"forward": 1, "back": -1}.get(text, 0), 0)


class Corridor(ActionableEnv):
    """The door is 2, 3, 4 or 5 steps away, by the seed."""

    tool_registry: ClassVar = [Do]
    execution = "inline"
    max_steps = 10

    def reset(self, seed=None, options=None):
        self.state = {"seed": seed or 0, "at": 0, "door": 2 + (seed or 0) % 4}
        return EnvResetResponse(self.observe())

    def step(self, action):
        text = action.kwargs["text"]
        invalid = text not in self.admissible_actions()
        Do.invoke(self.state, text)
        over = self.evaluate().success or text == "quit"
        return EnvResponse(self.observe(), terminated=over, info={"invalid": invalid})

    def observe(self):
        goal = f"Reach the door of {name_of(self.state['seed'])}."
        return Observation(f"{goal} You are at {self.state['at']}.", {"goal": goal})

    def evaluate(self):
        won = self.state["at"] == self.state["door"]
        return EvaluationResult(won, float(won))

    def get_env_state(self):
        return dict(self.state)

    def save_state(self):
        return dict(self.state)

    @classmethod
    def from_state(cls, state):
        env = cls()
        env.state = dict(state)
        return env

    def admissible_actions(self):
        return ["forward", "wait", "quit"] + ["back"] * (self.state["at"] > 0)

    def gold_solution(self):
        return ["forward"] * self.state["door"]

    def list_tasks(self, reset_options=None, limit=None):
        return [
            TaskSummary(
                seed,
                name_of(seed),
                split="train" if seed < TRAINING_TASKS else "test",
                task_type="near" if seed % 4 < 2 else "far",
            )
            for seed in range(2 * TRAINING_TASKS)
        ]


class Walker:
    """Takes 2 or 3 steps and quits: it always reaches a door at 2, one at 3 half the time, and none further."""

    def reset(self, seed, skills):
        self.stamina = 9 if ADVICE in skills else random.Random(seed).choice([2, 3])

    def act(self, observation):
        self.stamina -= 1
        return "forward" if self.stamina >= 0 else "quit"
