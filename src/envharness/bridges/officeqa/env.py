"""The environment."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from envharness.bridges._common import described_fields, started
from envharness.bridges.officeqa import catalog
from envharness.bridges.officeqa.bulletins import Bulletins, open_bulletins, require_re2
from envharness.bridges.officeqa.options import Options
from envharness.bridges.officeqa.questions import Question, questions_file
from envharness.bridges.officeqa.scoring import is_correct, token_f1
from envharness.bridges.officeqa.tools import TOOLS, Answer, Desk, OfficeQAState, Read
from envharness.core.data import shorten
from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import register_env
from envharness.core.tools import ActionError, Tool, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation, TaskSummary
from envharness.core.validating import validated

_BRIEFING = """\
Answer a question from the U.S. Treasury Bulletins. There are {count} text files, from {first} to {last}. \
Find the facts with glob, grep and read. Then call answer with the value alone, in the units and the format that \
the question asks for.

Question: {question}"""


class _Saved(BaseModel):
    options: dict[str, Any]
    state: OfficeQAState


@dataclass(frozen=True)
class _Running:
    options: Options
    question: Question
    desk: Desk


def _bulletins(options: Options) -> Bulletins:
    return open_bulletins(options.folder, questions_file(options))


@register_env("officeqa")
class OfficeQAEnv(ActionableEnv):
    tool_registry: ClassVar[list[type[Tool]]] = list(TOOLS.values())
    max_steps = 30
    restores_exactly = True
    example_options: ClassVar[dict[str, Any]] = {"data": "./officeqa", "tolerance": 0.0}

    def __init__(self) -> None:
        self._current: _Running | None = None

    @property
    def _running(self) -> _Running:
        return started(self._current, "officeqa")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        settings = Options.parse(options)
        _, split, question = catalog.choose(settings, seed or 0)
        state = OfficeQAState(uid=question.uid, question=question.text, difficulty=question.difficulty)
        self._current = _Running(settings, question, Desk(_bulletins(settings), state))
        info = {"task_id": question.uid, "split": split, "task_type": question.difficulty or "all"}
        return EnvResetResponse(observation=self.observe(), info=info)

    def step(self, action: Action) -> EnvResponse:
        desk = self._running.desk
        state = desk.state
        state.step_count += 1
        state.last_tool = action.name if action.name in TOOLS else None
        try:
            if state.submitted is not None:
                raise ActionError("The answer has been given, and cannot be changed.")
            action = checked_action(action, self.tool_registry)
            state.last_output, state.last_invalid = TOOLS[action.name].invoke(desk, **action.kwargs), False
        except ActionError as error:
            state.last_output, state.last_invalid = shorten(str(error), 1000), True
        return EnvResponse(
            observation=Observation(text=state.last_output, data={"goal": state.question}),
            reward=float(not state.last_invalid and self.evaluate().success),
            terminated=state.submitted is not None,
            info={"invalid": state.last_invalid},
        )

    def observe(self) -> Observation:
        names, state = self._running.desk.bulletins.names, self._running.desk.state
        text = _BRIEFING.format(count=len(names), first=names[0], last=names[-1], question=state.question)
        if state.last_output:
            text += f"\n\nThe last tool call gave:\n{state.last_output}"
        return Observation(text=text, data={"goal": state.question})

    def evaluate(self) -> EvaluationResult:
        if self._current is None:
            return EvaluationResult(success=False)
        answer, given = self._current.question.answer, self._current.desk.state.submitted or ""
        won = is_correct(answer, given, self._current.options.tolerance)
        metrics = {"exact_match": float(is_correct(answer, given)), "f1": token_f1(answer, given)}
        return EvaluationResult(success=won, score=float(won), metrics=metrics)

    def get_env_state(self) -> OfficeQAState:
        return self._current.desk.state.model_copy(deep=True) if self._current else OfficeQAState()

    def env_state_schema(self) -> str:
        return described_fields(OfficeQAState)

    def gold_solution(self) -> list[Action]:
        question, names = self._running.question, self._running.desk.bulletins.names
        reads = [Action(name=Read.name, kwargs={"path": name}) for name in question.source_files if name in names]
        return [*reads[: self.max_steps - 1], Action(name=Answer.name, kwargs={"text": question.answer})]

    def notify_replay_complete(self) -> None:
        self._running.desk.state.step_count = 0

    def close(self) -> None:
        self._current = None

    def save_state(self) -> dict[str, Any]:
        if self._current is None:
            return {}
        options = self._current.options.model_dump(mode="json", exclude_unset=True)
        options["task_id"] = self._current.question.uid
        return _Saved(options=options, state=self._current.desk.state).model_dump()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        env = cls()
        if not state:
            return env
        saved = validated(_Saved, state, "Bad officeqa state:")
        env.reset(options=saved.options)
        fresh = env._running
        if saved.state.question != fresh.question.text:
            raise InputError(f"The saved state is for another question than this file's '{fresh.question.uid}'.")
        env._current = _Running(fresh.options, fresh.question, Desk(fresh.desk.bulletins, saved.state))
        return env

    def list_tasks(self, reset_options: dict[str, Any] | None = None, limit: int | None = None) -> list[TaskSummary]:
        return [
            TaskSummary(
                task_idx=seed,
                instance_id=question.uid,
                brief=question.text,
                split=split,
                task_type=question.difficulty or "all",
                options={"task_id": question.uid},
            )
            for seed, split, question in catalog.entries(Options.parse(reset_options))[:limit]
        ]

    def preflight(self, options: dict[str, Any]) -> list[str]:
        require_re2()
        settings = Options.parse(options)
        questions = [entry.question for entry in catalog.entries(settings)]
        names = set(_bulletins(settings).names)
        if settings.task_id is not None:
            catalog.choose(settings, 0)
        notes = Options.ignored(options)
        if lacking := [question.uid for question in questions if not names.issuperset(question.source_files)]:
            notes.append(
                f"{len(lacking)} of {len(questions)} questions cite a bulletin that {settings.folder} lacks, "
                f"and may have no answer there: {shorten(', '.join(lacking), 300)}."
            )
        return notes
