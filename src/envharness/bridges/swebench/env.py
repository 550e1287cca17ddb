"""The environment."""

import base64
import copy
from collections import Counter
from typing import Any, ClassVar, Self

from pydantic import Base64Bytes, BaseModel

from envharness.bridges._common import started
from envharness.bridges.swebench import catalog
from envharness.bridges.swebench.editor import Undos
from envharness.bridges.swebench.episode import Episode
from envharness.bridges.swebench.interpreters import find_interpreter
from envharness.bridges.swebench.options import Options
from envharness.bridges.swebench.repository import MAX_DIFF_MB, patch_command
from envharness.bridges.swebench.runtimes import require_tools
from envharness.bridges.swebench.state import STATE_SCHEMA, SwebenchState
from envharness.bridges.swebench.tools import Bash, StrReplaceEditor, Submit
from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import register_env
from envharness.core.tools import ActionError, Tool, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation, TaskSummary
from envharness.core.validating import validated


class _Saved(BaseModel):
    """The repository's changes are kept; /tmp and files that git ignores are not."""

    options: dict[str, Any]
    diff: Base64Bytes
    text: str
    state: SwebenchState
    undos: Undos


@register_env("swebench")
class SwebenchEnv(ActionableEnv):
    tool_registry: ClassVar[list[type[Tool]]] = [Bash, StrReplaceEditor, Submit]
    max_steps: ClassVar[int] = 250
    example_options: ClassVar[dict[str, Any]] = {"data": "./swebench"}

    def __init__(self) -> None:
        self._current: Episode | None = None

    @property
    def _episode(self) -> Episode:
        return started(self._current, "swebench")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        settings = Options.parse(options)
        entry = catalog.choose(settings, seed)
        self.close()
        self._current = Episode(entry, settings)
        info = {"task_id": entry.instance.instance_id, "split": entry.split, "task_type": entry.instance.repo}
        return EnvResetResponse(observation=self.observe(), info=info)

    def step(self, action: Action) -> EnvResponse:
        episode, invalid = self._episode, False
        state = episode.state
        try:
            if state.submitted:
                raise ActionError("The work has been submitted already.")
            action = checked_action(action, self.tool_registry)
            tool = next(tool for tool in self.tool_registry if tool.name == action.name)
            episode.text = tool.invoke(episode, **action.kwargs)
        except ActionError as error:
            episode.text, invalid = str(error), True
        state.step_count += 1
        state.last_tool, state.last_output = action.name, episode.text
        reward = episode.verdict().score if state.submitted and not invalid else 0.0
        info = {"invalid": invalid}
        return EnvResponse(observation=self.observe(), reward=reward, terminated=state.submitted, info=info)

    def observe(self) -> Observation:
        return Observation(text=self._episode.text, data={"goal": self._episode.state.goal})

    def evaluate(self) -> EvaluationResult:
        return EvaluationResult(success=False) if self._current is None else self._current.verdict()

    def get_env_state(self) -> SwebenchState:
        return SwebenchState() if self._current is None else copy.deepcopy(self._current.state)

    def env_state_schema(self) -> str:
        return STATE_SCHEMA

    def gold_solution(self) -> list[Action]:
        command = patch_command(self._episode.entry.instance.patch)
        return [Action(name=Bash.name, kwargs={"command": command}), Action(name=Submit.name)]

    def notify_replay_complete(self) -> None:
        if not self._episode.state.submitted:
            self._episode.begin(after_setup=True)

    def close(self) -> None:
        if self._current is not None:
            self._current.close()
            self._current = None

    def save_state(self) -> dict[str, Any]:
        if (episode := self._current) is None:
            return {}
        if (diff := episode.diff()) is None:
            raise InputError(f"This episode cannot be saved: its changes are no diff of at most {MAX_DIFF_MB} MB.")
        options = episode.options.model_dump(mode="json", exclude_defaults=True)
        return _Saved(
            options={**options, "task_id": episode.state.instance_id},
            diff=base64.b64encode(diff),
            text=episode.text,
            state=episode.state,
            undos=episode.undos,
        ).model_dump(mode="json")

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        env = cls()
        if not state:
            return env
        saved = validated(_Saved, state, "Bad swebench state:")
        env.reset(options=saved.options)
        episode = env._episode
        episode.restore(saved.diff)
        episode.text, episode.state, episode.undos = saved.text, saved.state, saved.undos
        return env

    def list_tasks(self, reset_options: dict[str, Any] | None = None, limit: int | None = None) -> list[TaskSummary]:
        return [
            TaskSummary(
                task_idx=seed,
                instance_id=entry.instance.instance_id,
                brief=entry.instance.problem_statement.strip().partition("\n")[0].strip(),
                metadata={"difficulty": entry.instance.difficulty},
                split=entry.split,
                task_type=entry.instance.repo,
                options={"task_id": entry.instance.instance_id},
            )
            for seed, entry in enumerate(catalog.entries(Options.parse(reset_options))[:limit])
        ]

    def preflight(self, options: dict[str, Any]) -> list[str]:
        settings = Options.parse(options)
        entries = catalog.entries(settings) if settings.task_id is None else [catalog.choose(settings, None)]
        require_tools(settings)
        notes = Options.ignored(options)
        if settings.runtime == "local":
            return notes + _missing_interpreters(entries, settings)
        if not catalog.has_lite(catalog.data_folder(settings)):
            notes.append(
                f"There is no {catalog.LITE} in the data, so every fifth instance of Verified is for training."
            )
        return notes


def _missing_interpreters(entries: list[catalog.Entry], options: Options) -> list[str]:
    needed = Counter(entry.recipe.minor_version for entry in entries if entry.recipe)
    notes = []
    for version, count in sorted(needed.items()):
        try:
            find_interpreter(version, options.pythons)
        except InputError as error:
            notes.append(f"{count} of the {len(entries)} local instances cannot run. {error}")
    if len(notes) == len(needed):
        raise InputError(" ".join(notes))
    return notes
