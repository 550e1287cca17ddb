"""Going on with a stored run only where that gives the results that it would have had."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter

from envharness.core.data import content_id, shorten, without_folders
from envharness.core.errors import InputError
from envharness.core.paths import file_in
from envharness.core.secrets import hidden
from envharness.models.settings import CONNECTION_KEYS
from envharness.store.run_store import FILE_NAME, RunStore
from envharness.study.code import FAMILIES_REVISION, OUR_OWN, REVISION, Code
from envharness.study.secrets import as_stored, respellings
from envharness.study.settings import Study
from envharness.study.splits import Splits
from envharness.study.standing_in import require_fit

Settings = TypeVar("Settings", bound=BaseModel)

_HOW_NOT_WHAT = (*CONNECTION_KEYS, "folder")
_FILES = ("candidates", "families", "weights", "skills")
_DIGEST = "a file with the digest "
_BEFORE_THE_KEY: dict[str, Any] = {
    "comparison.matched": False,
    "curriculum.name": None,
    "curriculum.replay_share": 0.25,
    "curriculum.variant_share": 0.9,
    "designer.diagnosis": "counts",
    "designer.harm_checks": "none",
    "designer.writes": "candidates",
    "designer.layers": ["second_agent", "sequel", "mishaps", "mask", "hints", "shaping", "budget"],
    "learner.prompt.batch": 3,
    "learner.prompt.episodes": None,
    "learner.prompt.max_chars": 4000,
    "learner.skills.episodes": "pair",
    "learner.steps": None,
    "policy.api": "chat_completions",
    "policy.features": 1,
    "rollouts.confirm": False,
    "policy.isolate": False,
    "rollouts.survey": None,
    "rollouts.audit_tasks": 1_000_000,
}
"""For each key that came after format 1, the value under which a run does what it did without that key."""


def _entries(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        name = f"{prefix}{key}"
        if key in _HOW_NOT_WHAT and prefix != "comparison.outside.":
            continue
        if name == "conditions" or (key in ("options", "extra_body") and isinstance(value, dict)):
            yield from ((f"{name}.{option}", given) for option, given in (value or {}).items())
        elif isinstance(value, dict):
            yield from _entries(value, f"{name}.")
        elif isinstance(value, str) and (key in _FILES or prefix == "comparison.outside."):
            yield name, Path(value)
        else:
            yield name, value


def _described(study: Study) -> dict[str, Any]:
    """By dotted key. A file that counts by its content is a `Path`."""
    return dict(_entries(study.model_dump(mode="json", by_alias=True, exclude={"limits", "backend"})))


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return _DIGEST + hashlib.file_digest(file, "sha256").hexdigest()[:12]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _stored_study(store: RunStore) -> dict[str, Any]:
    """With the keys that came after it was stored. Empty if the folder has no results, and so binds nobody."""
    stored = store.record("fixed", "study") if store.has_results() else None
    if not stored or "policy.model" not in stored:
        return stored or {}
    designer = (
        "file" if stored["designer.candidates"] else "search" if stored["designer.model"] == "search" else "model"
    )
    named = {"designer.name": designer, "learner.name": "grpo" if stored["policy.model"] == "linear" else "skills"}
    tested = (
        {"comparison.tested.features": 2, "comparison.tested.isolate": False}
        if "comparison.tested.model" in stored
        else {}
    )
    return {**_BEFORE_THE_KEY, **named, **tested, **stored}


def with_stored_settings(study: Study, folder: str | os.PathLike[str], smoke: bool, notes: list[str]) -> Study:
    """The study, with each key that it leaves unset as the run in `folder` has it."""
    try:
        with RunStore(folder) as store:
            stored = _stored_study(store)
    except InputError:
        return study  # there is no run yet, or opening it will say what is wrong
    full, small = _described(study), _described(study.shrunk())
    shrunk = {key: small[key] for key in small if small[key] != full[key] and key != "rollouts.validate"}
    if stored and not smoke and shrunk and shrunk.items() <= stored.items():
        raise InputError(f"{folder} holds a --smoke run of this study. Choose another --out for the full run.")
    is_small = smoke or small == full
    if stored and is_small and any(stored.get(key) != small[key] for key in ("tasks.validation", "comparison.repeats")):
        raise InputError(f"{folder} holds a full run. Choose another --out for the --smoke run.")
    filled = _filled(study, stored)
    if kept := [f"{key} is {value!r}" for key, value in _described(filled).items() if value != full[key] is not None]:
        notes.append(f"Unset keys stay as in {Path(folder, FILE_NAME)}: {shorten(', '.join(kept), 600)}.")
    return filled


def _filled(section: Settings, stored: Mapping[str, Any], prefix: str = "") -> Settings:
    update = {}
    for name, field in type(section).model_fields.items():
        key, value = prefix + (field.alias or name), getattr(section, name)
        if isinstance(value, BaseModel):
            update[name] = _filled(value, stored, f"{key}.")
        elif key in stored and name not in (*section.model_fields_set, *_FILES, "model", "name", "agent", "command"):
            update[name] = TypeAdapter(field.annotation or Any).validate_python(stored[key])
    return section.model_copy(update=update)


def claim(store: RunStore, study: Study, splits: Splits, code: Mapping[str, Code], accept_edits: bool) -> list[str]:
    """Writes the study into a new run folder, or holds it to the one that is there. Gives notes for the user."""
    if imported := store.record("imported"):
        require_fit(store, study, splits)
    described = _described(study)
    now = {
        key: _digest(value) if isinstance(value, Path) else as_stored(key, value) for key, value in described.items()
    }
    now["the chosen tasks"] = content_id(
        [[task.id for task in part] for part in (splits.train, splits.test, splits.validation)]
    )
    digests = {"envharness": {f"{OUR_OWN} engine": str(REVISION)}} | {role: one.digests for role, one in code.items()}
    if study.designer.writes != "candidates":
        digests["envharness"][f"{OUR_OWN} families"] = str(FAMILIES_REVISION)
    chosen = (*splits.train, *splits.test, *splits.validation)
    if rows := {
        f"the task '{task.id}'": task.options["task_digest"] for task in chosen if "task_digest" in task.options
    }:
        digests["tasks"] = rows
    if not (before := _stored_study(store)):
        if not imported and (store.record("fixed", "study") not in (None, now) or store.totals()["unscored"]):
            store.start_afresh()
        before, moves, old_digests = now, {}, digests
    else:
        keys = [key for key in {**before, **now} if before.get(key) != now.get(key)]
        moves = {before[key]: now[key] for key in keys if _moved(store, before.get(key), now.get(key), accept_edits)}
        for key in before.keys() & now.keys() & set(keys):
            if (texts := respellings(key, before[key], described.get(key))) is not None:
                moves |= texts if key.startswith("env.") else {}  # only tasks carry their options into ids
                keys.remove(key)
        edited = [key for key in keys if isinstance(described.get(key), Path) and before.get(key)]
        _refuse_changes(
            store, [key for key in keys if key not in edited and str(before.get(key)) not in moves], before, now
        )
        old_digests = store.record("fixed", "code") or {}
        if not accept_edits:
            _refuse_edits(
                store, [f"{described[key]} ({key})" for key in edited], old_digests or _of_format_1(digests), digests
            )
        before |= {key: now[key] for key in edited}
    store.put_record("fixed", "study", before)
    store.put_record("fixed", "code", {**old_digests, **digests})
    store.note_moves(moves)
    unknown = [] if old_digests else [path for one in code.values() for path in one.files]
    return [f"{store.folder} had no digest of your code, so {path} is taken to be unchanged." for path in unknown[:1]]


def _of_format_1(now: Mapping[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """It stored no digests. Our own parts were all at revision 1, and the user's have to be taken as they are now."""
    return {
        role: {name: "1" if name.startswith(OUR_OWN) else one for name, one in parts.items()}
        for role, parts in now.items()
    }


