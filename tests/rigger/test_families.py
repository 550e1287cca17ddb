"""Families: writing, checking and saving them, and training on their variants."""

import json
import random
from collections import Counter

import pytest
from commandline import envharness, exported, write_study
from corridor import study
from standins.chat import ChatServer

from envharness import (
    Action,
    Family,
    InputError,
    Rejection,
    Result,
    Study,
    Task,
    build_stack,
    environments,
    load_families,
    read_episodes,
    run_study,
    save_families,
)
from envharness.adapters.curriculum import Group, TrainerCurriculum

STEPS_IN = """import random
STEPS = random.randint(1, 6 - LEVEL)
def choose(env_state, admissible, done):
    return "forward" if len(done) < STEPS and env_state.at < env_state.door - 1 else None
"""
CHOOSE = "def choose(env_state, admissible, done):\n    return "
WALK_IN = Family(name="walk-in", setup_code=STEPS_IN, narrate=True)
SHAKY = Family(name="shaky", ready_layers={"mishaps": {"fail": {"from": 0.1, "to": 0.5}}})
ELSEWHERE = Family(
    name="elsewhere", ready_layers={"misplace": {}, "rename": {"shuffle": [["shelf", "drawer", "desk"]]}}
)
ARMS = {"arms": [], "repeats": 1, "curve": 0, "gold_control": False}


def chore(seed):
    return Task(f"household-{seed}", "household", seed)


def started(environment, seed=0):
    env = Group(number=0, environment="", task=environment.task, layers=environment.layers, seed=0, max_steps=30).make()
    return env, env.reset(seed=seed).observation


def with_families(folder, *families, **sections):
    save_families(families, folder / "families.yaml")
    return study(**{"designer": {"families": str(folder / "families.yaml")}, "rollouts": {"audit": 0}, **sections})


@pytest.mark.parametrize("task", range(6))
def test_variants_differ_by_their_seed_alone_and_leave_the_task_to_do(task):
    def state(variant, episode):
        return started(ELSEWHERE.variant(chore(task), variant), episode)[0].get_env_state()

    states = [state(variant, 0) for variant in range(8)]
    assert states == [state(variant, 99) for variant in range(8)]
    assert len({json.dumps(one.contents) for one in states}) > 2
    assert not any(one.won or one.holding or one.conditions for one in states)


def test_levels_move_settings_and_code():
    fail = [SHAKY.variant(chore(0), 0, level).layers[0]["state"]["fail"] for level in range(1, 6)]
    assert fail == [0.1, 0.2, 0.3, 0.4, 0.5]
    task = Task("hall3x", study().env.name, 3)
    starts = {
        level: {started(WALK_IN.variant(task, seed, level))[0].get_env_state()["at"] for seed in range(30)}
        for level in (1, 5)
    }
    assert starts == {1: {1, 2, 3, 4}, 5: {1}}
    with pytest.raises(InputError, match="from 1 to 5"):
        SHAKY.variant(chore(0), 0, 6)


def test_a_file_of_families_is_readable_and_loads_as_it_was_saved(tmp_path):
    save_families([WALK_IN, SHAKY], path := tmp_path / "families.yaml")
    assert "setup_code: |\n    import random" in path.read_text()
    assert load_families(path) == [WALK_IN, SHAKY]
    text = path.read_text()
    for old, new, message in [
        ("version: 1", "version: 2", "format_version"),
        ("shaky", "walk-in", "two families"),
        ("narrate", "narate", "narate"),
    ]:
        path.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            load_families(path)


@pytest.mark.parametrize(
    ("family", "rejection", "reason"),
    [
        ({"setup_code": f"{CHOOSE}open('notes.txt').read()"}, "failed_check", "raised"),
        ({"setup_code": "def pick(): ..."}, "failed_check", "must define `def choose"),
        ({"setup_code": f"{CHOOSE}'forward'"}, "failed_check", "changes nothing"),
        ({"ready_layers": {"os.py:system": {}}}, "failed_check", "no ready-made layer"),
        ({"ready_layers": {"rename": {"shuffle": [["in", True]]}}}, "failed_check", "yes and no in quotes"),
        ({"task_types": ["upstairs"], "setup_code": STEPS_IN}, "failed_check", "No training task has the type"),
        ({"ready_layers": {"budget": {"max_steps": {"from": 2, "to": 1}}}}, "too_hard", "At level 1"),
        (
            {"rules_code": "class _Rules(Rules):\n    def filter_action(self, action, env_state):\n"
            "        return Action('do', {'text': 'forward'}) if LEVEL == 1 else action"},
            "failed_check",
            "play for the policy",
        ),
    ],
)  # fmt: skip
def test_an_unsound_family_is_rejected_with_the_reason(tmp_path, family, rejection, reason):
    settings = with_families(tmp_path, Family(name="bad", **family), tasks={"train": [2, 3]})
    result = run_study(settings, tmp_path / "run", "rig")
    (attempt,) = result.across.attempts
    assert attempt.rejection == Rejection(rejection) and reason in attempt.reason
    assert {task.note for task in result.tasks} == {"No accepted family fits it."}
    assert not list(environments(tmp_path / "run"))


