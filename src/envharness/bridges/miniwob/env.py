"""The environment."""

from typing import Any, ClassVar

from envharness.bridges._browser.commands import ON_A_PAGE
from envharness.bridges._browser.env import BrowserEnv, do_tool
from envharness.bridges._browser.episode import Episode
from envharness.bridges._browser.remote import RemoteWindow
from envharness.bridges.miniwob import catalog
from envharness.bridges.miniwob.catalog import Options
from envharness.bridges.miniwob.choices import obvious_actions
from envharness.bridges.miniwob.window import MiniWobWindow
from envharness.core.registry import register_env
from envharness.core.tools import Tool
from envharness.core.types import EvaluationResult, TaskSummary

_UNREPEATABLE = {"click-pie", "click-pie-nodelay", "stock-market", "terminal", "visual-addition"}


class _Episode(Episode):
    commands = ON_A_PAGE

    def verdict(self) -> EvaluationResult:
        raw = self.window.call(MiniWobWindow.raw_reward)
        return EvaluationResult(success=raw > 0, score=max(raw, 0.0), metrics={"raw_reward": raw})


@register_env("miniwob")
class MiniWobEnv(BrowserEnv):
    tool_registry: ClassVar[list[type[Tool]]] = [do_tool(ON_A_PAGE)]
    example_options: ClassVar[dict[str, Any]] = {"pages": ["click-button", "click-checkboxes", "enter-text"]}

    def _begin(self, seed: int, options: dict[str, Any]) -> tuple[Episode, dict[str, Any]]:
        settings = Options.parse(options)
        entry = catalog.choose(settings, seed)
        episode = _Episode(settings, entry.id, RemoteWindow(MiniWobWindow, settings, entry))
        return episode, {"task_id": entry.id, "split": entry.split, "task_type": entry.page}

    def admissible_actions(self) -> list[str]:
        return list(obvious_actions(self._episode.goal, self._episode.sight.elements))

    def deterministic(self) -> bool:
        return self._current is None or self._current.task_id.partition("/")[0] not in _UNREPEATABLE

    def list_tasks(self, reset_options: dict[str, Any] | None = None, limit: int | None = None) -> list[TaskSummary]:
        return [
            TaskSummary(
                task_idx=seed,
                instance_id=entry.id,
                split=entry.split,
                task_type=entry.page,
                options={"task_id": entry.id},
            )
            for seed, entry in list(catalog.entries(Options.parse(reset_options)).items())[:limit]
        ]

    def preflight(self, options: dict[str, Any]) -> list[str]:
        settings = Options.parse(options)
        catalog.choose(settings, 0)
        settings.program()
        return Options.ignored(options)
