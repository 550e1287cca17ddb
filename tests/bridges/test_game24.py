import json

import pytest

import envharness
from envharness import Action, InputError


def started(seed):
    env = envharness.make("game24")
    env.reset(seed=seed)
    return env


def dealt(*numbers):
    state = {"dealt": numbers, "numbers": numbers}
    return envharness.build_stack({"schema_version": 1, "env": {"type": "game24", "state": state}})


def combine(left, operation, right):
    return Action("combine", {"left": left, "operation": operation, "right": right})


def test_the_seed_picks_a_puzzle_that_gold_wins():
    puzzles = set()
    for seed in range(20):
        env = started(seed)
        assert env.observe() == started(seed).observe() and not env.evaluate().success
        puzzles.add(env.get_env_state().dealt)
        responses = [env.step(action) for action in env.gold_solution()]
        assert [(response.reward, response.terminated) for response in responses] == [(0, False), (0, False), (1, True)]
        assert env.evaluate().success
    assert len(puzzles) > 15


def test_arithmetic_is_exact():
    env = dealt("3", "3", "8", "8")  # in floating point, 8 / (3 - 8 / 3) misses 24
    for action in [combine(8, "/", 3), combine(3, "-", "8/3"), combine("8", "/", "1/3")]:
        assert not env.step(action).info["invalid"]
    assert env.evaluate().success


def test_24_with_numbers_left_over_is_not_a_win():
    env = dealt("4", "6", "1", "1")
    assert not env.step(combine(4, "*", 6)).terminated
    assert "24" in env.get_env_state().numbers and not env.evaluate().success


@pytest.mark.parametrize(
    "action",
    [
        combine(5, "+", 5),
        combine(7, "+", 5),
        combine(5, "/", 0),
        combine(5, "^", 2),
        Action("combine", {"left": "5"}),
        Action("guess"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(action):
    env = dealt("0", "2", "5", "12")
    before = env.observe().text
    response = env.step(action)
    assert response.info["invalid"] and not response.done
    assert response.observation.text.endswith(f"\n{before}") and env.observe().text == before


def test_every_admissible_action_is_accepted():
    actions = dealt("0", "2", "2", "12").admissible_actions()
    assert len(actions) == 7 * 4 - 2 + 1  # ordered pairs by operations, less two divisions by zero, and restart
    assert not any(dealt("0", "2", "2", "12").step(action).info["invalid"] for action in actions)


def test_restart_recovers_from_a_dead_end():
    env = dealt("4", "6", "1", "1")
    start = env.observe()
    for action in [combine(1, "-", 1), combine(0, "*", 4), combine(0, "*", 6)]:
        assert not env.step(action).done
    assert env.admissible_actions() == [Action("restart")]
    assert env.step(Action("restart")).observation == start


def test_a_checkpoint_resumes_mid_episode():
    env = started(3)
    first, *rest = env.gold_solution()
    env.step(first)
    loaded = envharness.build_stack(json.loads(json.dumps(envharness.dump_stack(env))))
    assert loaded.observe() == env.observe()
    assert [loaded.step(action) for action in rest][-1].terminated


def test_the_state_is_a_copy():
    env = started(0)
    env.get_env_state().numbers = ("24",)
    assert not env.evaluate().success


def test_bad_use_is_refused():
    with pytest.raises(InputError, match="Remove target"):
        envharness.make("game24", target=10).reset(seed=0)
    with pytest.raises(InputError, match="reset"):
        envharness.make("game24").step(Action("restart"))
    with pytest.raises(InputError, match="does not load"):
        dealt(None)
