"""Results on their way from rollout workers, on any machine, to the process that holds the curriculum."""

import uuid
from pathlib import Path

from pydantic import BaseModel

from envharness.adapters.curriculum import Curriculum, Group, Result


class _Letter(BaseModel):
    group: Group
    members: int
    result: Result


def post(folder: Path, group: Group, members: int, result: Result) -> None:
    draft = folder / f"{uuid.uuid4().hex}.part"
    draft.write_text(_Letter(group=group, members=members, result=result).model_dump_json(), encoding="utf-8")
    draft.rename(draft.with_suffix(".json"))  # so that it is never read half written


class Letterbox:
    """A file for each result, since appending and SQLite are not safe on a network's file system."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unfinished: dict[int, list[Result]] = {}
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.glob("*.json"):  # from steps that an earlier launch never saved
            path.unlink()

    def deliver(self, curriculum: Curriculum) -> None:
        """Reports each group whose members have all ended."""
        letters = []
        for path in self._folder.glob("*.json"):
            letters.append(_Letter.model_validate_json(path.read_bytes()))
            path.unlink()
        for letter in sorted(letters, key=lambda letter: letter.group.number):
            results = self._unfinished.setdefault(letter.group.number, [])
            results.append(letter.result)
            if len(results) == letter.members:
                curriculum.report(letter.group, self._unfinished.pop(letter.group.number))
