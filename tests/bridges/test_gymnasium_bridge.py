import json

import gymnasium
import pytest
import yaml
from commandline import envharness, exported, status, write_study
from served import EXAMPLES

from envharness import Action, InputError, Setup, build_stack, check_env, dump_stack, make

LAKE = {
    "id": "FrozenLake-v1",
    "make": {"is_slippery": False},
    "success": {"final_reward": 1},
    "actions": ["Left", "Down", "Right", "Up"],
}
ACROSS, INTO_A_HOLE = ["down", "down", "right", "down", "right", "right"], ["right", "down"]


class Riddle(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Text(40), gymnasium.spaces.Text(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.word = f"w{seed}"
        return f"Say{self.word}", {}

    def step(self, action):
        won = action == self.word
        return "Yes" if won else "No", float("nan" if action == "nan" else 0), won, False, {"is_success": won, "x": "y"}


gymnasium.register("Riddle-v0", Riddle, max_episode_steps=3, disable_env_checker=True)


def act(text):
    return Action("act", {"action": text})


def played(options, moves, seed=0):
    env = make("gymnasium", **options)
    env.reset(seed)
    return env, [env.step(act(move)) for move in moves]


@pytest.mark.parametrize(
    ("success", "wins"),
    [
        ({"final_reward": 1}, [True, False, False]),
        ({"terminated": True}, [True, True, False]),
        ({"total_reward": -1}, [True, True, False]),
        ({"terminated": True, "total_reward": 0.5}, [True, False, False]),
    ],
)
def test_the_user_defines_success(success, wins):
    options = {**LAKE, "success": success}
    assert [played(options, moves)[0].evaluate().success for moves in (ACROSS, INTO_A_HOLE, [])] == wins


def test_functions_may_judge_and_describe(tmp_path):
    own = tmp_path / "own.py"
    own.write_text("def far(outcome): return outcome.observation >= 8\ndef words(cell, env): return f'cell {cell}'")
    options = {**LAKE, "success": f"{own}:far", "describe": f"{own}:words"}
    env, steps = played(options, ACROSS[:2])
    assert env.evaluate().success and steps[-1].observation.text == "cell 8"
    assert not played(options, ACROSS[:1])[0].evaluate().success


def test_names_and_colours_become_words():
    env, (refused, moved) = played(LAKE, ["jump", " DOWN "])
    assert refused.info["invalid"] and "left, down, right, up" in refused.observation.text
    assert "'F' at line 3, column 1 is on red." in moved.observation.text and "\x1b" not in moved.observation.text
    assert len(env.gold_solution()) == len(ACROSS) and played(LAKE, env.gold_solution())[0].evaluate().success


def test_a_text_world_repeats_its_task_after_a_setup():
    options = {"id": "Riddle-v0", "success": {"flag": "is_success"}}
    env = Setup(make("gymnasium", **options), ["hmm"])
    assert env.reset(7).observation.text == "At the start: Sayw7\nNow:\nNo"
    assert env.step(act("much too long")).info["invalid"]
    assert env.step(act("w7")).terminated and env.evaluate().success
    assert "is_success" not in str(env.get_env_state())
    assert played(options, "abc")[1][-1].truncated
    with pytest.raises(ValueError, match="reward nan"):
        played(options, ["nan"])


@pytest.mark.parametrize(("flag", "complaint"), [("is_sucess", "It has: is_success"), ("x", "true or false")])
def test_a_wrong_flag_is_a_fault_and_no_loss(flag, complaint):
    with pytest.raises(InputError, match=complaint):
        played({"id": "Riddle-v0", "success": {"flag": flag}}, ["w0"])[0].evaluate()


def test_a_checkpoint_keeps_the_luck_to_come():
    options = {**LAKE, "make": {"map_name": "8x8"}}
    for seed in range(3):
        env, _ = played(options, ["up", "right"], seed)
        copy = build_stack(json.loads(json.dumps(dump_stack(env))))
        assert [copy.step(act("up")) for _ in range(6)] == [env.step(act("up")) for _ in range(6)]


def test_our_checker_passes():
    assert check_env("gymnasium", {"id": "Blackjack-v1", "success": {"final_reward": 1}}) == []


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"id": "FrozenLak-v1"}, "Did you mean"),
        ({"id": "Pendulum-v1", "make": {}}, "takes Text, or Discrete"),
        ({"make": {"slippery": 1}}, "cannot make"),
        ({"actions": ["a", "A", "b", "c"]}, "4 different names"),
        ({"success": {}}, "final_reward: NUMBER"),
        ({"success": "reward"}, "final_reward: NUMBER"),
        ({"success": "json:decoder"}, "must name a function"),
    ],
)
def test_bad_options_are_named(change, complaint):
    with pytest.raises(InputError, match=complaint):
        make("gymnasium").preflight({**LAKE, **change})


@pytest.mark.slow
def test_rig_runs_on_taxi(tmp_path):
    study = yaml.safe_load((EXAMPLES / "gymnasium/taxi.yaml").read_text())
    rollouts = {"attempts": 2, "audit": 2}
    path = write_study(tmp_path, **{**study, "tasks": {"train": [2, 3], "test": 1}}, rollouts=rollouts)
    envharness("rig", path, "--out", tmp_path / "run")
    assert status(tmp_path / "run")["episodes"]["unscored"] == 0
    accepted = exported(tmp_path / "run", "environments", "--accepted")
    assert accepted
    for checkpoint in accepted:
        moves = [action["kwargs"]["action"] for action in checkpoint["metadata"]["witness"]["actions"]]
        assert played(study["env"]["options"], moves, checkpoint["env"]["task"]["seed"])[0].evaluate().success
