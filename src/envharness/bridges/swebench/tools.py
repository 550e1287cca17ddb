"""The policy's three tools. Each gives the text to show, or raises `ActionError`."""

from typing import Literal, TypeVar

from envharness.bridges.swebench.editor import absolute
from envharness.bridges.swebench.episode import Episode
from envharness.bridges.swebench.repository import REPOSITORY
from envharness.core.tools import ActionError, Tool

Value = TypeVar("Value")


class Bash(Tool):
    name = "bash"
    description = (
        f"Run a bash command. Each starts afresh in {REPOSITORY}: files last, but variables, `cd` and background "
        "processes do not. Time and output are limited, and nothing can be typed in."
    )

    @classmethod
    def invoke(cls, env_state: Episode, command: str) -> str:
        if not command.strip():
            raise ActionError("The command is empty.")
        return env_state.run(command)


def _given(value: Value | None, name: str) -> Value:
    if value is None:
        raise ActionError(f"This command needs `{name}`.")
    return value


class StrReplaceEditor(Tool):
    name = "str_replace_editor"
    description = (
        "Look at or change the file at `path`. `view` numbers its lines, all or those of `view_range` [first, last], "
        "or lists a folder. `create` writes `file_text`. `str_replace` swaps `old_str`, which must occur exactly "
        "once, for `new_str`. `insert` adds `new_str` after line `insert_line`. `undo_edit` takes back the last edit."
    )

    @classmethod
    def invoke(
        cls,
        env_state: Episode,
        command: Literal["view", "create", "str_replace", "insert", "undo_edit"],
        path: str,
        file_text: str | None = None,
        old_str: str | None = None,
        new_str: str | None = None,
        insert_line: int | None = None,
        view_range: list[int] | None = None,
    ) -> str:
        editor, state, path = env_state.editor(), env_state.state, absolute(path)
        match command:
            case "view":
                shown = editor.view(path, view_range)
            case "create":
                shown = editor.create(path, _given(file_text, "file_text"))
            case "str_replace":
                shown = editor.replace(path, _given(old_str, "old_str"), new_str or "")
            case "insert":
                shown = editor.insert(path, _given(insert_line, "insert_line"), _given(new_str, "new_str"))
            case "undo_edit":
                shown = editor.undo(path)
        files = state.viewed_files if command == "view" else state.edited_files
        if (name := path.removeprefix(f"{REPOSITORY}/")) not in files:
            files.append(name)
        if command != "view":
            state.test_runs_since_edit = 0
        return shown


class Submit(Tool):
    name = "submit"
    description = "Hand in the repository as it is now. This ends the task."

    @classmethod
    def invoke(cls, env_state: Episode) -> str:
        env_state.state.submitted = True
        return "Submitted."
