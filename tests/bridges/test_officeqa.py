"""Playing OfficeQA. The bulletins and questions made here are model-written."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest
import yaml
from commandline import envharness, exported, status, write_study

from envharness import Action, InputError, Setup, build_stack, check_env, dump_stack, make
from envharness.bridges.officeqa import OfficeQAEnv, bulletins

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("re2"), reason="the officeqa extra is not installed")
needs_data = pytest.mark.skipif(not os.environ.get("ENVHARNESS_TEST_DATA"), reason="ENVHARNESS_TEST_DATA is not set")

EXAMPLES = Path(__file__).parents[2] / "examples"
EARLY, LATE = "treasury_bulletin_1950_01.txt", "treasury_bulletin_1960_01.txt"
QUESTIONS = f"""\
uid,question,answer,source_files,difficulty,split
Q1,What were the customs receipts of 1949?,"7,415",{EARLY},easy,train
Q2,What were the customs receipts of 1959?,925,{LATE},hard,train
Q3,Which country borrowed most?,Norway,treasury_bulletin_1970_01.txt,hard,test
"""


@pytest.fixture
def data(tmp_path):
    (tmp_path / "bulletins").mkdir()
    (tmp_path / "bulletins" / EARLY).write_text("Receipts\n\fCustoms 7,415\nExcise 12\n")
    rows = ["Customs 925", "a" * 50_000 + " needle", *(f"row {number} {'.' * 60}" for number in range(3000))]
    (tmp_path / "bulletins" / LATE).write_text("\n".join(rows))
    (tmp_path / "officeqa_full.csv").write_text(QUESTIONS)
    return tmp_path


def started(data, **options):
    env = make("officeqa", data=str(data), **options)
    env.reset(seed=0)
    return env


def call(env, tool, **arguments):
    return env.step(Action(tool, arguments))


def shown(env, tool, **arguments):
    return call(env, tool, **arguments).observation.text


def test_a_question_is_answered_by_searching_and_reading(data):
    env = started(data)
    assert env.observe().data == {"goal": "What were the customs receipts of 1949?"}
    assert shown(env, "glob", pattern="**/*195*") == EARLY
    assert shown(env, "grep", pattern="^.?customs") == f"{EARLY}:2: Customs 7,415\n{LATE}:1: Customs 925"
    assert shown(env, "grep", pattern="customs", ignore_case=False) == "No line matches."
    assert len(shown(env, "grep", pattern="Customs|Excise", path=EARLY, context=1).splitlines()) == 3
    assert shown(env, "read", path=EARLY, offset=3) == f"{EARLY}, lines 3 to 3 of 3\n3: Excise 12"
    state = env.get_env_state()
    assert (state.files_read, state.files_matched, len(state.searches)) == ([EARLY], [EARLY, LATE], 3)
    assert not env.evaluate().success
    response = call(env, "answer", text=7415)
    assert (response.terminated, response.reward, env.evaluate().metrics) == (True, 1, {"exact_match": 1, "f1": 1})


def test_there_is_one_try_and_the_tolerance_decides_it(data):
    strict, lenient = started(data), started(data, tolerance=0.01)
    for env in (strict, lenient):
        assert call(env, "answer", text="7,400").terminated
        assert call(env, "answer", text="7,415").info["invalid"]
    assert not strict.evaluate().success
    assert lenient.evaluate().success and lenient.evaluate().metrics["exact_match"] == 0


def test_no_path_leaves_the_bulletins(data):
    env = started(data)
    for path in ("../officeqa_full.csv", "officeqa_full.csv", str(data / "officeqa_full.csv"), "../*", "..", "\0"):
        assert call(env, "read", path=path).info["invalid"]
        assert call(env, "grep", pattern="Norway", path=path).info["invalid"]
        assert "officeqa_full" not in shown(env, "glob", pattern=path)


def test_questions_kept_among_the_bulletins_cannot_be_read(data):
    (data / "bulletins" / "questions.txt").write_text(QUESTIONS)
    env = started(data, questions="bulletins/questions.txt")
    assert shown(env, "glob", pattern="*").split() == [EARLY, LATE]
    assert shown(env, "grep", pattern="Norway") == "No line matches."


def test_output_is_bounded_and_says_so(data):
    env = started(data)
    read, found = shown(env, "read", path=LATE, limit=10**9), shown(env, "grep", pattern="x*", context=20)
    assert max(len(read), len(found)) < bulletins.MAX_OUTPUT_CHARACTERS + 200
    assert read.splitlines()[0] == f"{LATE}, lines 1 to {len(read.splitlines()) - 1} of 3002"
    assert "there is more" in found.splitlines()[-1]
    assert shown(env, "grep", pattern="needle").endswith("aaa needle")


def test_patterns_that_backtracking_would_never_finish_are_answered(data):
    env = started(data)
    assert shown(env, "grep", pattern="(a+)+b") == "No line matches."
    assert shown(env, "glob", pattern="*_" * 200 + "x").startswith("No bulletin matches")


def test_a_search_gives_up_at_its_deadline(data, monkeypatch):
    monkeypatch.setattr(bulletins, "SEARCH_SECONDS", -1)
    assert "took too long" in shown(started(data), "grep", pattern="Customs")


@pytest.mark.parametrize(
    ("tool", "arguments", "hint"),
    [
        ("grep", {"pattern": "("}, "Bad pattern"),
        ("grep", {"pattern": "a(?=b)"}, "Lookaround"),
        ("grep", {"pattern": ".{1,1000}x"}, "too complex"),
        ("grep", {"pattern": ""}, "1 to 500"),
        ("grep", {"pattern": "a", "context": 99}, "context"),
        ("read", {"path": EARLY, "offset": 10**30}, "only 3 lines"),
        ("read", {}, "path"),
        ("answer", {"text": " "}, "empty"),
        ("bash", {"command": "ls"}, "no tool 'bash'"),
    ],
)
def test_a_mistake_is_answered(data, tool, arguments, hint):
    response = started(data).step(Action(tool, arguments))
    assert response.info["invalid"] and not response.done and hint in response.observation.text


def test_rules_and_checkpoints_get_no_gold_answer(data):
    env = started(data)
    visible = env.get_env_state().model_dump_json() + json.dumps(dump_stack(env)["env"]) + env.observe().text
    assert "7,415" not in visible and EARLY not in env.get_env_state().model_dump_json()


def test_after_a_setup_the_start_stands_alone_and_can_be_saved(data):
    env = Setup(make("officeqa", data=str(data)), [Action("read", {"path": EARLY})])
    start = env.reset(seed=0).observation.text
    assert "receipts of 1949" in start and "Excise 12" in start and env.get_env_state().step_count == 0
    assert build_stack(json.loads(json.dumps(dump_stack(env)))).observe().text == start


def test_the_bridge_is_sound_and_no_counter_reaches_a_held_out_question(data):
    assert check_env("officeqa", {"data": str(data)}) == []
    env = make("officeqa", data=str(data))
    assert {env.reset(seed=seed).info["task_id"] for seed in range(10)} == {"Q1", "Q2"}
    held_out = env.list_tasks()[2]
    assert (held_out.split, held_out.task_type) == ("test", "hard")
    assert env.reset(seed=held_out.task_idx).info["task_id"] == "Q3"


def test_preflight_names_what_is_missing(data, monkeypatch):
    preflight = OfficeQAEnv().preflight
    unknown, lacking = preflight({"data": str(data), "tolerence": 0.1})
    assert "Did you mean 'tolerance'" in unknown and "1 of 3 questions" in lacking and "Q3" in lacking
    for options, hint in [
        ({}, "needs the option `data`"),
        ({"data": str(data / "nowhere")}, "not a folder"),
        ({"data": str(data / "bulletins")}, "no CSV file"),
        ({"data": str(data), "task_id": "Q9"}, "no question 'Q9'"),
        ({"data": str(data), "tolerance": 5}, "tolerance"),
        ({"data": str(EXAMPLES / "officeqa")}, "no bulletins"),
    ]:
        with pytest.raises(InputError, match=hint):
            preflight(options)
    monkeypatch.setitem(sys.modules, "re2", None)
    with pytest.raises(InputError, match=r"\.\[officeqa\]"):
        preflight({"data": str(data)})


def example_options():
    options = yaml.safe_load((EXAMPLES / "officeqa.yaml").read_text())["env"]["options"]
    data = Path(os.environ["ENVHARNESS_TEST_DATA"], "officeqa").absolute()
    return {**options, "data": str(data), "questions": str(EXAMPLES / options["questions"])}


@needs_data
@pytest.mark.slow
def test_the_example_questions_pass_with_their_gold_solutions(tmp_path):
    env = {"name": "officeqa", "options": example_options()}
    study = write_study(tmp_path, env=env, tasks={"train": "all", "test": "all"}, limits={"workers": 1})
    report = json.loads(envharness("check", study, "--gold", "--json").stdout)
    assert (report["tasks"], report["gold_passed"], report["idle_passed"]) == (8, 8, 0)


AGENT = """
import random, re

