"""The package as a user gets it: installed outside the checkout, with no extra."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_built_wheel_runs_the_demo(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    install = "-m", "pip", "--python", "venv", "install", "--no-compile", "--constraint", ROOT / "constraints.txt"
    run(sys.executable, *install, *tmp_path.glob("*.whl"), cwd=tmp_path)
    printed = run("venv/bin/envharness", "demo", "--out", "demo", cwd=tmp_path)
    assert len(printed.splitlines()) <= 45
    assert all(part in printed for part in ("A weakness", "rename: {", "Before,", "After,", "matched control"))
    assert "demo/report.html" in printed
    assert "<h1>" in (tmp_path / "demo" / "report.html").read_text()
    status = json.loads(run("venv/bin/envharness", "status", "demo", "--json", cwd=tmp_path))
    assert status["complete"]
    assert {"none", "original", "paced", "rigged"} <= set(status["arms"])
    assert status["episodes"]["unscored"] == 0
