"""What any trainer plays next: groups of episodes from a run's accepted environments and the bare training tasks."""

import asyncio
import os
import random
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from envharness.core.binding import Task
from envharness.core.checkpoint import build_stack, pinned_checkpoint
from envharness.core.data import content_id, derive_seed
from envharness.core.env import ActionableEnv
from envharness.core.errors import Incomplete, InputError
from envharness.core.registry import bridges
from envharness.core.validating import validated
from envharness.evaluation.preflight import prepare
from envharness.evaluation.results import Folder, task_results
from envharness.evaluation.settings import Study
from envharness.evaluation.splits import choose_tasks
from envharness.evaluation.study_file import load_study, parse_study
from envharness.evaluation.workbench import Workbench, open_workbench
from envharness.layers.budget import Budget
from envharness.learn import curriculum as pacing
from envharness.learn.practice import Material, Practice
from envharness.models.protocol import FatalModelError
from envharness.policies.protocol import Policy
from envharness.rigger.records import TaskResult
from envharness.rollout.plan import Layers, layers_id

HeldOut = Literal["validation", "test"]


class Group(BaseModel, frozen=True):
    """One environment and one seed, for all the episodes that a trainer will compare. It is plain data."""

    version: Literal[1] = 1
    number: int
    split: Literal["train", HeldOut] = "train"
    environment: str
    """What the curriculum calls it, however it has since been paced."""
    task: Task
    layers: Layers = ()
    seed: int
    """For `reset`."""
    max_steps: int

    def make(self) -> ActionableEnv:
        """A new stack for one member. It truncates at `max_steps`."""
        return Budget(build_stack(pinned_checkpoint(self.task, self.layers)), self.max_steps)


class Result(NamedTuple):
    success: bool | None
    """The verifier's verdict; None if a fault left the episode unscored."""
    steps: int


class _Pace(BaseModel):
    head_start: NonNegativeInt
    cap: PositiveInt | None
    weight: float = Field(gt=0, allow_inf_nan=False)


class _State(BaseModel):
    format_version: Literal[1]
    run: str
    """A digest of the environments that training started from."""
    drawn: NonNegativeInt
    rigged: list[TaskResult] | None
    """The latest round, once the curriculum has rigged again."""
    paces: dict[str, _Pace]


