"""The environment. It imports the modules that need openpyxl only when they are used."""

import contextlib
import importlib
import itertools
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from envharness.bridges._common import described_fields, started
from envharness.bridges.spreadsheetbench import catalog
from envharness.bridges.spreadsheetbench.episode import TOOLS, Episode, RunPython, SpreadsheetState, Submit
from envharness.bridges.spreadsheetbench.gold import gold_program
from envharness.bridges.spreadsheetbench.interpreter import PACKAGES, package_mounts
from envharness.bridges.spreadsheetbench.libreoffice import CannotCalculate, require_libreoffice
from envharness.bridges.spreadsheetbench.options import Options
from envharness.bridges.spreadsheetbench.workspace import INPUT
from envharness.core.data import shorten
from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import register_env
from envharness.core.tools import ActionError, Tool, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation, TaskSummary
from envharness.core.validating import validated
from envharness.sandbox.shell import require_sandbox

_MOST_OUTPUT_CHARACTERS = 12_000


class _Saved(BaseModel):
    """The files are made again by running the programs."""

    options: dict[str, Any]
    programs: list[str]
    state: SpreadsheetState


@register_env("spreadsheetbench")
class SpreadsheetBenchEnv(ActionableEnv):
    tool_registry: ClassVar[list[type[Tool]]] = list(TOOLS.values())
    max_steps = 24
    example_options: ClassVar[dict[str, Any]] = {"data": "./spreadsheetbench_verified_400"}

    def __init__(self) -> None:
        self._current: Episode | None = None
        self._briefing = ""

    @property
    def _episode(self) -> Episode:
        return started(self._current, "spreadsheetbench")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        package_mounts()
        from envharness.bridges.spreadsheetbench.briefing import briefing_for

        self.close()
        settings = Options.parse(options)
        _, split, problem = catalog.choose(settings, seed or 0)
        cases = problem.cases()
        self._briefing, position, sheets = briefing_for(problem, tuple(cases))
        state = SpreadsheetState(
            task_id=problem.id,
            task_type=problem.task_type,
            instruction=problem.instruction,
            answer_position=position,
            sheets=list(sheets),
            files=[INPUT],
        )
        self._current = Episode(problem, cases, settings, state)
        info = {"task_id": problem.id, "split": split, "task_type": problem.task_type}
        return EnvResetResponse(observation=self.observe(), info=info)

    def step(self, action: Action) -> EnvResponse:
        episode, state = self._episode, self._episode.state
        state.step_count += 1
        try:
            if state.submitted:
                raise ActionError("The workbook has been submitted, and cannot be changed.")
            action = checked_action(action, self.tool_registry)
            state.last_output, state.last_invalid = TOOLS[action.name].invoke(episode, **action.kwargs), False
        except ActionError as error:
            state.last_output, state.last_invalid = shorten(str(error), _MOST_OUTPUT_CHARACTERS), True
        return EnvResponse(
            observation=Observation(text=state.last_output, data={"goal": state.instruction}),
            reward=self._reward() if state.submitted and not state.last_invalid else 0.0,
            terminated=state.submitted,
            info={"invalid": state.last_invalid},
        )

    def _reward(self) -> float:
        with contextlib.suppress(CannotCalculate):  # evaluate() reports it, and the step stays in the record
            return float(self.evaluate().success)
        return 0.0

    def observe(self) -> Observation:
        state, text = self._episode.state, self._briefing
        if state.last_output:
            text += f"\n\nThe folder now holds: {', '.join(state.files)}. The last call gave:\n{state.last_output}"
        return Observation(text=text, data={"goal": state.instruction})

    def evaluate(self) -> EvaluationResult:
        if self._current is None:
            return EvaluationResult(success=False)
        grades = self._current.grades()
        passed = [passed for passed, _ in grades]
        soft, hard = sum(passed) / len(passed), all(passed)
        reason = next((reason for _, reason in grades if reason), "")
        metrics = {"soft": soft, "hard": float(hard), "cases": passed, "reason": reason}
        return EvaluationResult(success=hard, score=soft, metrics=metrics)

    def get_env_state(self) -> SpreadsheetState:
        return self._current.state.model_copy(deep=True) if self._current else SpreadsheetState()

    def env_state_schema(self) -> str:
        return described_fields(SpreadsheetState)

    def gold_solution(self) -> list[Action]:
        code = gold_program(self._episode.cases)
        return [Action(name=RunPython.name, kwargs={"code": code}), Action(name=Submit.name)]

    def notify_replay_complete(self) -> None:
        state = self._episode.state
        state.step_count = state.runs = state.failed_runs = 0

    def close(self) -> None:
        if self._current:
            self._current.close()
        self._current = None

    def save_state(self) -> dict[str, Any]:
        if self._current is None:
            return {}
        episode = self._current
        options = {**episode.options.model_dump(mode="json", exclude_defaults=True), "task_id": episode.problem.id}
        return _Saved(options=options, programs=episode.programs, state=episode.state).model_dump()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        env = cls()
        if not state:
            return env
        saved = validated(_Saved, state, "Bad spreadsheetbench state:")
        env.reset(options=saved.options)
        for code in saved.programs:
            with contextlib.suppress(ActionError):
                env._episode.run(code)
        env._episode.state = saved.state
        return env

    def list_tasks(self, reset_options: dict[str, Any] | None = None, limit: int | None = None) -> list[TaskSummary]:
        package_mounts()
        entries = catalog.entries(Options.parse(reset_options))
        usable = (entry for entry in entries if not catalog.why_left_out(entry.problem))
        return [
            TaskSummary(
                task_idx=seed,
                instance_id=problem.id,
                brief=problem.instruction,
                split=split,
                task_type=problem.task_type,
                options={"task_id": problem.id},
            )
            for seed, split, problem in itertools.islice(usable, limit)
        ]

    def left_out(self, options: dict[str, Any]) -> dict[str, str]:
        """The id of each task that `list_tasks` omits, with the reason."""
        package_mounts()
        problems = (entry.problem for entry in catalog.entries(Options.parse(options)))
        return {problem.id: reason for problem in problems if (reason := catalog.why_left_out(problem))}

    def preflight(self, options: dict[str, Any]) -> list[str]:
        settings = Options.parse(options)
        package_mounts()
        require_sandbox()
        require_libreoffice()
        for name in PACKAGES:  # leaves their bytecode, which the read-only sandbox would compile on every call
            importlib.import_module(name)
        if settings.task_id is not None:
            catalog.choose(settings, 0)
        ids_by_reason: dict[str, list[str]] = {}
        for task_id, reason in self.left_out(options).items():
            ids_by_reason.setdefault(reason, []).append(task_id)
        notes = [f"spreadsheetbench leaves out {', '.join(ids)}: {reason}." for reason, ids in ids_by_reason.items()]
        if not self.list_tasks(options, limit=1):
            raise InputError(f"No SpreadsheetBench task is usable. {shorten(' '.join(notes), 500)}")
        return notes + Options.ignored(options)