@pytest.mark.slow
def test_rules_that_lie_in_wait_do_not_reject_a_variant_whose_setup_changes_the_task(tmp_path):
    rules = "class _Rules(Rules):\n    def filter_action(self, action, env_state):\n"
    rules += "        return Blocked('No.') if action.kwargs['text'] == 'back' else action"
    settings = with_families(tmp_path, WALK_IN.model_copy(update={"rules_code": rules}), tasks={"train": [2, 3, 6, 7]})
    assert any(result.accepted for result in run_study(settings, tmp_path / "run", "rig").tasks)


def test_a_family_that_ignores_its_seed_is_judged_on_distinct_rollouts(tmp_path):
    tight = Family(name="tight", ready_layers={"budget": {"max_steps": 1}})
    settings = with_families(tmp_path, tight, tasks={"train": [2, 3]})
    (attempt,) = run_study(settings, tmp_path / "run", "rig").across.attempts
    assert len(set(attempt.episodes)) == len(attempt.episodes) == 12


@pytest.mark.slow
def test_a_models_family_is_refined_then_accepted_and_its_variants_export_with_witnesses(tmp_path):
    def design(request):
        system, prompt = (message["content"] for message in request["messages"])
        if "<what>" in system:
            return "<weakness><name>Far doors</name><what>It quits early.</what><tasks>1, 2, 3</tasks></weakness>"
        body = f"<setup>{STEPS_IN}</setup>" if "reads the gold" in prompt else '<layers>{"head_start": {}}</layers>'
        return f"<family><change>Some steps in.</change>{body}</family>"

    with ChatServer(design) as server:
        designer = {"model": "openai/any", "base_url": server.base_url, "writes": "families"}
        result = run_study(study(designer=designer, tasks={"train": [2, 3, 6, 7, 10, 11]}), tmp_path, "rig")
    assert len(server.requests) == 3 and "head_start" not in str(server.requests[1])
    assert [one.rejection for one in result.across.attempts] == [Rejection.FAILED_CHECK, None]
    assert result.across.weaknesses[0].tasks == ["hall2x", "hall3x", "hall6x"]
    accepted = list(environments(tmp_path))
    assert len(accepted) >= 3
    for checkpoint in accepted:
        assert (checkpoint["metadata"]["family"], [one["type"] for one in checkpoint["harnesses"]]) == (
            "far-doors",
            ["setup"],
        )
        with build_stack({**checkpoint, "harnesses": []}) as bare:
            bare.reset()
            for action in checkpoint["metadata"]["witness"]["actions"]:
                bare.step(Action(**action))
            assert bare.evaluate().success
    (tmp_path / "again.yaml").write_text(envharness("export", tmp_path, "families").stdout)
    assert load_families(tmp_path / "again.yaml") == result.across.families


def test_a_familys_writer_sees_a_task_of_every_type_and_which_calls_its_hooks_miss(tmp_path):
    def design(request):
        weakness = "<weakness><name>Lost</name><what>It wanders.</what><tasks>1</tasks></weakness>"
        return weakness if "<what>" in request["messages"][0]["content"] else "<withdraw>No.</withdraw>"

    with ChatServer(design) as server:
        settings = {
            "env": "household",
            "tasks": {"train": 6, "test": 0},
            "policy": {"model": "linear", "max_steps": 3},
            "designer": {"model": "openai/any", "base_url": server.base_url, "writes": "families"},
            "rollouts": {"observe": 1, "audit": 0},
        }
        result = run_study(Study.model_validate(settings), tmp_path, "rig")
    system, prompt = (message["content"] for message in server.requests[1]["messages"])
    goals = {episode.task: episode.goal for episode in read_episodes(tmp_path)}
    shown = {one.task.type for one in result.tasks if goals[one.task.id] in prompt}
    assert shown == {one.task.type for one in result.tasks} and len(shown) > 2
    assert "No hook sees a call of an unknown tool" in system


