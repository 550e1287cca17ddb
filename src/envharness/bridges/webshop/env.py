"""The environment."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from envharness.bridges._common import described_fields, started
from envharness.bridges.webshop.catalog import Entry, catalog_of
from envharness.bridges.webshop.goals import Goal
from envharness.bridges.webshop.gold import gold_commands
from envharness.bridges.webshop.options import Options
from envharness.bridges.webshop.products import encodable
from envharness.bridges.webshop.queries import offered_queries
from envharness.bridges.webshop.reward import Grade, grade
from envharness.bridges.webshop.shop import open_shop
from envharness.bridges.webshop.visit import Visit, WebShopState
from envharness.core.data import shorten
from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import register_env
from envharness.core.tools import ActionError, Tool, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation, TaskSummary
from envharness.core.validating import validated


class Do(Tool):
    name = "do"
    description = (
        "Give the shop one command: search[KEYWORDS], or click[BUTTON] with a button of the current page, such as a "
        "result's id, an option's value, 'next >', '< prev', 'description', 'back to search' or 'buy now'. "
        "Click each option that the instruction asks for before buying. There is one purchase, and it ends the task."
    )

    @classmethod
    def invoke(cls, env_state: Visit, text: str) -> None:
        env_state.play(text)


class _Saved(BaseModel):
    options: dict[str, Any]
    state: WebShopState


@dataclass(frozen=True)
class _Running:
    options: Options
    entry: Entry
    goal: Goal
    visit: Visit


@register_env("webshop")
class WebShopEnv(ActionableEnv):
    tool_registry: ClassVar[list[type[Tool]]] = [Do]
    max_steps = 15
    example_options: ClassVar[dict[str, Any]] = {"data": "./webshop"}

    def __init__(self) -> None:
        self._current: _Running | None = None

    @property
    def _running(self) -> _Running:
        return started(self._current, "webshop")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        settings = Options.parse(options)
        shop = open_shop(settings)
        catalog = catalog_of(shop, settings)
        entry = catalog.choose(settings.task_id, seed or 0)
        goal = shop.goal(catalog.kind, entry.number)
        self._current = _Running(settings, entry, goal, Visit(shop, WebShopState(instruction=goal.instruction)))
        info = {"task_id": entry.id, "split": entry.split, "task_type": entry.listing.department}
        return EnvResetResponse(observation=self.observe(), info=info)

    def step(self, action: Action) -> EnvResponse:
        visit = self._running.visit
        state, command, refusal = visit.state, "", ""
        try:
            command = encodable(checked_action(action, self.tool_registry).kwargs["text"])
            Do.invoke(visit, command)
        except ActionError as error:
            refusal = f"{shorten(str(error), 1000)}\n"
        state.step_count += 1
        state.last_command, state.last_invalid = shorten(command, 1000), bool(refusal)
        return EnvResponse(
            observation=Observation(text=refusal + visit.text(), data={"goal": state.instruction}),
            reward=0.0 if refusal or state.page != "done" else self._grade().score,
            terminated=state.page == "done",
            info={"invalid": state.last_invalid},
        )

    def observe(self) -> Observation:
        """Adds the selection, which WebShop's pages do not show and a policy cannot know after a Setup."""
        visit = self._running.visit
        selected = ", ".join(f"{name}: {value}" for name, value in visit.state.selected.items())
        text = visit.text() + (f" [SEP] Selected: {selected}" if selected else "")
        return Observation(text=text, data={"goal": visit.state.instruction})

    def evaluate(self) -> EvaluationResult:
        if self._current is None or self._current.visit.state.page != "done":
            return EvaluationResult(success=False)
        parts = self._grade()._asdict()
        score = parts.pop("score")
        return EvaluationResult(success=score == 1, score=score, metrics=parts)

    def _grade(self) -> Grade:
        goal, visit = self._running.goal, self._running.visit
        return grade(goal, visit.shop.product(goal.asin), visit.product, visit.state.selected)

    def get_env_state(self) -> WebShopState:
        return self._current.visit.state.model_copy(deep=True) if self._current else WebShopState()

    def env_state_schema(self) -> str:
        return described_fields(WebShopState)

    def admissible_actions(self) -> list[str]:
        visit = self._running.visit
        if visit.state.page == "search":
            return [f"search[{query}]" for query in offered_queries(visit.state.instruction)]
        return [f"click[{button}]" for button in visit.buttons(by_name=self._running.options.click_names)]

    def gold_solution(self) -> list[str] | None:
        running = self._running
        return gold_commands(running.visit.shop, running.goal, by_name=running.options.click_names)

    def notify_replay_complete(self) -> None:
        self._running.visit.state.step_count = 0

    def close(self) -> None:
        self._current = None

    def save_state(self) -> dict[str, Any]:
        if self._current is None:
            return {}
        options = self._current.options.model_dump(mode="json", exclude_unset=True)
        options["task_id"] = self._current.entry.id
        return _Saved(options=options, state=self._current.visit.state).model_dump()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        env = cls()
        if not state:
            return env
        saved = validated(_Saved, state, "Bad webshop state:")
        env.reset(options=saved.options)
        if saved.state.instruction != env._running.goal.instruction:
            raise InputError(f"The saved state is for another goal than this data's '{env._running.entry.id}'.")
        env._running.visit.state = saved.state
        return env

    def list_tasks(self, reset_options: dict[str, Any] | None = None, limit: int | None = None) -> list[TaskSummary]:
        options = Options.parse(reset_options)
        return [
            TaskSummary(
                task_idx=seed,
                instance_id=entry.id,
                brief=entry.listing.instruction,
                split=entry.split,
                task_type=entry.listing.department,
                options={"task_id": entry.id},
            )
            for seed, entry in catalog_of(open_shop(options), options).seeded(options.held_out)[:limit]
        ]

    def preflight(self, options: dict[str, Any]) -> list[str]:
        settings = Options.parse(options)
        catalog = catalog_of(open_shop(settings), settings)
        if settings.task_id is not None:
            catalog.choose(settings.task_id, 0)
        notes = Options.ignored(options)
        if catalog.kind == "synthetic" and settings.goals is None:
            notes.append("This data has too few human goals for the published splits, so the synthetic ones are used.")
        held_out = catalog.held_out(settings.held_out)
        if lost := sum(not entry.listing.winnable for entry in held_out):
            notes.append(
                f"In {lost} of the {len(held_out)} {settings.held_out} goals, WebShop's reward denies full marks even "
                "to the product asked for. They stay in the split, with no gold solution. Training has no such goal."
            )
        return notes