def _moved(store: RunStore, old: Any, new: Any, accept_edits: bool) -> bool:
    """Whether two paths name the same thing. Code is also held to its content; data can be told only by its place."""
    if not ((path := file_in(old)) and file_in(new)):
        return False
    if without_folders(old) == without_folders(new) and (path.suffix == ".py" or not os.path.exists(path)):  # noqa: PTH110
        return True
    return accept_edits or store.located(old) == new


def _refuse_changes(store: RunStore, keys: list[str], before: dict[str, Any], now: dict[str, Any]) -> None:
    def shown(study: dict[str, Any], key: str) -> str:
        return shorten(repr(hidden(key.partition(".options.")[2], study.get(key))), 80)

    lines = [f"  {key}: was {shown(before, key)}, is {shown(now, key)}" for key in keys]
    if lines:
        moved = any(file_in(before.get(key)) and file_in(now.get(key)) for key in keys)
        raise InputError(
            "\n".join([f"The study differs from the one that {store.folder} was started with:", *lines])
            + "\nPut it back, or choose another --out. Limits may change freely."
            + " If the same files have only moved, add --accept-edits." * moved
        )


def _refuse_edits(
    store: RunStore, files: list[str], before: Mapping[str, Any], now: Mapping[str, dict[str, str]]
) -> None:
    for role in sorted(before.keys() & now.keys()):
        names = {**before[role], **now[role]}
        files += [f"{name} ({role})" for name in names if before[role].get(name) != now[role].get(name)]
    if files:
        raise InputError(
            f"Since {store.folder} got its results, this has changed: {shorten(', '.join(files), 1000)}.\n"
            "Old and new results must not mix, so choose another --out. If the edit changes no result that the folder "
            "holds, add --accept-edits (in Python, accept_edits=True)."
        )