@pytest.mark.slow
def test_the_diagnosis_decides_what_search_writes(tmp_path):
    def families(name, agent, tasks):
        across = run_study(
            study(
                policy=agent,
                tasks={"train": tasks},
                learner="grpo",
                rollouts={"audit": 0, "attempts": 3},
                designer={"writes": "families"},
            ),
            tmp_path / name,
            "rig",
        ).across
        return {attempt.weakness: attempt.family for attempt in across.attempts}

    class Mumbler:
        def act(self, observation):
            return "onward"

    quitting, mumbling = families("a", study().policy.model, [2, 3, 6]), families("b", Mumbler, [2, 3, 6])
    assert quitting.keys() == {"finishing", "stopping"} and quitting["stopping"].chain
    assert quitting["finishing"].task_types == ["far"]
    assert mumbling.keys() == {"finishing", "refusals"} and "mishaps" in mumbling["refusals"].ready_layers


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    comparison = {**ARMS, "arms": ["blind"], "curve": 2}
    sections = {"tasks": {"train": 6, "test": 2}, "learner": {"steps": 3000}, "comparison": comparison}
    settings = Study(env="household", policy="linear", rollouts={"evaluate": 1}, limits={"workers": 1}, **sections)
    return settings, folder, run_study(settings, folder).comparison


@pytest.mark.slow
def test_under_grpo_rigging_pays_only_for_observing_and_training_plays_fresh_variants(trained):
    played = list(read_episodes(trained[1]))
    assert {episode.phase for episode in played} == {"observe", "train", "test"}
    for arm in ("rigged", "blind"):
        layers = Counter(one.layers for one in played if one.phase == "train" and one.policy.startswith(f"{arm}/"))
        assert len(layers) > 10 and layers[""] < layers.total() / 2
    assert not any(episode.layers for episode in played if episode.phase == "test")
    accepted = exported(trained[1], "environments")
    assert accepted and all(one["metadata"]["witness"] and one["metadata"]["family"] for one in accepted)


@pytest.mark.slow
def test_search_renames_places_but_not_those_that_a_verb_needs(trained):
    (path := trained[1] / "families.yaml").write_text(envharness("export", trained[1], "families").stdout)
    family = next(one for one in load_families(path) if one.name == "by-heart")
    words, rename = family.ready_layers["rename"]["shuffle"][0], family.ready_layers["rename"]
    assert family.paced and list(family.ready_layers) == ["fewer_places", "misplace", "rename"]
    assert rename["linked"] == [["clean", "sinkbasin"], ["cool", "fridge"], ["heat", "microwave"]]
    assert rename["asked_as"] == {"cool": "cold", "heat": "hot"}
    assert {"shelf", "drawer"} <= set(words) and not {"fridge", "microwave", "sinkbasin", "go", "look"} & set(words)


@pytest.mark.slow
def test_search_answers_misused_things_with_starts_after_a_mistake(tmp_path):
    sections = {"tasks": {"train": 12, "test": 2}, "learner": {"steps": 3000}, "comparison": {**ARMS, "matched": False}}
    run_study(Study(env="household", policy="linear", limits={"workers": 1}, **sections), tmp_path)
    (path := tmp_path / "families.yaml").write_text(envharness("export", tmp_path, "families").stdout)
    family = next(one for one in load_families(path) if one.name == "recovering")
    assert family.paced and list(family.ready_layers) == ["fewer_places", "false_start", "rename"]
    starts = [one for one in read_episodes(tmp_path, phase="train") if "false_start" in str(one.layer_settings)]
    assert any(one.replayed and one.won for one in starts)


@pytest.mark.slow
def test_the_curve_is_over_the_budget_and_ends_at_the_main_result(trained):
    comparison = trained[2]
    half, whole = comparison.curve
    assert comparison.curve_over == "budget" and whole.arms["rigged"].rate == comparison.arms["rigged"].rate
    assert all(1500 <= arm.learning.steps < 2000 for arm in half.arms.values())
    envharness("report", trained[1])
    assert all(text in (trained[1] / "report.html").read_text() for text in ("Success over the budget", "trade names"))


