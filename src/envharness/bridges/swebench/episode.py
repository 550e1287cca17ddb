"""One attempt at an instance: its working copy, and what has happened in it."""

import re

from envharness.bridges.swebench.catalog import Entry
from envharness.bridges.swebench.editor import Editor, Undos
from envharness.bridges.swebench.grading import grade, lost
from envharness.bridges.swebench.options import Options
from envharness.bridges.swebench.repository import MAX_DIFF_MB, REPOSITORY, apply_diff, read_diff
from envharness.bridges.swebench.runtimes import open_runtime
from envharness.bridges.swebench.state import SwebenchState, runs_tests
from envharness.core.errors import InputError
from envharness.core.types import EvaluationResult
from envharness.sandbox.shell import Runner

_BRIEF = """\
Resolve this issue in {repo}, whose source is in {folder}.

<issue>
{issue}
</issue>

Change the source, then call `submit`. Hidden tests judge the change; your edits to tests and their configuration are \
set aside. The project's dependencies are installed, and there is no network."""
_ALREADY_BEGUN = "\n\nSome files may have been changed already: `git status` shows which."
# Test runners' durations, which would make the same actions read differently each time.
_DURATION = re.compile(r"^(Ran \d+ tests?|=* ?\d+ [a-z][\w, ]*?) in \d+\.\d+s", re.MULTILINE)


class Episode:
    def __init__(self, entry: Entry, options: Options) -> None:
        self.entry, self.options = entry, options
        self._runtime = open_runtime(entry, options)
        self._shell: Runner | None = None
        self._diff: bytes | None = b""
        self._diff_is_current = True
        self._verdict: EvaluationResult | None = None
        self.undos: Undos = {}
        self.begin()

    def begin(self, *, after_setup: bool = False) -> None:
        instance = self.entry.instance
        issue = instance.problem_statement.replace("\r\n", "\n").strip()
        self.state = SwebenchState(instance.instance_id, instance.repo, goal=issue.partition("\n")[0].strip())
        self.text = _BRIEF.format(repo=instance.repo, folder=REPOSITORY, issue=issue)
        self.text += _ALREADY_BEGUN if after_setup else ""
        self.undos.clear()

    def _working_copy(self) -> Runner:
        """Made on first use: many replays never run a command."""
        if self._shell is None:
            self._shell = self._runtime.for_policy()
        self._diff_is_current, self._verdict = False, None
        return self._shell

    def editor(self) -> Editor:
        return Editor(self._working_copy(), self.undos, self.options.output_bytes)

    def run(self, command: str) -> str:
        result, state = self._working_copy().run(command), self.state
        state.commands.append(command[:500])
        state.last_exit_code = result.exit_code
        if result.exit_code not in (126, 127) and runs_tests(command):
            state.test_runs += 1
            state.test_runs_since_edit += 1
            state.last_test_exit_code = result.exit_code
        output = _DURATION.sub(r"\1", result.output).rstrip()
        if result.timed_out:
            return f"{output}\n[ended after {self.options.command_seconds:g} seconds]".lstrip("\n")
        return f"{output}\n[exit code {result.exit_code}]".lstrip("\n")

    def diff(self) -> bytes | None:
        if self._shell is not None and not self._diff_is_current:
            self._diff, self._diff_is_current = read_diff(self._shell), True
        return self._diff

    def restore(self, diff: bytes) -> None:
        if diff and (result := apply_diff(self._working_copy(), diff)).exit_code:
            raise InputError(f"The saved changes do not fit this copy of the repository: {result.output.strip()}")

    def verdict(self) -> EvaluationResult:
        if self.options.require_submit and not self.state.submitted:
            return lost("nothing was submitted")
        if (diff := self.diff()) is None:
            return lost(f"the changes cannot be read as a diff of at most {MAX_DIFF_MB} MB")
        if self._verdict is None:
            self._verdict = grade(self.entry.instance, self._runtime, self.options, diff)
        return self._verdict.model_copy(deep=True)

    def close(self) -> None:
        if self._shell is not None:
            self._shell.close()
