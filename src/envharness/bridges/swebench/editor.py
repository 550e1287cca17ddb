"""Viewing and editing files, through the sandbox, so that the editor reaches no further than a command."""

import base64
import posixpath

from envharness.bridges.swebench.repository import REPOSITORY
from envharness.core.tools import ActionError
from envharness.sandbox.shell import Runner

_MAX_FILE_BYTES = 2 * 2**20
_LINES_AROUND = 4
_UNDOS_KEPT = 10
_IS_FOLDER = 20
_READ = f"""[ ! -d "$0" ] || exit {_IS_FOLDER}
[ -f "$0" ] || {{ echo 'there is no such file'; exit 1; }}
[ "$(stat -L -c %s "$0")" -le {_MAX_FILE_BYTES} ] || {{ echo 'it is too large for the editor; use bash'; exit 1; }}
base64 -w0 "$0"
"""
_WRITE = '[ -f "$0" ] || [ ! -e "$0" ] || { echo "it is not a file"; exit 1; }; mkdir -p "${0%/*}/" && base64 -d > "$0"'
_LIST = (
    'cd "$0" && find . -mindepth 1 -maxdepth 2 \\( -name ".*" -o -name __pycache__ \\) -prune -o -printf "%P\\n" | sort'
)

Undos = dict[str, list[str | None]]
"""For each path, what it held before each edit, in base64; None where it did not exist."""


def absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join(REPOSITORY, path))


def _decoded(content: str) -> str:
    """Bytes that are not UTF-8 survive an edit unchanged."""
    try:
        return base64.b64decode(content, validate=True).decode(errors="surrogateescape")
    except ValueError:
        raise ActionError("The file cannot be read by the editor. Use bash.") from None


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


class Editor:
    """Each method gives what the policy is shown, or raises `ActionError`."""

    def __init__(self, shell: Runner, undos: Undos, output_bytes: int) -> None:
        self._shell, self._undos, self._output_bytes = shell, undos, output_bytes

    def view(self, path: str, view_range: list[int] | None) -> str:
        content = self._read(path)
        if content is None:
            return f"In {path}, two levels deep:\n{self._shell.run(['bash', '-c', _LIST, path]).output}"
        lines = _lines(_decoded(content))
        if not view_range:
            return self._numbered(lines, 1, len(lines)) or f"{path} is empty."
        first, last = view_range[0], len(lines) if view_range[-1] == -1 else view_range[-1]
        if len(view_range) != 2 or not 1 <= first <= min(last, len(lines)):
            raise ActionError(f"view_range must be [first, last], from 1 to {len(lines)}; -1 stands for the end.")
        return self._numbered(lines, first, last)

    def create(self, path: str, text: str) -> str:
        exists = self._shell.run(["test", "-e", path]).exit_code == 0
        self._change(path, self._file(path) if exists else None, text)
        return f"Wrote {path}."

    def replace(self, path: str, old: str, new: str) -> str:
        content = self._file(path)
        text = _decoded(content)
        if "\r\n" in text and old not in text:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if not old or old not in text:
            raise ActionError(f"old_str is not in {path}. It must match exactly, white space included.")
        if text.find(old) != text.rfind(old):
            raise ActionError(f"old_str is in {path} more than once. Include more of the lines around it.")
        first = text.count("\n", 0, text.find(old)) + 1
        return self._edited(path, content, text.replace(old, new), first, first + new.count("\n"))

    def insert(self, path: str, after_line: int, new: str) -> str:
        content = self._file(path)
        lines, added = _lines(_decoded(content)), _lines(new) or [""]
        if not 0 <= after_line <= len(lines):
            raise ActionError(f"insert_line must be from 0 to {len(lines)}.")
        lines[after_line:after_line] = added
        return self._edited(path, content, "\n".join(lines) + "\n", after_line + 1, after_line + len(added))

    def undo(self, path: str) -> str:
        if not self._undos.get(path):
            raise ActionError(f"There is no edit of {path} to undo.")
        before = self._undos[path][-1]
        if before is None:
            self._shell.run(["rm", "-f", path])
        else:
            self._write(path, before)
        self._undos[path].pop()
        return f"Undid the last edit of {path}."

    def _read(self, path: str) -> str | None:
        """In base64. None for a folder."""
        result = self._shell.run(["bash", "-c", _READ, path], output_bytes=2 * _MAX_FILE_BYTES)
        if result.exit_code not in (0, _IS_FOLDER):
            raise ActionError(f"Cannot read {path}: {result.output.strip()[:500]}")
        return None if result.exit_code else result.output

    def _file(self, path: str) -> str:
        if (content := self._read(path)) is None:
            raise ActionError(f"{path} is a folder.")
        return content

    def _write(self, path: str, content: str) -> None:
        result = self._shell.run(["bash", "-c", _WRITE, path], stdin=content)
        if result.exit_code:
            raise ActionError(f"Cannot write {path}: {result.output.strip()[:500]}")

    def _change(self, path: str, before: str | None, text: str) -> None:
        try:
            self._write(path, base64.b64encode(text.encode(errors="surrogateescape")).decode())
        except UnicodeEncodeError:
            raise ActionError("The new text is not valid Unicode.") from None
        self._undos[path] = [*self._undos.get(path, []), before][-_UNDOS_KEPT:]

    def _edited(self, path: str, before: str, text: str, first: int, last: int) -> str:
        self._change(path, before, text)
        around = self._numbered(_lines(text), max(1, first - _LINES_AROUND), last + _LINES_AROUND)
        return f"Edited {path}:\n{around}"

    def _numbered(self, lines: list[str], first: int, last: int) -> str:
        text = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first))
        shown = text.encode(errors="replace")
        if len(shown) <= self._output_bytes:
            return shown.decode()
        start = shown[: self._output_bytes].decode(errors="ignore")
        return f"{start}\n[cut short; the file has {len(lines)} lines, and view_range picks some]"
