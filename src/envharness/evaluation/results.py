"""Reading a run folder, during the run or after it."""

import base64
import os
from collections.abc import Iterator
from typing import Any

from envharness.core.checkpoint import Checkpoint
from envharness.core.errors import InputError
from envharness.learn.skill_bank import SkillBank
from envharness.rigger.records import TaskResult
from envharness.store.episode import EPISODE
from envharness.store.run_store import RunStore

Folder = str | os.PathLike[str]


def task_results(folder: Folder) -> Iterator[TaskResult]:
    with RunStore(folder) as store:
        yield from map(TaskResult.model_validate, store.records("task"))


def environments(folder: Folder, *, kept: bool = True) -> Iterator[Checkpoint]:
    """Accepted environments and, with `kept`, the tasks that were on target as they are."""
    for result in task_results(folder):
        yield from (found for found in result.environments() if kept or found["metadata"]["origin"] == "rigged")


def episodes(folder: Folder) -> Iterator[dict[str, Any]]:
    with RunStore(folder) as store:
        yield from (EPISODE.dump_python(episode, mode="json") for episode in store.episodes())


def candidates(folder: Folder) -> Iterator[dict[str, Any]]:
    for result in task_results(folder):
        for number, attempt in enumerate(result.attempts, 1):
            yield {
                "task": result.task.id,
                "label": result.label,
                "attempt": number,
                "decision": attempt.decision,
                "reason": attempt.reason,
                "rollouts": len(attempt.episodes),
                **attempt.candidate.model_dump(mode="json"),
                **attempt.tally.model_dump(exclude={"on_target"}),
                **attempt.model_dump(include={"touched_wins", "touched_losses", "episodes", "witness"}),
            }


def diagnoses(folder: Folder) -> Iterator[dict[str, Any]]:
    for result in task_results(folder):
        yield {"task": result.task.id, **result.model_dump(mode="json", exclude={"task", "attempts", "witness"})}


def skills(folder: Folder, arm: str | None = None, repeat: int | None = None) -> Iterator[dict[str, Any]]:
    with RunStore(folder) as store:
        for record in store.records("skills"):
            if arm in (None, record["arm"]) and repeat in (None, record["repeat"]):
                for skill in record["bank"]["skills"]:
                    yield {"arm": record["arm"], "repeat": record["repeat"], **skill}


def _learned(folder: Folder, kind: str, arm: str, repeat: int) -> dict[str, Any]:
    with RunStore(folder) as store:
        record: dict[str, Any] | None = store.record(kind, f"{arm}/{repeat}")
    if record is None:
        raise InputError(f"{folder} holds no {kind} from run {repeat} of the arm '{arm}'. `envharness run` makes that.")
    return record


def skill_bank(folder: Folder, arm: str = "rigged", repeat: int = 1) -> SkillBank:
    return SkillBank.model_validate(_learned(folder, "skills", arm, repeat)["bank"])


def policy_file(folder: Folder, arm: str = "rigged", repeat: int = 1) -> bytes:
    """The content of a file that `policy.weights` can name."""
    return base64.b64decode(_learned(folder, "policy", arm, repeat)["npz"])
