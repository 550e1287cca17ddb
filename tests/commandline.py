"""Running the real command, as a user would."""

import json
import os
import subprocess
import sys

import yaml

COMMAND = [sys.executable, "-m", "envharness"]


def envharness(*args, code=0, stdin="", env=None, cwd=None, timeout=300):
    """Asserts the exit code, unless that is None, and that no traceback is shown."""
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def write_study(folder, name="study.yaml", **study):
    path = folder / name
    path.write_text(yaml.safe_dump(study))
    return path


def status(folder):
    return json.loads(envharness("status", folder, "--json").stdout)


def exported(folder, kind, *flags):
    return [json.loads(line) for line in envharness("export", folder, kind, *flags).stdout.splitlines()]
