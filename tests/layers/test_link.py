"""The modes of Link, across two environments with different tools."""

import json

import pytest
from corridor import Corridor

from envharness import (
    Action,
    Budget,
    InputError,
    Link,
    Mask,
    Rules,
    RulesError,
    Sequel,
    Setup,
    build_stack,
    dump_stack,
    make,
)


def do(text):
    return Action("do", {"text": text})


def gold(name, seed=1):
    env = make(name)
    env.reset(seed=seed)
    return [do(action) if isinstance(action, str) else action for action in env.gold_solution()]


CHORE, SUM, WALK = gold("household"), gold("game24"), [do("forward")] * 3
TO_FIRST = Action("switch_task", {"task": 1})
MODES = {
    "serial": ({}, [*CHORE, *SUM]),
    "branch": ({"condition": "2 if part == 1 and passed and env_state.won else None"}, [*CHORE, *SUM]),
    "switch": ({"condition": "part == 1 and steps == 2"}, [*CHORE[:2], *SUM, *CHORE[2:]]),
    "interleave": ({}, [CHORE[0], do("Switch to task 2"), SUM[0], TO_FIRST, *CHORE[1:], *SUM[1:]]),
}


def reloaded(env):
    return build_stack(json.loads(json.dumps(dump_stack(env))))


def played(env, actions):
    env.reset(seed=1)
    return [env.step(action) for action in actions]


def passed(env):
    return [part and part["success"] for part in env.evaluate().metrics["parts"]]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_each_mode_plays_and_resumes_from_a_save_at_every_step(mode, nested):
    settings, actions = MODES[mode]
    first, second = make("household"), make("game24")
    if nested:
        first, second = Setup(first, ["look"]), Budget(second, 9)
    env = Link(first, second, mode=mode, **settings)
    if nested:
        env = Link(Corridor(), Budget(Mask(env, phrases=["pillow"]), 40))
        actions = [*WALK, *actions]
    env.reset(seed=1)
    for number, action in enumerate(actions, 1):
        assert not env.evaluate().success
        assert action.name in [tool.name for tool in env.tools()]
        loaded = reloaded(env)
        assert (repr(loaded), loaded.observe(), loaded.tools()) == (repr(env), env.observe(), env.tools())
        response = env.step(action)
        assert loaded.step(action) == response
        assert response.done == (number == len(actions))
        assert not response.info.get("invalid")
    assert env.evaluate().success
    assert reloaded(env).evaluate() == env.evaluate()
    assert passed(env) == [True, True]
    env.reset(seed=1)
    assert passed(env) == [False, None]


def test_a_hand_over_is_announced_with_the_next_goal_and_tools():
    env = Link(make("household"), make("game24"), mode="switch", condition="steps == 1 and part == 1")
    away, *_, back = played(env, [CHORE[0], *SUM])
    assert "[task 1 of 2 is left open; task 2 begins]" in away.observation.text
    assert f"[task 2 of 2 is done; back to task 1]\n{env.get_env_state().goal}" in back.observation.text
    assert (away.info["handover"], back.info["handover"]) == ("task 2", "task 1")
    assert back.observation.data["goal"] == env.get_env_state().goal
    assert [tool.name for tool in env.tools()] == ["do"]


def test_a_verdict_picks_the_branch_and_the_other_never_starts():
    def branching(**settings):
        return Link(Corridor(), make("game24"), make("household"), mode="branch", **settings)

    played(env := branching(), [*WALK, *SUM])
    assert (env.evaluate().success, passed(env)) == (True, [True, True, None])
    assert env.parts[2].save_state() == {}
    played(env := branching(), [do("quit"), *CHORE])
    assert (env.evaluate().success, passed(env)) == (False, [False, None, True])
    played(env := branching(optional=[1]), [do("quit"), *CHORE])
    assert env.evaluate().success


def test_passing_a_part_without_ending_it_is_no_way_round_a_branch():
    class Endless(Corridor):
        def step(self, action):
            return super().step(action).model_copy(update={"terminated": False})

    played(env := Link(Endless(), make("game24"), mode="branch"), WALK)
    assert (env.evaluate().success, passed(env)) == (False, [True, None])


def test_a_failed_part_ends_the_episode_for_good():
    env = Link(Corridor(), make("game24"), mode="interleave")
    assert all(response.done for response in played(env, [do("quit"), *WALK]))
    assert passed(env) == [False, None]


