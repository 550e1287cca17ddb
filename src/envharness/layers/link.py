"""Link: several tasks in one episode."""

from typing import Any, Self

from envharness.core.checkpoint import build_stack, dump_stack
from envharness.core.env import ActionableEnv, EnvHarness
from envharness.core.errors import InputError
from envharness.core.registry import register_harness
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation


@register_harness("link")
class Link(EnvHarness):
    """Plays its parts in order. Each starts when the one before has passed, and all must pass.

    `reset` gives every part the same seed and options. Use `make(name, **options)` for a part's own options.
    """

    def __init__(self, env_a: ActionableEnv, env_b: ActionableEnv, *more: ActionableEnv) -> None:
        super().__init__(env_a)
        self._later = [EnvHarness(part).inner for part in (env_b, *more)]  # which refuses what is no environment
        self._passed: list[EvaluationResult] = []
        self._seed: int | None = None
        self._options: dict[str, Any] | None = None
        self._started = False

    @property
    def parts(self) -> list[ActionableEnv]:
        return [self.inner, *self._later]

    @property
    def active(self) -> ActionableEnv:
        return self.parts[len(self._passed)]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        self._passed, self._seed, self._options, self._started = [], seed, options, True
        return self.inner.reset(seed=seed, options=options)

    def step(self, action: Action) -> EnvResponse:
        response = self.active.step(action)
        if not response.done or len(self._passed) == len(self._later):
            return response
        verdict = self.active.evaluate()
        if not verdict.success:
            return response
        self._passed.append(verdict)
        start = self.active.reset(seed=self._seed, options=self._options).observation
        handover = f"[task {len(self._passed)} of {len(self.parts)} is done; the next begins]"
        text = f"{response.observation.text}\n\n{handover}\n{start.text}"
        return EnvResponse(
            observation=Observation(text=text, data=start.data),
            reward=response.reward,
            info={"link_part": len(self._passed), "base_reward": response.info.get("base_reward", response.reward)},
        )

    def evaluate(self) -> EvaluationResult:
        reached = [*self._passed, self.active.evaluate()]
        unreached = [None] * (len(self.parts) - len(reached))
        return EvaluationResult(
            success=not unreached and reached[-1].success,
            score=sum(verdict.score for verdict in reached) / len(self.parts),
            metrics={"parts": [verdict.model_dump() for verdict in reached] + unreached},
        )

    def gold_solution(self) -> None:
        """None: a later part has no task until it is reached."""

    def reset_after_load(self) -> bool:
        return self.active.reset_after_load()

    def default_reset_args(self) -> Any:
        return {"seed": self._seed, "options": self._options} if self._started else self.inner.default_reset_args()

    def save_state(self) -> dict[str, Any]:
        return {
            "parts": [
                dump_stack(part, started=number <= len(self._passed)) for number, part in enumerate(self._later, 1)
            ],
            "passed": [verdict.model_dump() for verdict in self._passed],
            "started": self._started,
            "seed": self._seed,
            "options": self._options,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], inner: ActionableEnv | None = None) -> Self:
        if inner is None:
            raise InputError("A Link loads around its first part: call from_state(state, inner).")
        if len(state.get("passed", [])) > len(state["parts"]) or not state["parts"]:
            raise InputError("A Link's state needs a checkpoint in `parts` for each task after its first.")
        link = cls(inner, *map(build_stack, state["parts"]))
        link._started = state.get("started", False)
        link._passed = [EvaluationResult(**verdict) for verdict in state.get("passed", [])]
        link._seed, link._options = state.get("seed"), state.get("options")
        return link

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def settings(self) -> str:
        return ", ".join(map(repr, self._later))