class Hasty:
    '''Finds the figure, and only sometimes tries again when its answer is refused.'''

    def reset(self, seed):
        self.persists, self.figure = random.Random(seed).random() < 0.5, None

    def act(self, observation):
        if found := re.search(r"rate peaked at ([\\d.]+)", observation.text):
            self.figure = found[1]
        if observation.text.startswith("[blocked]") and self.persists:
            return {"name": "read", "kwargs": {"path": "treasury_bulletin_2020_12.txt"}}
        if self.figure:
            return {"name": "answer", "kwargs": {"text": self.figure}}
        return {"name": "grep", "kwargs": {"pattern": "unemployment rate peaked", "path": "*2020_12*"}}
"""
READ_FIRST = """
class _Rules(Rules):
    def filter_action(self, action, env_state):
        if action.name == "answer" and not env_state.files_read:
            return Blocked("Read the source before you answer.")
        return action
"""


@needs_data
@pytest.mark.slow
def test_rig_makes_an_easy_question_harder(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "candidates.jsonl").write_text(json.dumps({"rules_code": READ_FIRST, "in_env_actions": []}))
    study = write_study(
        tmp_path,
        env={"name": "officeqa", "options": {**example_options(), "test_share": 0}},
        tasks={"train": ["MW01"], "test": ["MW02"]},
        policy={"model": "agent.py:Hasty", "max_steps": 5},
        designer={"candidates": "candidates.jsonl"},
        objective={"success_band": [0.05, 0.95]},
        rollouts={"observe": 3, "validate": 16, "stopping": "fixed", "audit": 0},
        limits={"workers": 1},
    )
    envharness("rig", study, "--out", tmp_path / "run")
    assert [candidate["decision"] for candidate in exported(tmp_path / "run", "candidates")] == ["accepted"]
    assert status(tmp_path / "run")["episodes"]["unscored"] == 0
