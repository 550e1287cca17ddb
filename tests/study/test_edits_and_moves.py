"""A figure belongs to the code that made it, wherever the project lies."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from commandline import envharness, exported, status, write_study
from corridor import Corridor, Walker, study
from standins.chat import ChatServer

from envharness import (
    InputError,
    Link,
    Study,
    build_stack,
    environments,
    load_checkpoint,
    load_study,
    make,
    read_episodes,
    run_status,
    run_study,
    save_checkpoint,
)
from envharness.policies.builders import Linear

pytestmark = pytest.mark.slow
AGENT = "from words import WORD\nclass A:\n    def act(self, observation):\n        return WORD\n"
ARMS = {"arms": [], "repeats": 1, "curve": 0, "gold_control": False}


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    shutil.copy(Path(__file__).parents[1] / "corridor.py", folder / "world.py")
    (folder / "a.py").write_text(AGENT.replace("words", name := f"words_{tmp_path.name}"))
    (folder / f"{name}.py").write_text('WORD = "forward"')
    write_study(folder, env="world.py:Corridor", policy="a.py:A", tasks={"train": 2, "test": 4}, limits={"workers": 1})
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return folder


def rate(project, out="run", **options):
    return run_study(load_study(project / "study.yaml"), project / out, "eval", **options).comparison.arms["none"].rate


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_edited_agent_is_refused_by_name_until_the_edit_is_accepted(project):
    command = "eval", project / "study.yaml", "--out", project / "run"
    assert "100.0%" in envharness(*command).stdout
    edit(project / "a.py", "return WORD", "return 'quit'")
    refusal = envharness(*command, code=2)
    assert "a.py (policy)" in refusal.stderr and "--accept-edits" in refusal.stderr and not refusal.stdout
    envharness(*command, "--accept-edits")
    envharness(*command)


@pytest.mark.parametrize("file", ["words_*.py", "a.py"])
def test_a_notebook_plays_the_edited_code_and_not_what_it_had_imported(project, file):
    assert rate(project) == 1
    path = next(project.glob(file))
    edit(path, *(('"forward"', '"quit"') if "words" in file else ("return WORD", "return 'no'")))
    with pytest.raises(InputError, match=path.name):
        rate(project)
    assert rate(project, "other") == 0


def test_other_line_endings_are_no_edit_and_an_edited_bridge_is(project):
    rate(project)
    (project / "world.py").write_bytes((project / "world.py").read_bytes().replace(b"\n", b"\r\n"))
    assert rate(project) == 1
    edit(project / "world.py", '"door": 2 +', '"door": 20 +')
    with pytest.raises(InputError, match=r"world\.py \(env\)"):
        rate(project)


def test_a_bridge_edited_during_a_run_reaches_no_new_worker(project):
    edit(project / "world.py", '"inline"', '"process"')
    crash = "        open(__file__, 'a').write('# edited')\n        __import__('os')._exit(1)\n"
    edit(project / "world.py", "    def step(self, action):\n", f"    def step(self, action):\n{crash}")
    with pytest.raises(InputError, match=r"world\.py was edited during the run"):
        rate(project)


def test_an_edited_learner_is_refused_by_run_alone(project):
    (project / "mine.py").write_text(
        "from envharness import Learner\nclass L(Learner):\n"
        "    async def learn(self, training):\n        return training.agent\n"
    )
    sections = {"env": "world.py:Corridor", "policy": "a.py:A", "learner": "mine.py:L", "comparison": ARMS}
    path = write_study(project, **sections, tasks={"train": 1, "test": 1}, limits={"workers": 1})
    run_study(load_study(path), project / "run")
    edit(project / "mine.py", "training.agent", "training.policy")
    assert rate(project) == 1
    with pytest.raises(InputError, match=r"mine\.py \(learner\)"):
        run_study(load_study(path), project / "run")


def test_an_object_with_other_attributes_or_methods_is_another_agent(tmp_path):
    def agent(word, shouts=False):
        class Says:
            act = (lambda self, observation: self.word.upper()) if shouts else (lambda self, observation: self.word)

        made = Says()
        made.word = word
        return study(policy=made, tasks={"test": 1})

    run_study(agent("forward"), tmp_path, "eval")
    run_study(agent("forward"), tmp_path, "eval")
    for other, named in ((agent("quit"), "the attributes of"), (agent("forward", shouts=True), "the class")):
        with pytest.raises(InputError, match=f"{named} .*Says"):
            run_study(other, tmp_path, "eval")


@pytest.mark.parametrize("ours", ["engine", "families", "Linear"])
def test_a_change_in_our_own_behaviour_is_refused(tmp_path, monkeypatch, ours):
    settings = study(policy="linear", tasks={"train": 1, "test": 1})
    run_study(settings, tmp_path, "eval")
    if constant := {"engine": "REVISION", "families": "FAMILIES_REVISION"}.get(ours):
        monkeypatch.setattr(f"envharness.study.resuming.{constant}", 999)
    else:
        monkeypatch.setattr(Linear, "revision", 999, raising=False)
    with pytest.raises(InputError, match=f"envharness's own {ours}"):
        run_study(settings, tmp_path, "eval")


def test_unset_keys_come_from_the_stored_study_and_say_so(project):
    command = "eval", project / "study.yaml", "--out", project / "run"
    sections = {"env": "world.py:Corridor", "policy": "a.py:A", "tasks": {"test": 2}}
    write_study(project, **sections, rollouts={"evaluate": 7})
    envharness(*command)
    write_study(project, **sections)
    assert "rollouts.evaluate is 7" in envharness(*command).stderr
    assert status(project / "run")["episodes"]["success"] == 14
    write_study(project, **sections, rollouts={"evaluate": 3})
    assert "rollouts.evaluate: was 7, is 3" in envharness(*command, code=2).stderr


@pytest.mark.parametrize("original_stays", [False, True])
def test_a_moved_project_resumes_and_exports_without_buying_anything_again(project, tmp_path, original_stays):
    def answer(request):
        return f"<action>{'quit' if len(server.requests) % 9 == 0 else 'forward'}</action>"

    (project / "data").mkdir()
    (project / "rows.jsonl").write_text(json.dumps({"chain": {"partners": ["hall4x"]}, "task": "hall0x"}))
    with ChatServer(answer) as server:
        write_study(
            project,
            env={"name": "world.py:Corridor", "options": {"data": "./data"}},
            policy={"model": "openai/any", "base_url": server.base_url, "action_format": "text"},
            designer={"candidates": "rows.jsonl"},
            tasks={"train": [0, 4]},
            limits={"workers": 1, "concurrency": 1},
        )
        run_study(load_study(project / "study.yaml"), project / "run", "rig")
        bought, played, moved = len(server.requests), list(read_episodes(project / "run")), tmp_path / "a/b"
        (shutil.copytree if original_stays else shutil.move)(project, moved)
        for _ in range(2):
            (chain,) = environments(moved / "run", kept=False)
            assert str(project) not in json.dumps(chain) and json.dumps(chain).count(f"{moved}/data") == 2
            run_study(load_study(moved / "study.yaml"), moved / "run", "rig")
    assert len(server.requests) == bought and list(read_episodes(moved / "run")) == played


def test_other_data_of_the_same_name_is_refused(tmp_path):
    def run(version):
        (tmp_path / version / "data").mkdir(parents=True)
        env = {"name": study().env.name, "options": {"data": str(tmp_path / version / "data")}}
        run_study(study(env=env, tasks={"test": 1}), tmp_path / "run", "eval")

    run("first")
    with pytest.raises(InputError, match=r"env\.options\.data: was"):
        run("second")


def test_a_checkpoint_loads_the_bridge_of_the_copy_that_it_lies_in(project, tmp_path, monkeypatch):
    world = f"{project}/world.py:Corridor"
    link = Link(make(world), make(world))
    link.reset(seed=0)
    save_checkpoint(link, project / "saved/link.json")
    copy = shutil.copytree(project, tmp_path / "copy")
    edit(copy / "world.py", "Reach the door", "Find the door")
    env = load_checkpoint(copy / "saved/link.json")
    assert all("Find the door" in part.reset(seed=0).observation.text for part in env.parts)
    shutil.rmtree(project)
    monkeypatch.chdir(copy)
    assert "Find" in build_stack(json.loads((copy / "saved/link.json").read_text())).reset(seed=0).observation.text


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    settings = study(policy="linear", tasks={"train": 2, "test": 2}, learner={"steps": 200}, comparison=ARMS)
    run_study(settings, folder)
    return settings, folder


@pytest.mark.parametrize("command", ["eval", "rig"])
def test_another_command_leaves_a_finished_comparison_in_place(finished, tmp_path, command):
    folder = shutil.copytree(finished[1], tmp_path / "run")
    before = run_status(folder)
    run_study(finished[0], folder, command)
    after = run_status(folder)
    assert all(after[key] == before[key] for key in ("command", "complete", "arms", "differences"))


@pytest.mark.parametrize(("table", "kind"), [("episodes", "episodes"), ("records", "diagnoses"), (None, "episodes")])
def test_a_damaged_folder_is_named_without_a_traceback(finished, tmp_path, table, kind):
    folder = shutil.copytree(finished[1], tmp_path / "run")
    assert exported(folder, kind)
    if table:
        with sqlite3.connect(folder / "run.sqlite") as database:
            database.execute(f"UPDATE {table} SET body = substr(body, 1, 20)")
        database.close()
    else:
        whole = (folder / "run.sqlite").read_bytes()
        (folder / "run.sqlite").write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\xff"))
    for command in (["export", folder, kind], ["report", folder]):
        assert "run.sqlite" in envharness(*command, code=2).stderr


def test_a_bridge_class_stands_for_its_name(tmp_path):
    assert run_study(Study(env=Corridor, policy=Walker, tasks={"test": [40]}), tmp_path, "eval").scored == 3
