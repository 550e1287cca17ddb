"""Bridges as a user would write them: the seven methods, and little else."""

from envharness import (
    ActionableEnv,
    EnvResetResponse,
    EnvResponse,
    EvaluationResult,
    Observation,
    TaskSummary,
    Tool,
    register_env,
)


class Turn(Tool):
    name = "turn"
    description = "Turn the dial to a number."

    @classmethod
    def invoke(cls, env_state, to: str):
        env_state["at"] = to


class Dial(ActionableEnv):
    tool_registry = (Turn,)

    def reset(self, seed=None, options=None):
        self.state = {"at": "", "target": str(seed or 0), "sign": (options or {}).get("sign", "")}
        return EnvResetResponse(self.observe())

    def step(self, action):
        Turn.invoke(self.state, **action.kwargs)
        return EnvResponse(self.observe(), terminated=self.evaluate().success)

    def observe(self):
        return Observation("Turn the dial to {target}. It is at '{at}'.{sign}".format(**self.state))

    def evaluate(self):
        return EvaluationResult(success=self.state["at"] == self.state["target"])

    def get_env_state(self):
        return dict(self.state)

    def save_state(self):
        return dict(self.state)

    @classmethod
    def from_state(cls, state):
        env = cls()
        env.state = dict(state)
        return env


class Offering(Dial):
    """Enough for the keyless policy and designer."""

    def admissible_actions(self):
        return [self.state["target"], "left", "right"]

    def gold_solution(self):
        return [self.state["target"]]


@register_env("loud_dial")
class Loud(Offering):
    def __init__(self):
        print("LOUD: built")

    def step(self, action):
        print("LOUD: stepped")
        return super().step(action)


class LoudInline(Loud):
    execution = "inline"


class Inline(Dial):
    execution = "inline"


class Listed(Offering):
    """Lists as many tasks as its option says, with or without ids and splits."""

    execution = "inline"

    def list_tasks(self, reset_options=None, limit=None):
        options = reset_options or {}
        return [
            TaskSummary(
                task_idx=number,
                instance_id=f"dial-{number}" if options.get("ids") else "",
                split=("train" if number % 3 else "test") if options.get("splits") else None,
            )
            for number in range(options.get("count", 6))
        ]


class WonAlready(Offering):
    execution = "inline"

    def evaluate(self):
        return EvaluationResult(success=True)
