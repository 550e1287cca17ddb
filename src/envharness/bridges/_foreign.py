"""What bridges to other frameworks share. Those give rewards but no verdict, and can be restored only by replay."""

import contextlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from pydantic import BaseModel, Field

from envharness.bridges._common import BridgeOptions, described_fields, started
from envharness.bridges._success import Outcome, SuccessOption
from envharness.core.env import ActionableEnv
from envharness.core.tools import ActionError, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation
from envharness.core.validating import validated


class ForeignOptions(BridgeOptions, frozen=True, coerce_numbers_to_str=True):
    success: SuccessOption
    goal: str = ""
    """The task in a sentence."""


class Playing(Protocol):
    """One episode in the other framework."""

    outcome: Outcome

    def start(self, seed: int) -> None: ...

    def play(self, action: Action) -> None:
        """Raises `ActionError` if nothing happened."""

    def text(self) -> str: ...

    def shown(self) -> Any:
        """The observation as plain data, without the parts where an environment may keep its answer."""

    def briefing(self) -> list[str]:
        """Lines for a policy that has seen nothing so far."""

    def admissible(self) -> Sequence[Action | str] | None: ...

    def close(self) -> None: ...


Game = TypeVar("Game", bound=Playing)
Settings = TypeVar("Settings", bound=ForeignOptions)


class _State(BaseModel):
    observation: Any = Field(description="what the environment last showed, as plain data")
    step_count: int = Field(description="int")
    total_reward: float = Field(description="float")


class _Saved(BaseModel):
    options: dict[str, Any]
    seed: int
    played: list[Action]
    briefed: bool


class ForeignEnv(ActionableEnv, Generic[Game, Settings]):
    options_class: ClassVar[Any]

    def __init__(self) -> None:
        self._running: tuple[Game, Settings] | None = None
        self._seed, self._played, self._briefed = 0, list[Action](), False

    @abstractmethod
    def _open(self, options: Settings) -> Game: ...

    @property
    def _game(self) -> Game:
        return started(self._running, self.options_class.bridge)[0]

    @property
    def _options(self) -> Settings:
        return started(self._running, self.options_class.bridge)[1]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        parsed = self.options_class.parse(options)
        self.close()
        self._running = self._open(parsed), parsed
        self._seed, self._played, self._briefed = int(seed or 0), [], False
        self._game.start(self._seed)
        return EnvResetResponse(observation=self.observe())

    def step(self, action: Action) -> EnvResponse:
        game, refusal, reward = self._game, "", 0.0
        self._briefed = True
        try:
            if game.outcome.done:
                raise ActionError("The episode is over.")
            game.play(action := checked_action(action, self.tool_registry))
            self._played.append(action)
            reward = game.outcome.rewards[-1]
        except ActionError as error:
            refusal = f"{error}\n"
        shown = self.observe()
        shown.text = refusal + shown.text
        ending = {"terminated": game.outcome.terminated, "truncated": game.outcome.truncated}
        return EnvResponse(observation=shown, reward=reward, info={"invalid": bool(refusal)}, **ending)

    def observe(self) -> Observation:
        goal = self._options.goal
        opening = [] if self._briefed else [goal and f"Your task: {goal}", *self._game.briefing()]
        text = "\n".join(filter(None, [*opening, self._game.text()]))
        return Observation(text=text, data={"goal": goal} if goal else {})

    def evaluate(self) -> EvaluationResult:
        return self._options.success.verdict(self._game.outcome)

    def get_env_state(self) -> _State:
        rewards = self._game.outcome.rewards
        return _State(observation=self._game.shown(), step_count=len(rewards), total_reward=sum(rewards))

    def save_state(self) -> dict[str, Any]:
        if self._running is None:
            return {}
        options = self._options.model_dump(mode="json", exclude_defaults=True)
        return _Saved(options=options, seed=self._seed, played=self._played, briefed=self._briefed).model_dump()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        env = cls()
        if state:
            saved = validated(_Saved, state, f"Bad {cls.options_class.bridge} state:")
            with contextlib.ExitStack() as unless_restored:
                unless_restored.enter_context(env).reset(saved.seed, saved.options)
                for action in saved.played:
                    env._game.play(action)
                unless_restored.pop_all()
            env._played, env._briefed = saved.played, saved.briefed
        return env

    def env_state_schema(self) -> str:
        return described_fields(_State)

    def admissible_actions(self) -> Sequence[Action | str] | None:
        return self._game.admissible()

    def preflight(self, options: dict[str, Any]) -> list[str]:
        parsed = self.options_class.parse(options)
        parsed.success.check()
        with contextlib.closing(self._open(parsed)) as game:
            game.start(0)
            game.text()
            game.admissible()
        aimless = [] if parsed.goal else ["Unless the observations state the task, say it in the option `goal`."]
        return [*self.options_class.ignored(options), *aimless]

    def notify_replay_complete(self) -> None:
        self._briefed = False

    def close(self) -> None:
        running, self._running = self._running, None
        if running:
            running[0].close()
