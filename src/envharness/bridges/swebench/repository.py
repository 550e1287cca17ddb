"""What is done with git. All of it runs in the sandbox, because a policy may have written any file there."""

import base64
import binascii
import re
import shlex

from envharness.bridges.swebench.catalog import Instance, files_in
from envharness.sandbox.shell import Runner, ShellError, ShellResult

REPOSITORY = "/testbed"
PRISTINE = "/opt/pristine.git"
"""The git folder as it was at the start, so that commits, resets or a deleted .git cannot lose the policy's work."""
MAX_DIFF_MB = 8
_GIT_SECONDS = 120

_COMMIT_ALL = """
git config user.name Agent; git config user.email agent@example.invalid; git config gc.auto 0
git config core.checkStat minimal; git config core.trustctime false
mkdir -p .git/info; printf '%s\\n' __pycache__/ '*.pyc' .pytest_cache/ .hypothesis/ > .git/info/exclude
git -c core.bigFileThreshold=1 -c core.compression=1 add --all
export GIT_AUTHOR_DATE=2000-01-01T00:00:00Z GIT_COMMITTER_DATE=2000-01-01T00:00:00Z
git commit --quiet --allow-empty --no-verify --message 'Start of the task'
"""
START_HISTORY = f"set -e; git init --quiet --template=; git symbolic-ref HEAD refs/heads/main\n{_COMMIT_ALL}"

# An image's clone may hold later commits, the fix among them. A shallow clone of it holds only the present.
FORGET_HISTORY = f"""set -e
fresh=$(mktemp -d)
git clone --quiet --depth 1 --no-tags --no-checkout "file://$PWD" "$fresh"
[ ! -d .git/modules ] || mv .git/modules "$fresh/.git"
rm -rf .git; mv "$fresh/.git" .git; rmdir "$fresh"
git remote remove origin; git reset --quiet
{_COMMIT_ALL}
mkdir -p /opt; cp -a .git {PRISTINE}
"""

_DIFF = f"""set -e -o pipefail
export GIT_DIR=$(mktemp -d -p /dev/shm) GIT_WORK_TREE={REPOSITORY} HOME=/nonexistent GIT_CONFIG_NOSYSTEM=1
trap 'rm -rf "$GIT_DIR"' EXIT
cp -a {PRISTINE}/{{HEAD,config,index,info,refs}} "$GIT_DIR"; mkdir "$GIT_DIR/objects"
export GIT_ALTERNATE_OBJECT_DIRECTORIES={PRISTINE}/objects
git add --all --ignore-errors 2>/dev/null || true
git diff --cached --binary --no-renames --ignore-submodules HEAD 2>/dev/null | base64 -w0
"""

_TEST_FILES = (
    *("tests/*", "*/tests/*", "test/*", "testing/*", "bin/test"),
    *("conftest.py", "*/conftest.py", "pytest.ini", "*/pytest.ini", "tox.ini", "setup.cfg", "pyproject.toml"),
    *("sitecustomize.py", "*/sitecustomize.py", "usercustomize.py", "*/usercustomize.py"),
)


def must(result: ShellResult, doing: str) -> None:
    if result.exit_code:
        raise ShellError(f"swebench could not {doing}: {result.output.strip()[-1500:] or 'it ran out of time'}")


def read_diff(shell: Runner) -> bytes | None:
    """All that differs from the start. None if the policy has left too much, or nothing that git can read."""
    result = shell.run(_DIFF, timeout=_GIT_SECONDS, output_bytes=MAX_DIFF_MB * 2**20 * 4 // 3)
    try:
        return None if result.exit_code else base64.b64decode(result.output, validate=True)
    except (binascii.Error, ValueError):
        return None


def apply_diff(shell: Runner, diff: bytes, selection: tuple[str, ...] = ()) -> ShellResult:
    if not diff:
        return ShellResult(0, "")
    command = f"base64 -d | git apply --whitespace=nowarn {shlex.join(selection)}"
    return shell.run(command, stdin=base64.b64encode(diff).decode(), timeout=_GIT_SECONDS)


def all_but_tests(instance: Instance) -> tuple[str, ...]:
    """Options for `git apply`, of which the first that matches a path decides. What the real fix changed is allowed."""

    def literal(patch: str) -> list[str]:
        return [re.sub(r"([*?\[\\])", r"\\\1", path) for path in files_in(patch)]

    return (
        *(f"--exclude={path}" for path in literal(instance.test_patch)),
        *(f"--include={path}" for path in literal(instance.patch)),
        *(f"--exclude={pattern}" for pattern in _TEST_FILES),
        "--include=*",
    )


def patch_command(patch: str) -> str:
    """A command that applies one of the benchmark's patches. A nearby release may need some fuzz."""
    end = "END_OF_PATCH"
    while end in patch:
        end += "_"
    apply = "git apply --whitespace=nowarn /tmp/change.diff 2>/dev/null"
    fuzzy = "patch --batch --forward --no-backup-if-mismatch -p1 -i /tmp/change.diff"
    return f"cat > /tmp/change.diff <<'{end}'\n{patch.removesuffix(chr(10))}\n{end}\n{apply} || {fuzzy}"
