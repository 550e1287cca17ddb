"""The engine benchmarks' environment: a user's bridge with default settings, won in three steps."""

from typing import Any, ClassVar, Self

from envharness import Action, ActionableEnv, EnvResetResponse, EnvResponse, EvaluationResult, Observation, Tool


class Add(Tool):
    name = "add"
    description = "Add to the total."

    @classmethod
    def invoke(cls, env_state: dict[str, int], amount: int) -> None:
        env_state["total"] += amount


class Counter(ActionableEnv):
    tool_registry: ClassVar[list[type[Tool]]] = [Add]

    def __init__(self, total: int = 0) -> None:
        self.state = {"total": total}

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        self.state = {"total": 0}
        return EnvResetResponse(observation=self.observe())

    def step(self, action: Action) -> EnvResponse:
        Add.invoke(self.state, **action.kwargs)
        return EnvResponse(observation=self.observe(), terminated=self.state["total"] >= 3)

    def observe(self) -> Observation:
        return Observation(text=f"Make the total 3. It is {self.state['total']}.")

    def evaluate(self) -> EvaluationResult:
        return EvaluationResult(success=self.state["total"] == 3)

    def get_env_state(self) -> dict[str, int]:
        return dict(self.state)

    def save_state(self) -> dict[str, Any]:
        return dict(self.state)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["total"])