def test_an_interleaved_link_offers_its_switches_and_refuses_others():
    env = Link(Corridor(), make("game24"), mode="interleave")
    assert "switch to task N" in env.reset(seed=1).observation.text
    assert do("switch to task 2") in env.admissible_actions()
    assert all(env.step(do(f"switch to task {number}")).info["invalid"] for number in (0, 1, 3))
    env.step(do("switch to task 2"))
    assert TO_FIRST in env.admissible_actions()


def test_one_part_winning_is_not_reported_as_the_chains_win():
    class Boastful(Corridor):
        def step(self, action):
            response = super().step(action)
            return response.model_copy(update={"info": {"won": self.evaluate().success}})

    env = Link(Boastful(), Boastful(), Boastful(), mode="branch")
    assert not any(response.info.get("won") for response in played(env, [do("quit"), *WALK]))
    assert [response.info.get("won") for response in played(env, WALK * 2)][2::3] == [None, True]


class Recalling(Rules):
    def filter_observation(self, obs, env_state):
        return obs.with_text(f"{env_state.extras['facts']}")


RECALLING = """
class _Rules(Rules):
    def filter_observation(self, obs, env_state):
        return Observation(str(env_state.extras["facts"]))
"""


@pytest.mark.parametrize("wrap", [Recalling, lambda inner: Rules.from_source(RECALLING, inner)])
def test_facts_reach_a_later_part_and_the_condition(wrap):
    settings = {"mode": "branch", "condition": "facts['door'] == 3", "facts": {"door": [1, "at"]}}
    env = Link(Corridor(), wrap(make("game24")), **settings)
    assert played(env, WALK)[-1].observation.text.endswith("{'door': 3}")
    assert reloaded(env).step(SUM[0]).observation.text == "{'door': 3}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mode": "parallel"}, "serial"),
        ({"mode": "switch"}, "needs a condition"),
        ({"condition": "True"}, "needs mode"),
        ({"optional": [3]}, "no part 3"),
        ({"optional": [1, 2]}, "not optional"),
        ({"mode": "switch", "condition": "x = 1"}, "one Python expression"),
        ({"mode": "switch", "condition": "random.random() < 0.5"}, "cannot use `random`"),
        ({"mode": "switch", "condition": "7"}, "a part from 1 to 2"),
        ({"mode": "switch", "condition": "env_state.nothing"}, "condition failed"),
        ({"mode": "switch", "condition": "open('notes.txt', 'w')"}, "Permission denied"),
        ({"facts": {"door": [1, "dor"]}}, "Did you mean 'door'"),
    ],
)
def test_a_bad_link_is_explained(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((InputError, RulesError), match=message):
        played(Link(Corridor(), Corridor(), **settings), WALK)
    assert not list(tmp_path.iterdir())


def fetch(env, kind, destination):
    """Moves a thing of that kind, knowing where all things are."""
    contents = env.get_env_state().contents
    place, thing = next((place, thing) for place in contents for thing in contents[place] if thing.startswith(kind))
    commands = [f"go to {place}", f"open {place}", f"take {thing} from {place}"]
    commands += [f"go to {destination} 1", f"open {destination} 1", f"move {thing} to {destination} 1"]
    return [env.step(do(command)) for command in commands][-1]


@pytest.mark.parametrize("undo_the_first", [False, True])
def test_a_sequel_goes_on_in_the_same_world_and_the_first_goal_must_still_hold(undo_the_first):
    env = Sequel(make("household"))
    env.reset(seed=0)
    first = env.get_env_state()
    *_, handover = [env.step(action) for action in gold("household", 0)]
    assert not handover.done
    assert not env.evaluate().success
    env, second = reloaded(env), env.get_env_state()
    assert second.goal == handover.observation.data["goal"] != first.goal
    assert second.contents != first.contents
    if undo_the_first:
        thing, place = gold("household", 0)[-1].kwargs["text"].removeprefix("move ").split(" to ")
        other = next(name for name in second.contents if name not in second.closed and name[:-2] != place[:-2])
        for command in (f"take {thing} from {place}", f"go to {other}", f"move {thing} to {other}"):
            assert not env.step(do(command)).info["invalid"]
    assert fetch(env, second.goal_object, second.goal_destination).done == (not undo_the_first)
    assert env.evaluate().success == (not undo_the_first)
