"""Playing ALFWorld through the bridge. Small games keep translation short."""

import dataclasses
import importlib.util
import json
import os
from pathlib import Path

import pytest

from envharness import Action, InputError, build_stack, dump_stack, make
from envharness.bridges.alfworld import AlfworldEnv

DATA = Path(os.environ.get("ENVHARNESS_TEST_DATA", ""), "alfworld").absolute()
GAMES = DATA / "json_2.1.1"

pytestmark = [
    pytest.mark.skipif(not os.environ.get("ENVHARNESS_TEST_DATA"), reason="ENVHARNESS_TEST_DATA is not set"),
    pytest.mark.skipif(not importlib.util.find_spec("alfworld"), reason="the alfworld extra is not installed"),
]


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVHARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def tasks():
    return make("alfworld", data=str(DATA)).list_tasks()


@pytest.fixture(scope="module")
def walkthroughs():
    rows = map(json.loads, (DATA / "walkthroughs.jsonl").read_text().splitlines())
    return {"/".join(row["game"].split("/")[1:4]): row["actions"] for row in rows}


@pytest.fixture(scope="module")
def smallest(tasks, walkthroughs):
    """For each task type, the id of its smallest game with a walkthrough."""
    known = [task for task in tasks if task.instance_id in walkthroughs]
    known.sort(key=lambda task: (GAMES / task.instance_id / "game.tw-pddl").stat().st_size, reverse=True)
    return {task.task_type: task.instance_id for task in known}


@pytest.fixture
def task_id(smallest):
    return smallest["pick_and_place_simple"]


def started(task_id, data=DATA, **options):
    env = make("alfworld", data=str(data), **options)
    env.reset(options={"task_id": task_id})
    return env


def do(env, text):
    return env.step(Action("do", {"text": text}))


def wins(env, commands):
    responses = [do(env, command) for command in commands]
    assert not any(response.info["invalid"] for response in responses)
    assert not any(response.done or response.reward for response in responses[:-1])
    return responses[-1].terminated and responses[-1].reward == 1 and env.evaluate().success


def test_walkthroughs_and_gold_solutions_win_for_each_type(smallest, walkthroughs, tasks):
    briefs = {task.instance_id: task.brief for task in tasks}
    for task_id in smallest.values():
        env = started(task_id, planner_seconds=0)
        assert env.observe().data["goal"] == briefs[task_id]
        assert env.observe().text.endswith(briefs[task_id])
        assert not env.evaluate().success
        assert wins(env, walkthroughs[task_id])
        assert wins(started(task_id), env.gold_solution())


@pytest.mark.slow
@pytest.mark.exhaustive
def test_every_walkthrough_wins(walkthroughs):
    assert [task_id for task_id, commands in walkthroughs.items() if not wins(started(task_id), commands)] == []


def test_refused_actions_change_nothing(task_id):
    env = started(task_id)
    commands = env.admissible_actions()
    for action, text in [
        (Action("do", {"text": "dance"}), "Nothing happens."),
        (Action("do", {"text": 7}), "Nothing happens."),
        (Action("do"), "Bad arguments"),
        (Action("go", {"text": "look"}), "no tool 'go'"),
    ]:
        response = env.step(action)
        assert response.info["invalid"] and not response.done
        assert text in response.observation.text
        assert env.admissible_actions() == commands
    assert not any(do(env, " look\n").info["invalid"] or do(env, "look").done for _ in range(100))


def test_episodes_of_one_game_share_nothing(task_id, walkthroughs):
    idle, busy = started(task_id), started(task_id)
    before = idle.get_env_state()
    busy.admissible_actions().clear()
    busy.observe().data["admissible_commands"].clear()
    busy.get_env_state().admissible_commands.clear()
    assert busy.get_env_state() == before
    assert wins(busy, walkthroughs[task_id])
    assert idle.get_env_state() == before == started(task_id).get_env_state()


def test_state_holds_only_what_was_shown(task_id, walkthroughs):
    env, shown = started(task_id), ""
    assert env.get_env_state().seen == {}
    for count, command in enumerate(walkthroughs[task_id], start=1):
        shown += do(env, command).observation.text
        state = env.get_env_state()
        assert all(name in shown for name in state.seen)
        assert (state.step_count, state.last_command) == (count, command)
        if command.startswith("take "):
            thing, place = command.removeprefix("take ").split(" from ")
            assert (state.inventory, state.location) == ([thing], place)
            assert thing not in state.seen
    assert state.won and state.inventory == []
    assert state.seen[thing] == state.location == state.visited[-1]
    described = [line.partition(":")[0] for line in env.env_state_schema().splitlines()]
    assert described == list(json.loads(json.dumps(dataclasses.asdict(state))))


def test_observation_stands_alone_after_a_replay(task_id, walkthroughs):
    env = started(task_id)
    intro = env.observe().text
    env.notify_replay_complete()
    assert env.observe().text == intro
    *replayed, last = walkthroughs[task_id]
    for command in replayed:
        do(env, command)
    env.notify_replay_complete()
    state, text = env.get_env_state(), env.observe().text
    assert text.startswith(intro)
    assert state.location in text.removeprefix(intro)
    assert f"You are carrying: a {state.inventory[0]}." in text
    assert (state.step_count, state.visited) == (0, [state.location])
    assert wins(env, [last])


@pytest.mark.parametrize("briefed", [False, True])
def test_checkpoint_resumes_mid_episode(task_id, walkthroughs, briefed):
    env = started(task_id)
    *first, second_last, last = walkthroughs[task_id]
    for command in first:
        do(env, command)
    if briefed:
        env.notify_replay_complete()
    for command in (second_last, "dance"):
        do(env, command)
    restored = build_stack(json.loads(json.dumps(dump_stack(env))))
    assert restored.observe() == env.observe()
    assert restored.get_env_state() == env.get_env_state()
    assert dump_stack(restored) == dump_stack(env)
    assert wins(restored, [last])


def test_empty_and_bad_saved_states(task_id):
    env = AlfworldEnv.from_state({})
    assert env.save_state() == {}
    assert not env.evaluate().success
    with pytest.raises(InputError, match="reset"):
        do(env, "look")
    env.reset(options={"data": DATA, "task_id": task_id})
    with pytest.raises(InputError, match="refuses 'dance'"):
        AlfworldEnv.from_state({**env.save_state(), "accepted": ["dance"]})
    with pytest.raises(InputError, match="Bad alfworld state"):
        AlfworldEnv.from_state({"accepted": 3})
