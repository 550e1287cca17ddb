import copy
import dataclasses
import json
import os
import random
import subprocess
import sys
from collections import Counter

import pytest

import envharness
from envharness import Action, InputError

TASKS = envharness.make("household").list_tasks()
UNLISTED_SEEDS = [*range(len(TASKS), len(TASKS) + 600), 2**31 - 1, 2**70]


def started(seed):
    env = envharness.make("household")
    env.reset(seed=seed)
    return env


def do(env, text):
    return env.step(Action("do", {"text": text}))


def play(env, commands):
    responses = [do(env, command) for command in commands]
    assert not any(response.info["invalid"] for response in responses), commands
    return responses


def wander(env, rng, steps):
    for _ in range(steps):
        if commands := env.admissible_actions():
            do(env, rng.choice(commands))


def seeds_of(task_type):
    return [task.task_idx for task in TASKS if task.task_type == task_type][:10]


def layout(seed):
    return frozenset(started(seed).get_env_state().contents)


def test_tasks_have_unique_ids_and_every_type_is_in_both_splits():
    assert Counter(task.split for task in TASKS) == {"train": 600, "test": 240}
    assert len({task.task_idx for task in TASKS}) == len({task.instance_id for task in TASKS}) == len(TASKS)
    assert len({(task.split, task.task_type) for task in TASKS}) == 12
    assert envharness.make("household").list_tasks(limit=3) == TASKS[:3]


def test_a_listed_task_is_the_one_that_its_seed_starts():
    for task in TASKS[::13]:
        env = started(task.task_idx)
        assert env.observe().data["goal"] == task.brief
        assert env.get_env_state().task_type == task.task_type


def test_no_training_seed_has_a_test_layout():
    held_out = {layout(task.task_idx) for task in TASKS if task.split == "test"}
    training = {layout(seed) for seed in [task.task_idx for task in TASKS if task.split == "train"] + UNLISTED_SEEDS}
    assert len(held_out) > 100
    assert not held_out & training
    assert {len(receptacles) for receptacles in training} == set(range(5, 11))


def test_no_task_starts_solved_and_gold_wins_each_on_its_last_step():
    for seed in [task.task_idx for task in TASKS] + UNLISTED_SEEDS:
        env = started(seed)
        assert not do(env, "look").terminated and not env.evaluate().success
        *before, last = play(env, env.gold_solution())
        assert not any(response.done or response.reward for response in before)
        assert (last.reward, last.terminated, env.evaluate().success) == (1, True, True)
        assert 3 <= len(before) + 1 <= 12


def test_gold_is_from_the_start_wherever_the_episode_is():
    env = started(8)
    gold = env.gold_solution()
    play(env, gold[:3])
    assert env.gold_solution() == gold


def test_wanted_objects_start_both_in_the_open_and_shut_away():
    shut_away = [started(task.task_idx).gold_solution()[1].startswith("open") for task in TASKS]
    assert 0.1 < sum(shut_away) / len(shut_away) < 0.5


def every_command(state):
    things = [thing for held in state.contents.values() for thing in held] + [state.holding or "mug 9"]
    commands = ["look", "inventory", "use desklamp 1", "", "dance"]
    for place in state.contents:
        commands += [f"{verb} {place}" for verb in ("go to", "open", "close")]
        for verb, joint in [("take", "from"), ("move", "to"), ("clean", "with"), ("heat", "with"), ("cool", "with")]:
            commands += [f"{verb} {thing} {joint} {place}" for thing in things]
    return commands


@pytest.mark.parametrize("seed", range(12))
def test_exactly_the_admissible_commands_are_accepted(seed):
    env, rng = started(seed), random.Random(seed)
    play(env, env.gold_solution()[: seed % 3 + 1])
    for _ in range(5):
        state, admissible = env.get_env_state(), env.admissible_actions()
        for command in admissible:
            assert not do(type(env).from_state(env.save_state()), command).info["invalid"]
        for command in set(every_command(state)) - set(admissible):
            assert do(env, command).info["invalid"], command
        assert dataclasses.replace(env.get_env_state(), step_count=state.step_count) == state
        wander(env, rng, 3)


def test_commands_ignore_case_and_spacing():
    env = started(0)
    command = env.admissible_actions()[0]
    assert not do(env, f"  {command.upper().replace(' ', '  ')}\n").info["invalid"]


@pytest.mark.parametrize("action", [Action("look"), Action("do"), Action("do", {"text": ["look"]})])
def test_a_malformed_action_is_refused_and_not_an_error(action):
    response = started(0).step(action)
    assert response.info["invalid"] and "do(text)" in response.observation.text


