"""Refusing to resume a run with a study that would give other results."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envharness.core.data import content_id, shorten
from envharness.core.errors import InputError
from envharness.evaluation.settings import Study
from envharness.evaluation.splits import Splits
from envharness.store.run_store import RunStore

_HOW_NOT_WHAT = ("base_url", "api_key_env", "price", "timeout", "retries", "requests_per_minute")
_FILES = ("candidates", "weights", "skills")


def _entries(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        name = f"{prefix}{key}"
        if key in _HOW_NOT_WHAT and prefix != "comparison.outside.":
            continue
        if name in ("env.options", "objective.options"):
            yield from ((f"{name}.{option}", given) for option, given in value.items())
        elif isinstance(value, dict):
            yield from _entries(value, f"{name}.")
        elif isinstance(value, str) and (key in _FILES or prefix == "comparison.outside."):
            yield name, f"a file with the digest {_digest(Path(value))}"
        else:
            yield name, value


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _described(study: Study) -> dict[str, Any]:
    return dict(_entries(study.model_dump(mode="json", by_alias=True, exclude={"limits", "backend"})))


def claim(store: RunStore, study: Study, splits: Splits) -> None:
    """Writes the study into a new run folder, or compares it with the one that is there."""
    now = _described(study)
    now["the chosen tasks"] = content_id(
        [[task.id for task in part] for part in (splits.train, splits.test, splits.validation)]
    )
    before = store.record("fixed", "study")
    if before is not None and not store.has_results():  # such a run binds nobody
        if before != now or store.totals()["unscored"]:
            store.start_afresh()
    elif before not in (None, now):
        _refuse_mixing_with_smoke(store, study, before)
    hold_to(store, "study", now)


def _refuse_mixing_with_smoke(store: RunStore, study: Study, before: dict[str, Any]) -> None:
    shrunk = _described(study.shrunk())
    is_smoke = shrunk == _described(study)
    if not is_smoke and shrunk.items() <= before.items():
        raise InputError(f"{store.folder} holds a --smoke run of this study. Choose another --out for the full run.")
    if is_smoke and any(before.get(key) != shrunk[key] for key in ("tasks.validation", "comparison.repeats")):
        raise InputError(f"{store.folder} holds a full run. Choose another --out for the --smoke run.")


def hold_to(store: RunStore, name: str, now: dict[str, Any]) -> None:
    before = store.record("fixed", name)
    if before is None or not store.has_results():
        store.put_record("fixed", name, now)
        return
    # A key that an older run lacks was added since, unless it is one that the user names.
    keys = [*before, *(key for key in now if key not in before and (".options." in key or ".outside." in key))]
    changed = [key for key in keys if before.get(key) != now.get(key)]
    if changed:
        lines = [
            f"  {key}: was {shorten(repr(before.get(key)), 80)}, is {shorten(repr(now.get(key)), 80)}"
            for key in changed
        ]
        raise InputError(
            "\n".join([f"The study differs from the one that {store.folder} was started with:", *lines])
            + "\nPut it back, or choose another --out. Limits may change freely."
        )
