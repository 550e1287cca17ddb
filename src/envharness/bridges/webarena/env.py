"""The environment."""

from typing import Any, ClassVar

from envharness.bridges._browser.env import BrowserEnv, do_tool
from envharness.bridges._browser.episode import Episode
from envharness.bridges.webarena import catalog
from envharness.bridges.webarena.commands import COMMANDS
from envharness.bridges.webarena.episode import WebArenaEpisode
from envharness.bridges.webarena.options import WRITABLE, Options
from envharness.bridges.webarena.sites import reset_program, sites_down
from envharness.core.errors import InputError
from envharness.core.registry import register_env
from envharness.core.tools import Tool
from envharness.core.types import TaskSummary


@register_env("webarena")
class WebArenaEnv(BrowserEnv):
    tool_registry: ClassVar[list[type[Tool]]] = [do_tool(COMMANDS)]
    asks_model = True
    example_options: ClassVar[dict[str, Any]] = {"sites": {}, "reset_command": None}

    def _begin(self, seed: int, options: dict[str, Any]) -> tuple[Episode, dict[str, Any]]:
        settings = Options.parse(options)
        entry = catalog.choose(settings, seed)
        info = {"task_id": entry.id, "split": entry.split, "task_type": entry.task_type}
        return WebArenaEpisode(settings, entry), info

    def deterministic(self) -> bool:
        return False

    def max_concurrent(self, options: dict[str, Any]) -> int | None:
        instances = Options.parse(options).instances()
        return len(instances) if instances[0].keys() & WRITABLE else None

    def list_tasks(self, reset_options: dict[str, Any] | None = None, limit: int | None = None) -> list[TaskSummary]:
        settings = Options.parse(reset_options)
        shown = settings.instances()[0]
        return [
            TaskSummary(
                task_idx=entry.seed,
                instance_id=entry.id,
                brief=entry.on(shown)["intent"],
                metadata={"sites": entry.sites, "template": entry.config["intent_template_id"]},
                split=entry.split,
                task_type=entry.task_type,
                options={"task_id": entry.id},
            )
            for entry in catalog.playable(settings)[:limit]
        ]

    def preflight(self, options: dict[str, Any]) -> list[str]:
        settings = Options.parse(options)
        instances, playable = settings.instances(), len(catalog.playable(settings))
        settings.program()
        if settings.task_id is not None:
            catalog.choose(settings, 0)
        notes = []
        if unset := catalog.unset_sites(settings):
            total = len(catalog.all_entries(settings.test_share))
            notes.append(f"webarena can play {playable} of its {total} tasks. {catalog.how_to_set(unset)}")
        if down := sites_down(instances):
            raise InputError(" ".join([*down, "Start each, or leave it out.", *notes]))
        if settings.reset_command:
            reset_program(settings.reset_command)
        elif instances[0].keys() & WRITABLE:
            notes.append(
                "webarena has no reset_command. Episodes take turns on each copy of a site, "
                "but what one writes stays there, so starts may differ."
            )
        return notes + Options.ignored(options)