@pytest.mark.slow
def test_the_papers_preset_and_skills_write_no_family(tmp_path):
    assert not run_study(
        study(policy="linear", preset="paper", tasks={"train": 2}), tmp_path / "a", "rig"
    ).across.attempts
    path = write_study(tmp_path, env="household", comparison={"arms": ["blind"]}, preset="paper")
    assert "needs families" in envharness("run", path, "--out", tmp_path / "b", code=2).stderr


@pytest.fixture(scope="module")
def curriculum(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    settings = with_families(folder, WALK_IN, tasks={"train": [2, 3, 6, 7]})
    run_study(settings, folder / "run", "rig")
    return lambda: TrainerCurriculum(settings, folder / "run")


def variants(curriculum, results, count):
    """The level and the seeds of each variant that is drawn, when every group ends in `results`."""
    found = []
    for _ in range(count):
        group = curriculum.next_group()
        curriculum.report(group, results)
        found += [tuple(map(int, group.environment.split(":")[1:]))] * ("walk-in" in group.environment)
    return found


WON, LOST = [Result(True, 3)] * 2, [Result(False, 3)] * 2


def test_a_family_rises_as_the_policy_copes_falls_as_it_fails_and_is_retired_when_it_teaches_nothing(curriculum):
    rising, falling = variants(curriculum(), WON, 200), variants(curriculum(), LOST, 200)
    assert [level for level, *_ in rising] == sorted(level for level, *_ in rising) and rising[-1][0] == 5
    assert falling[-1][0] == 1
    assert len(rising) == len(set(rising)) < 80


def test_variants_with_wins_and_losses_are_replayed_and_mutated(curriculum):
    drawn = variants(curriculum(), [*WON, *LOST], 300)
    assert len(drawn) > 200
    assert len(set(drawn)) < len(drawn)
    assert len({start for _, start, _ in drawn}) < len(set(drawn))


def test_a_paced_familys_caps_settle_where_the_policy_both_wins_and_loses(tmp_path):
    settings = with_families(tmp_path, WALK_IN.model_copy(update={"paced": True}), tasks={"train": [2, 3]})
    run_study(settings, tmp_path / "run", "rig")
    curriculum, needs, caps = TrainerCurriculum(settings, tmp_path / "run"), {"hall2x": 3, "hall3x": 6}, {}
    for _ in range(200):
        group = curriculum.next_group()
        cap = next((one["state"]["max_steps"] for one in group.layers if one["type"] == "budget"), group.max_steps)
        curriculum.report(group, [Result(needs[group.task.id] + more <= cap, 3) for more in (0, 1)])
        caps.setdefault(group.task.id, []).extend([cap] * ("walk-in" in group.environment))
    for task, least in needs.items():
        assert caps[task][0] == settings.max_steps and set(caps[task][-30:]) <= {least, least + 1}


@pytest.mark.slow
def test_many_tasks_are_each_observed_less_and_a_task_with_a_variant_is_not_confirmed(tmp_path, monkeypatch):
    def bare_rollouts(name, **rollouts):
        sections = {"tasks": {"train": 8, "test": 0}, "rollouts": {"audit": 0, **rollouts}}
        settings = Study(env="household", policy="linear", designer={"families": str(path)}, **sections)
        result = run_study(settings, tmp_path / name, "rig")
        played = Counter(one.task for one in read_episodes(tmp_path / name) if not one.layers)
        return {played[one.task.id] for one in result.tasks if one.accepted and one.needs is None}

    save_families([SHAKY], path := tmp_path / "families.yaml")
    monkeypatch.setattr("envharness.study.preflight._OBSERVED_IN_ALL", 48)
    assert (bare_rollouts("unset"), bare_rollouts("set", observe=4), bare_rollouts("own", survey=2)) == ({3}, {4}, {2})


def test_a_restored_curriculum_draws_the_same_variants(curriculum):
    def train(one, chance):
        for _ in range(60):
            yield (group := one.next_group())
            one.report(group, chance.choice([WON, LOST, [*WON, *LOST]]))

    saved, restored = curriculum(), curriculum()
    list(train(saved, random.Random(0)))
    restored.load_state_dict(json.loads(json.dumps(saved.state_dict())))
    assert list(train(restored, random.Random(1))) == list(train(saved, random.Random(1)))
