"""The environment."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field

from envharness.bridges._common import started
from envharness.bridges.alfworld import catalog
from envharness.bridges.alfworld.episode import STATE_SCHEMA, AlfworldState, Episode
from envharness.bridges.alfworld.games import Game, engine_versions, load_game
from envharness.bridges.alfworld.gold import gold_commands
from envharness.bridges.alfworld.options import Options
from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import register_env
from envharness.core.tools import ActionError, Tool, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation, TaskSummary
from envharness.core.validating import validated


class Do(Tool):
    name = "do"
    description = (
        "Give the game one command, such as 'go to desk 1', 'open drawer 2', 'take mug 1 from desk 1', "
        "'clean mug 1 with sinkbasin 1', 'use desklamp 1', 'look' or 'inventory'."
    )

    @classmethod
    def invoke(cls, env_state: Episode, text: str) -> None:
        env_state.play(text)


class _Saved(BaseModel):
    """The game is deterministic, so its accepted commands are its state."""

    options: dict[str, Any]
    accepted: list[str] = Field(default_factory=list)
    briefed_after: int | None = Field(default=None, ge=0)
    text: str
    step_count: int = 0
    last_command: str | None = None
    last_command_invalid: bool = False


@dataclass(frozen=True)
class _Running:
    task_id: str
    options: Options
    game: Game
    episode: Episode


@register_env("alfworld")
class AlfworldEnv(ActionableEnv):
    tool_registry: ClassVar[list[type[Tool]]] = [Do]
    example_options: ClassVar[dict[str, Any]] = {"data": "~/.cache/alfworld"}

    def __init__(self) -> None:
        self._current: _Running | None = None

    @property
    def _running(self) -> _Running:
        return started(self._current, "alfworld")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        settings = Options.parse(options)
        task_id, path = catalog.choose(settings, seed)
        game = load_game(path)
        self._current = _Running(task_id, settings, game, Episode(game.world))
        info = {"task_id": task_id, "split": catalog.split_of(task_id), "task_type": catalog.type_of(task_id)}
        return EnvResetResponse(observation=self.observe(), info=info)

    def step(self, action: Action) -> EnvResponse:
        episode = self._running.episode
        text = action.kwargs.get("text")
        if action.name != Do.name or not isinstance(text, str):
            try:
                text = checked_action(action, self.tool_registry).kwargs["text"]
            except ActionError as error:
                episode.play("")
                episode.text = str(error)
                return self._response(episode)
        Do.invoke(episode, text)
        return self._response(episode)

    def _response(self, episode: Episode) -> EnvResponse:
        won = episode.won
        info = {"invalid": episode.last_command_invalid, "won": won}
        return EnvResponse(observation=self.observe(), reward=float(won), terminated=won, info=info)

    def observe(self) -> Observation:
        episode = self._running.episode
        data = {"goal": episode.goal, "admissible_commands": list(episode.commands)}
        return Observation(text=episode.text, data=data)

    def evaluate(self) -> EvaluationResult:
        won = self._current is not None and self._current.episode.won
        return EvaluationResult(success=won, score=float(won))

    def get_env_state(self) -> AlfworldState:
        if self._current is None:
            return AlfworldState()
        return self._current.episode.view(catalog.type_of(self._current.task_id))

    def env_state_schema(self) -> str:
        return STATE_SCHEMA

    def admissible_actions(self) -> list[str]:
        return list(self._running.episode.commands)

    def gold_solution(self) -> list[str] | None:
        return gold_commands(self._running.game, self._running.options.planner_seconds)

    def notify_replay_complete(self) -> None:
        self._running.episode.brief()

    def close(self) -> None:
        self._current = None

    def save_state(self) -> dict[str, Any]:
        if self._current is None:
            return {}
        episode = self._current.episode
        options = self._current.options.model_dump(mode="json", exclude_defaults=True)
        return _Saved(
            options={**options, "task_id": self._current.task_id},
            accepted=episode.accepted,
            briefed_after=episode.briefed_after,
            text=episode.text,
            step_count=episode.step_count,
            last_command=episode.last_command,
            last_command_invalid=episode.last_command_invalid,
        ).model_dump()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        env = cls()
        if not state:
            return env
        saved = validated(_Saved, state, "Bad alfworld state:")
        env.reset(options=saved.options)
        episode = env._running.episode
        for count, command in enumerate(saved.accepted, start=1):
            episode.play(command)
            if episode.last_command_invalid:
                raise InputError(f"The saved state does not fit this copy of the game, which refuses '{command}'.")
            if count == saved.briefed_after:
                episode.brief()
        episode.briefed_after, episode.text, episode.step_count = saved.briefed_after, saved.text, saved.step_count
        episode.last_command, episode.last_command_invalid = saved.last_command, saved.last_command_invalid
        return env

    def list_tasks(self, reset_options: dict[str, Any] | None = None, limit: int | None = None) -> list[TaskSummary]:
        options = Options.parse(reset_options)
        root = catalog.data_root(options)
        games = [
            (first_seed + position, entry)
            for split, first_seed in catalog.FIRST_SEED.items()
            if options.split in (None, split)
            for position, entry in enumerate(catalog.entries(root, split, options.task_types))
        ]
        if not games:
            raise catalog.no_games(root, options, options.split)
        return [
            TaskSummary(
                task_idx=seed,
                instance_id=entry.id,
                brief=entry.goal,
                split=catalog.split_of(entry.id),
                task_type=catalog.type_of(entry.id),
                options={"task_id": entry.id},
            )
            for seed, entry in games[:limit]
        ]

    def preflight(self, options: dict[str, Any]) -> list[str]:
        engine_versions()
        self.list_tasks(options, limit=1)
        settings = Options.parse(options)
        if settings.task_id is not None:
            catalog.choose(settings, None)
        notes = Options.ignored(options)
        root = catalog.data_root(settings)
        train = catalog.split_folder(root, "train")
        if train and train.name != "train":
            notes.append(f"{root} has no train folder, so {train.name} serves as the training split.")
        for split in catalog.FIRST_SEED:
            if not catalog.entries(root, split, settings.task_types):
                notes.append(f"{root} has no games in the split '{split}'.")
        return notes
