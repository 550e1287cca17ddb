"""The bridge and the stock engine, given the same commands, must say the same."""

import importlib.util
import os
import random
import sys
from pathlib import Path

import pytest

from envharness import Action, make

DATA = Path(os.environ.get("ENVHARNESS_TEST_DATA", ""), "alfworld").absolute()
GRAMMARS = {"json_2.1.1": " to ", "original_put_grammar": " in/on "}

pytestmark = [
    pytest.mark.skipif(not os.environ.get("ENVHARNESS_TEST_DATA"), reason="ENVHARNESS_TEST_DATA is not set"),
    pytest.mark.skipif(not importlib.util.find_spec("alfworld"), reason="the alfworld extra is not installed"),
]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """One engine for all games, because each leaks a copy of the planner."""
    import textworld
    from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
    from textworld.envs import PddlEnv

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVHARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(sys, "argv", sys.argv)  # the stock engine overwrites it
        yield AlfredDemangler(PddlEnv(textworld.EnvInfos(won=True, admissible_commands=True)))


def wander(admissible, earlier, rng):
    """Verbs are drawn evenly, or nearly every step would be a `go to`. An old command is often refused."""
    if rng.random() < 0.15:
        return rng.choice([*earlier, *earlier, "", "LOOK", " look ", "go to nowhere 1"])
    verb = rng.choice(sorted({command.split()[0] for command in admissible}))
    return rng.choice([command for command in admissible if command.split()[0] == verb])


def compare(stock, root, task_id, random_steps):
    """Plays the gold solution with a refused command in it, then wanders on. Returns the gold solution."""
    env, rng = make("alfworld", data=root), random.Random(task_id)
    stock.load(str(root / task_id / "game.tw-pddl"))
    theirs = stock.reset()
    assert env.reset(options={"task_id": task_id}).observation.text == theirs.feedback
    gold = env.gold_solution()
    script = [gold[-1], *gold]
    for position in range(len(script) + random_steps):
        assert env.admissible_actions() == theirs.admissible_commands
        if position == len(script):
            script.append(wander(theirs.admissible_commands, script, rng))
        refused = script[position].strip() not in theirs.admissible_commands
        theirs, score, done = stock.step(script[position])
        ours = env.step(Action("do", {"text": script[position]}))
        assert (ours.observation.text, ours.reward, ours.terminated) == (theirs.feedback, score, done), script
        assert (ours.info["invalid"], env.evaluate().success) == (refused, theirs.won), script
        assert theirs.won or position != len(gold)
    return gold


def by_size(root, task_type):
    tasks = make("alfworld", data=root, task_types=[task_type]).list_tasks()
    return sorted((task.instance_id for task in tasks), key=lambda id_: (root / id_ / "game.tw-pddl").stat().st_size)


@pytest.mark.parametrize("folder", GRAMMARS)
def test_a_small_game_matches(stock, folder):
    gold = compare(stock, DATA / folder, by_size(DATA / folder, "pick_and_place_simple")[0], random_steps=25)
    assert GRAMMARS[folder] in gold[-1]


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("folder", GRAMMARS)
def test_every_task_type_matches(stock, folder):
    root = DATA / folder
    for task_type in sorted({task.task_type for task in make("alfworld", data=root).list_tasks()}):
        games = by_size(root, task_type)
        for task_id in sorted({games[len(games) // 2], games[-1]}):
            compare(stock, root, task_id, random_steps=80)
