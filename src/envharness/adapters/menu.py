"""The stored environments among which a server's clients choose."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envharness.core.data import content_id, shorten
from envharness.core.errors import InputError, suggestion
from envharness.core.files import json_lines
from envharness.evaluation.outside import practice_from
from envharness.evaluation.results import task_results
from envharness.evaluation.settings import EnvSettings, Study
from envharness.evaluation.splits import choose_tasks, listed_tasks
from envharness.learn.practice import Practice
from envharness.rollout.plan import layers_id
from envharness.rollout.settings import Backend, Limits
from envharness.store.run_store import RunStore


def name_of(practice: Practice) -> str:
    return f"{practice.task.id}+{layers_id(practice.layers)[:8]}" if practice.layers else practice.task.id


@dataclass
class Menu:
    """Training tasks only, bare or under layers."""

    environments: list[Practice]
    max_steps: int | None = None
    """Default: each bridge's own."""
    limits: Limits = field(default_factory=Limits)
    backend: Backend = field(default_factory=Backend)

    def __post_init__(self) -> None:
        self.environments = list({content_id(_identity(one)): one for one in self.environments}.values())
        self._turns = itertools.cycle(self.environments)

    @functools.cached_property
    def _by_name(self) -> dict[str, Practice]:
        return {name_of(practice): practice for practice in reversed(self.environments)}

    def listing(self) -> list[dict[str, Any]]:
        """With no layers, witnesses or options: those would give away solutions and paths."""
        return [
            {
                "index": index,
                "environment": name_of(practice),
                "task": practice.task.id,
                "task_type": practice.task.type,
                "rigged": bool(practice.layers),
            }
            for index, practice in enumerate(self.environments)
        ]

    def choose(self, wanted: str | int | None, seed: int | None = None) -> Practice:
        """By name or index; else by the seed; else the next in turn."""
        if isinstance(wanted, str):
            if wanted not in self._by_name:
                hint = suggestion(wanted[:100], itertools.islice(self._by_name, 1000))
                raise InputError(f"There is no environment '{shorten(wanted, 100)}' here. {hint}")
            return self._by_name[wanted]
        if wanted is not None:
            if not 0 <= wanted < len(self.environments):
                raise InputError(f"The index of an environment is from 0 to {len(self.environments) - 1}.")
            return self.environments[wanted]
        return next(self._turns) if seed is None else self.environments[seed % len(self.environments)]


def _identity(practice: Practice) -> Any:
    return practice.task.bridge, practice.task.id, practice.task.seed, practice.task.options, practice.layers


def menu_of_study(study: Study) -> Menu:
    """Its training tasks, as they are."""
    train = choose_tasks(study.env, study.tasks).train
    if not train:
        raise InputError("There are no training tasks, and held-out ones are never served. Set tasks.train.")
    return Menu(list(map(Practice, train)), study.policy.max_steps, study.limits, study.backend)


def menu_of_bridge(name: str) -> Menu:
    """Every training task. Where no split says which those are, the ones that a study would take by default."""
    env = EnvSettings(name=name)
    train = [Practice(task) for task in listed_tasks(env)[0] if task.split == "train"]
    return Menu(train) if train else menu_of_study(Study(env=env))


def menu_of_run(folder: Path, originals: bool) -> Menu:
    results = list(task_results(folder))
    found = [practice_from(checkpoint) for result in results for checkpoint in result.environments()]
    found += [Practice(result.task) for result in results if originals]
    if not found:
        raise InputError(
            f"{folder} has no accepted environments. `envharness rig` makes them; --originals serves the bare tasks."
        )
    with RunStore(folder) as store:  # environments were accepted under this limit, and may be easier under another
        return Menu(found, (store.record("fixed", "study") or {}).get("policy.max_steps"))


def menu_of_file(path: Path, originals: bool) -> Menu:
    found = []
    for line, row in json_lines(path):
        try:
            found.append(practice_from(row))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if not found:
        raise InputError(f"{path} holds no environments. `envharness export DIR environments` writes them.")
    _refuse_held_out(found, path)
    return Menu(found + [Practice(practice.task) for practice in found if originals])


def _refuse_held_out(environments: Iterable[Practice], path: Path) -> None:
    """A run folder holds only training tasks, but a file may pin any."""
    held_out: dict[str, set[str | int]] = {}
    for task in (practice.task for practice in environments):
        options = {name: value for name, value in task.options.items() if name != "task_id"}
        if (key := content_id(task.bridge, options)) not in held_out:
            held_out[key] = _held_out(EnvSettings(name=task.bridge, options=options))
        if {task.id, task.options.get("task_id", task.seed)} & held_out[key]:
            raise InputError(f"{path} pins the task '{task.id}', which is held out and never served. Remove it.")


def _held_out(env: EnvSettings) -> set[str | int]:
    """Ids and seeds."""
    listed, _ = listed_tasks(env)
    return {name for task in listed if task.split not in ("", "train") for name in (task.id, task.seed)}