def test_a_closed_container_hides_what_is_in_it():
    env = next(env for env in map(started, range(100)) if env.gold_solution()[1].startswith("open"))
    walk, open_it, take = env.gold_solution()[:3]
    wanted = env.get_env_state().goal_object
    assert wanted not in do(env, walk).observation.text
    assert do(env, take).info["invalid"]
    assert wanted in do(env, open_it).observation.text


@pytest.mark.parametrize("verb", ["clean", "heat", "cool"])
def test_an_untreated_object_does_not_win(verb):
    for seed in seeds_of(f"{verb}_and_place"):
        env = started(seed)
        play(env, [command for command in env.gold_solution() if not command.startswith(verb)])
        assert not env.evaluate().success


def test_cooling_undoes_heating():
    env = started(seeds_of("heat_and_place")[0])
    gold = env.gold_solution()
    play(env, gold[: next(index for index, command in enumerate(gold) if command.startswith("heat")) + 1])
    thing = env.get_env_state().holding
    play(env, ["go to fridge 1", f"cool {thing} with fridge 1"])
    assert env.get_env_state().conditions == {thing: ["cold"]}


def test_the_lamp_may_be_lit_before_the_object_is_fetched():
    for seed in seeds_of("look_under_lamp"):
        env = started(seed)
        play(env, [f"go to {env.get_env_state().lamp_at}", "use desklamp 1"])
        assert not env.evaluate().success
        for command in env.gold_solution():
            do(env, command)
        assert env.evaluate().success


def test_placing_the_same_object_twice_is_not_placing_two():
    env = started(seeds_of("pick_two_and_place")[0])
    gold = env.gold_solution()
    first_move = next(command for command in gold if command.startswith("move"))
    play(env, gold[: gold.index(first_move) + 1])
    play(env, [first_move.replace("move", "take").replace(" to ", " from "), first_move])
    assert not env.evaluate().success


def test_a_win_is_final_and_rewarded_once():
    env = started(0)
    play(env, env.gold_solution())
    after = do(env, "look")
    assert (after.terminated, after.reward, after.info["invalid"]) == (True, 0, True)
    assert env.evaluate().success and env.admissible_actions() == []


def test_after_a_replay_the_observation_stands_alone():
    env = started(seeds_of("clean_and_place")[0])
    play(env, env.gold_solution()[:-1])
    env.notify_replay_complete()
    state, text = env.get_env_state(), env.observe().text
    assert state.step_count == 0
    for part in [state.room, state.goal, f"at {state.location}", f"hold {state.holding} (clean)", *state.contents]:
        assert part in text


@pytest.mark.parametrize("seed", range(18))
def test_a_checkpoint_resumes_mid_episode(seed):
    env = started(seed)
    play(env, env.gold_solution()[:-1])
    if seed % 2:
        env.notify_replay_complete()
    wander(env, random.Random(seed), seed // 2)
    loaded = envharness.build_stack(json.loads(json.dumps(envharness.dump_stack(env))))
    for _ in range(2):
        assert (loaded.observe(), loaded.get_env_state()) == (env.observe(), env.get_env_state())
        for each in (env, loaded):
            wander(each, random.Random(0), 20)


def test_the_state_is_a_described_copy():
    env = started(seeds_of("clean_and_place")[0])
    play(env, env.gold_solution()[:-1])
    state = env.get_env_state()
    before = copy.deepcopy(state)
    assert [line.split(":")[0] for line in env.env_state_schema().splitlines()] == list(vars(state))
    for part in [*state.contents.values(), *state.conditions.values(), state.closed, state.admissible_commands]:
        part.clear()
    assert env.get_env_state() == before


def test_episodes_do_not_depend_on_hash_order():
    script = (
        "import envharness\n"
        "env = envharness.make('household')\n"
        "for seed in range(570, 630):\n"
        "    print(env.reset(seed), env.get_env_state())\n"
        "    print([env.step(envharness.Action('do', {'text': text})) for text in env.gold_solution()])"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": order})
        for order in "12"
    )
    assert first == second and b"The task is done" in first


def test_an_empty_state_loads_as_an_environment_that_awaits_reset():
    env = type(started(0)).from_state({})
    assert env.save_state() == {}
    for call in (env.observe, env.evaluate, lambda: do(env, "look")):
        with pytest.raises(InputError, match="reset"):
            call()
    assert env.reset(seed=4).observation == started(4).observe()


@pytest.mark.parametrize("seed", [-1, 1.5, "3"])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(InputError, match="whole number"):
        started(seed)


def test_options_are_refused():
    with pytest.raises(InputError, match="Remove rooms"):
        envharness.make("household", rooms=3).reset(seed=0)


@pytest.mark.parametrize("state", [{"seed": -1}, {"commands": []}, {"seed": 0, "commands": ["fly"]}])
def test_a_bad_saved_state_is_refused(state):
    with pytest.raises(InputError, match="Bad household state"):
        envharness.build_stack({"schema_version": 1, "env": {"type": "household", "state": state}})
