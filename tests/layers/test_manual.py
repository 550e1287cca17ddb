"""The examples in the manual run."""

import json
import re
import runpy
from pathlib import Path

import pytest

from envharness import build_stack

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["layers.md", "sandbox.md"])
def test_the_examples_hold(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    Path("examples.py").write_text("\n".join(blocks(page, "python")))
    assert runpy.run_path("examples.py")["env"].observe().text


def test_the_example_checkpoint_loads():
    (text,) = blocks("layers.md", "json")
    assert repr(build_stack(json.loads(text))) == "Rules(Setup(Household, 1 action))"