class Curriculum:
    """`run` is a folder that `envharness rig` made. Without one there are only the bare tasks, until `rig_again`."""

    def __init__(self, study: Study | str | os.PathLike[str], run: Folder | None = None) -> None:
        self.study = study if isinstance(study, Study) else load_study(study)
        self.splits = choose_tasks(self.study.env, self.study.tasks)
        if not self.splits.train:
            raise InputError("There are no training tasks. Set tasks.train.")
        self._max_steps = self.study.policy.max_steps or bridges.resolve(self.study.env.name).max_steps
        self._drawn, self._rigged_again = 0, False
        self._adopt([] if run is None else list(task_results(run)), str(run))
        if run is not None and not self.environments:
            raise InputError(f"{run} has no accepted environments. `envharness rig` makes them.")
        self._run = content_id(self.environments)

    def __len__(self) -> int:
        return len(self._lanes)

    def next_group(self) -> Group:
        number, self._drawn = self._drawn, self._drawn + 1
        lane = self._pacing.draw(random.Random(derive_seed(self.study.seed, "curriculum", number)))
        return self._group(number, "train", self._names[id(lane)], lane.practice.task, lane.layers())

    def report(self, group: Group, results: Iterable[tuple[bool | None, int]]) -> None:
        """Takes a `Result` for each member, in any order of groups and however late."""
        lane = self._lanes.get(group.environment)
        # Results from before an environment was retired or paced say nothing of what it is now.
        if lane and group.split == "train" and lane.layers() == group.layers:
            scored = [(success, int(steps)) for success, steps in results if success is not None]
            self._pacing.note_counts(lane, len(scored), [max(steps, 1) for success, steps in scored if success])

    def held_out(self, split: HeldOut) -> list[Group]:
        """A group for each bare task of the split, to measure on."""
        if split not in ("validation", "test"):
            raise InputError(f"The held-out splits are 'validation' and 'test', not {split!r}.")
        return [self._group(n, split, task.id, task, ()) for n, task in enumerate(getattr(self.splits, split))]

    def rig_again(self, out: Folder, **policy: Any) -> None:
        """Replaces the environments with ones rigged for `policy`: keys to change in the study's `policy` section."""
        study = self.study.with_models().model_dump(by_alias=True)
        prepared = prepare(parse_study({**study, "policy": {**study["policy"], **policy}}, "rig_again"), "rig")

        async def rig() -> None:
            async with open_workbench(prepared, out) as bench:
                await self.rig_on(bench, await bench.roles.policy(prepared.study.policy))
                bench.engine.store.put_record("progress", "", {"command": "rig", "complete": True})

        asyncio.run(rig())

    async def rig_on(self, bench: Workbench, policy: Policy) -> None:
        """`rig_again` for an adapter, which has a run open and holds the policy itself."""
        number = 1 + max((result.round for result in self._results), default=0)
        try:
            results = await bench.rig(policy, number=number, earlier=self._results)
        except FatalModelError as error:
            raise InputError(str(error)) from None
        if pending := [result for result in results if result.status == "pending"]:
            raise Incomplete(f"Rigging {len(pending)} tasks met a fault: {pending[0].note}")
        self._adopt(results, str(bench.engine.store.folder))
        self._rigged_again = True

    def state_dict(self) -> dict[str, Any]:
        """JSON data, to keep with the trainer's checkpoint."""
        paces = {name: _Pace.model_validate(lane, from_attributes=True) for name, lane in self._lanes.items()}
        rigged = self._results if self._rigged_again else None
        return _State(format_version=1, run=self._run, drawn=self._drawn, rigged=rigged, paces=paces).model_dump(
            mode="json"
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """If this curriculum was given another run than the saved one was, it goes on with that run's environments."""
        saved = validated(_State, state, "This is not a curriculum's state in format 1:")
        if saved.rigged is not None and saved.run == self._run:
            self._adopt(saved.rigged, "The saved curriculum")
            self._rigged_again = True
        self._drawn = saved.drawn
        for name in self._lanes.keys() & saved.paces.keys():
            lane, pace = self._lanes[name], saved.paces[name]
            lane.head_start, lane.cap, lane.weight = pace.head_start, pace.cap, pace.weight

    def _group(self, number: int, split: Literal["train", HeldOut], name: str, task: Task, layers: Layers) -> Group:
        seed, limit = derive_seed(self.study.seed, split, number), self._max_steps
        return Group(number=number, split=split, environment=name, task=task, layers=layers, seed=seed, max_steps=limit)

    def _adopt(self, results: list[TaskResult], source: str) -> None:
        found = self._accepted(results, source)
        material = Material(list(found.values()), self.splits.train, adaptive=True)
        self._pacing = pacing.Curriculum(material, self.study.learner.grpo, self._max_steps, self.study.seed)
        accepted, originals = self._pacing.lanes()
        self._lanes = dict(zip(found, accepted, strict=True)) | {lane.practice.task.id: lane for lane in originals}
        self._names = {id(lane): name for name, lane in self._lanes.items()}
        self._results, self.environments = results, list(found)

    def _accepted(self, results: list[TaskResult], source: str) -> dict[str, Practice]:
        """On the study's own tasks, whose options say where the data is on this machine."""
        train, found = {task.id: task for task in self.splits.train}, {}
        for result in results:
            task = train.get(result.task.id)
            if task is None or task.seed != result.task.seed:
                raise InputError(
                    f"{source} was rigged on '{result.task.id}', which is no training task of this study. "
                    "Use the study that it was made with."
                )
            if result.witness:
                found[f"{task.id}+kept"] = Practice(task)
            if result.accepted:
                layers = result.accepted.candidate.layers()
                found[f"{task.id}+{layers_id(layers)[:8]}"] = Practice(task, layers)
        return found
