"""A sample of SpreadsheetBench Verified: every irregular kind of task, and some ordinary ones."""

import json
import os
from pathlib import Path

import pytest
from commandline import envharness, exported, status, write_study

from envharness import InputError, make
from envharness.bridges.spreadsheetbench import SpreadsheetBenchEnv

openpyxl = pytest.importorskip("openpyxl", reason="the spreadsheetbench extra is not installed")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("ENVHARNESS_TEST_DATA"), reason="ENVHARNESS_TEST_DATA is not set"),
]

IRREGULAR = {"13-1", "283-32", "130-9", "42930", "13284", "156-14", "170-13", "302-1", "49300", "45944", "524-31"}
USELESS = {"73-45", "56225", "56274"}
ORDINARY = {"49036", "59902"}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    whole = Path(os.environ["ENVHARNESS_TEST_DATA"], "spreadsheetbench/spreadsheetbench_verified_400").absolute()
    rows = json.loads((whole / "dataset.json").read_text())
    root = tmp_path_factory.mktemp("sample")
    (root / "spreadsheet").symlink_to(whole / "spreadsheet")
    wanted = IRREGULAR | USELESS | ORDINARY
    (root / "dataset.json").write_text(json.dumps([row for row in rows if str(row["id"]) in wanted]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVHARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        try:
            SpreadsheetBenchEnv().preflight({"data": str(root)})
        except InputError as error:
            if "nstall" not in str(error):
                raise
            pytest.skip(str(error))
        yield root


def test_usable_tasks_pass_with_their_golden_workbook(sample, tmp_path):
    env = {"name": "spreadsheetbench", "options": {"data": str(sample)}}
    study = write_study(tmp_path, env=env, tasks={"train": "all", "test": "all"}, limits={"workers": 1})
    report = json.loads(envharness("check", study, "--gold", "--json").stdout)
    usable = len(IRREGULAR | ORDINARY)
    assert (report["tasks"], report["gold_passed"], report["idle_passed"]) == (usable, usable, 0)
    assert SpreadsheetBenchEnv().left_out(env["options"]).keys() == USELESS


def test_the_reader_sees_what_openpyxl_sees(sample):
    from envharness.bridges.spreadsheetbench.dataset import read_problems
    from envharness.bridges.spreadsheetbench.grading import Golden

    for problem in read_problems(sample).values():
        path = problem.cases()[0].golden
        golden, book = Golden(problem, path), openpyxl.load_workbook(path, data_only=True)
        cells = {(sheet.title, *place): cell.value for sheet in book for place, cell in sheet._cells.items()}
        graded = {place: value for place, value in cells.items() if any(area.holds(place) for area in golden.areas)}
        assert golden.stored.values == {place: value for place, value in graded.items() if value is not None}, (
            problem.id
        )


AGENT = """
import random

class Hasty:
    '''Knows the solution, and only sometimes reads a refusal.'''

    def reset(self, seed):
        self.listens, self.moves = random.Random(seed).random() < 0.5, [{code!r}]

    def act(self, observation):
        if observation.text.startswith("[blocked]") and self.listens:
            self.moves = ["print(len(open('input.xlsx', 'rb').read()))", {code!r}]
        return {{"name": "run_python", "kwargs": {{"code": self.moves.pop(0)}}}} if self.moves else {{"name": "submit"}}
"""
LOOK_FIRST = """
class _Rules(Rules):
    def filter_action(self, action, env_state):
        if "output.xlsx" in action.kwargs.get("code", "") and env_state.runs == 0:
            return Blocked("Look at the workbook before you write one.")
        return action
"""


def test_rig_makes_an_easy_task_harder(sample, tmp_path):
    options = {"data": str(sample), "test_share": 0}
    with make("spreadsheetbench", **options, task_id="49036") as env:
        env.reset()
        (tmp_path / "agent.py").write_text(AGENT.format(code=env.gold_solution()[0].kwargs["code"]))
    (tmp_path / "candidates.jsonl").write_text(json.dumps({"rules_code": LOOK_FIRST, "in_env_actions": []}))
    study = write_study(
        tmp_path,
        env={"name": "spreadsheetbench", "options": options},
        tasks={"train": ["49036"], "test": ["13-1"]},
        policy={"model": "agent.py:Hasty", "max_steps": 4},
        designer={"candidates": "candidates.jsonl"},
        objective={"success_band": [0.05, 0.95]},
        rollouts={"observe": 3, "validate": 16, "stopping": "fixed", "audit": 0},
        limits={"workers": 1},
    )
    envharness("rig", study, "--out", tmp_path / "run")
    assert [candidate["decision"] for candidate in exported(tmp_path / "run", "candidates")] == ["accepted"]
    assert status(tmp_path / "run")["episodes"]["unscored"] == 0
