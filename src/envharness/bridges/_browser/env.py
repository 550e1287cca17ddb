"""The environment that both browser bridges extend."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel

from envharness.bridges._browser.calls import manual
from envharness.bridges._browser.commands import Command
from envharness.bridges._browser.episode import BrowserState, Episode
from envharness.bridges._common import described_fields, started
from envharness.core.data import shorten
from envharness.core.env import ActionableEnv
from envharness.core.errors import SetupError
from envharness.core.tools import ActionError, Tool, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation
from envharness.core.validating import validated


def do_tool(commands: Sequence[Command]) -> type[Tool]:
    class Do(Tool):
        name = "do"
        description = manual(commands)

        @classmethod
        def invoke(cls, env_state: Episode, text: str) -> str:
            env_state.last_action = shorten(text, 1000)
            return env_state.take(text)

    return Do


class _Saved(BaseModel):
    """A page cannot be saved, so loading replays the actions."""

    options: dict[str, Any]
    history: list[tuple[str, str]]
    step_count: int
    last_action: str
    last_error: str


class BrowserEnv(ActionableEnv):
    max_steps = 30

    def __init__(self) -> None:
        self._current: Episode | None = None

    @abstractmethod
    def _begin(self, seed: int, options: dict[str, Any]) -> tuple[Episode, dict[str, Any]]:
        """The episode, and the `info` of its reset."""

    @property
    def _episode(self) -> Episode:
        return started(self._current, "browser")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        self.close()
        self._current, info = self._begin(seed or 0, options or {})
        return EnvResetResponse(observation=self.observe(), info=info)

    def step(self, action: Action) -> EnvResponse:
        episode, target = self._episode, ""
        was_over = episode.sight.done
        episode.step_count += 1
        try:
            target = self.tool_registry[0].invoke(episode, **checked_action(action, self.tool_registry).kwargs)
        except ActionError as error:
            episode.last_error = shorten(str(error), 1000)
        return EnvResponse(
            observation=self.observe(),
            reward=episode.verdict().score if episode.sight.done and not was_over else 0.0,
            terminated=episode.sight.done,
            info={"invalid": bool(episode.last_error), **({"target": target} if target else {})},
        )

    def observe(self) -> Observation:
        return self._episode.observation()

    def evaluate(self) -> EvaluationResult:
        return EvaluationResult(success=False) if self._current is None else self._current.verdict()

    def get_env_state(self) -> BrowserState:
        return BrowserState() if self._current is None else self._current.state()

    def env_state_schema(self) -> str:
        return described_fields(BrowserState)

    def notify_replay_complete(self) -> None:
        self._episode.step_count = 0

    def close(self) -> None:
        if (episode := self._current) is not None:
            self._current = None
            episode.close()

    def save_state(self) -> dict[str, Any]:
        if (episode := self._current) is None:
            return {}
        options = episode.options.model_dump(mode="json", exclude_defaults=True)
        return _Saved(
            options={**options, "task_id": episode.task_id},
            history=episode.history,
            step_count=episode.step_count,
            last_action=episode.last_action,
            last_error=episode.last_error,
        ).model_dump(mode="json")

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        env = cls()
        if not state:
            return env
        saved = validated(_Saved, state, "Bad browser state:")
        try:
            env._restore(saved)
        except BaseException:
            env.close()
            raise
        return env

    def _restore(self, saved: _Saved) -> None:
        self.reset(options=saved.options)
        episode = self._episode
        for text, target in saved.history:
            if self.step(Action(name="do", kwargs={"text": text})).info.get("target", "") != target:
                raise SetupError(f"The page has changed: {shorten(text, 200)} no longer means the {target}.")
        episode.step_count, episode.last_action = saved.step_count, saved.last_action
        episode.last_error = saved.last_error
