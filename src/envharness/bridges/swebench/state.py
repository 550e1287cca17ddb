"""What rules may know of an episode."""

import re
from dataclasses import dataclass, field
from typing import Any

STATE_SCHEMA = """\
instance_id: str, repo: str: the task, such as 'django/django' for repo
goal: str: the first line of the issue
step_count: int: actions that have reached the environment
commands: list[str]: every bash command so far, oldest first, each cut to 500 characters
last_tool: str: 'bash', 'str_replace_editor', 'submit', or '' at the start
last_exit_code: int | None: of the latest bash command
last_output: str: what the latest action showed
viewed_files: list[str], edited_files: list[str]: paths given to str_replace_editor, relative to /testbed. \
Edits made through bash are not listed
test_runs: int: bash commands that started a test runner (pytest, unittest, runtests.py, tox, bin/test, manage.py test)
test_runs_since_edit: int: those since the latest edit through str_replace_editor
last_test_exit_code: int | None: of the latest such command; a pipe hides the runner's own
submitted: bool
extras: dict: free for rules' own notes"""

_RUNNER = re.compile(
    r"""(?:^|[;&|(\n])[ \t]*
    (?:(?:\w+=\S*|env|time|timeout[ \t]+\S+)[ \t]+)*
    (?:(?:\S*/)?(?:python[\d.]*|coverage[ \t]+run)(?:[ \t]+(?:-[WX][ \t]+\S+|-\S+))*[ \t]+)?
    (?:\S*/)?(?:pytest|py\.test|unittest|tox|runtests\.py|bin/test|(?:manage\.py|django-admin|django)[ \t]+test)
    (?![\w./-])(?![^;&|\n]*[ \t](?:-h|--help|--version|--collect-only)\b)""",
    re.VERBOSE,
)


def runs_tests(command: str) -> bool:
    """
    >>> runs_tests("cd tests && python runtests.py basic"), runs_tests("cat tests/runtests.py")
    (True, False)
    """
    return bool(_RUNNER.search(command))


@dataclass
class SwebenchState:
    instance_id: str = ""
    repo: str = ""
    goal: str = ""
    step_count: int = 0
    commands: list[str] = field(default_factory=list)
    last_tool: str = ""
    last_exit_code: int | None = None
    last_output: str = ""
    viewed_files: list[str] = field(default_factory=list)
    edited_files: list[str] = field(default_factory=list)
    test_runs: int = 0
    test_runs_since_edit: int = 0
    last_test_exit_code: int | None = None
    submitted: bool = False
    extras: dict[str, Any] = field(default_factory=dict)
