import dataclasses
import re

import pytest
from worlds_for_checks import Quiz, Vault, do, source

from envharness import (
    Action,
    Blocked,
    Budget,
    Chain,
    Contract,
    EnvHarness,
    InputError,
    Link,
    Rules,
    Setup,
    SetupError,
    Stage,
    build_stack,
    dump_stack,
    make,
)


def test_the_papers_names_are_aliases():
    assert (Stage, Contract, Chain) == (Setup, Rules, Link)


def test_a_setup_takes_actions_in_any_form_and_replays_at_each_reset():
    env = Setup(Vault(), ["take key", do("unlock door"), {"name": "do", "kwargs": {"text": "open door"}}])
    for _ in range(2):
        env.reset()
        assert env.step(do("take gem")).terminated


def test_a_narrated_setup_tells_what_was_done():
    text = Setup(Vault(), ["take key"], narrate=True).reset().observation.text
    assert text == "Get the gem out of the vault.\n\nYou have already done this:\n> take key\nDone (1)."


@pytest.mark.parametrize(
    ("inner", "actions", "reason"),
    [
        (make("household"), ["look", "fly"], r"action 2 \(fly\) is illegal"),
        (Vault(), [Action("fly")], "no tool 'fly'"),
        (Vault(), Vault.PLAN, "solves the task"),
        (Vault(), ["smash door"], "ends the episode"),
    ],
)
def test_a_setup_that_does_not_apply_says_where(inner, actions, reason):
    with pytest.raises(SetupError, match=reason):
        Setup(inner, actions).reset(seed=0)


def test_order_matters():
    no_key = source(before="if action.kwargs['text'] == 'take key': return Blocked('No.')")
    assert Rules.from_source(no_key, Setup(Vault(), ["take key"])).reset().observation.text == "Done (1)."
    with pytest.raises(SetupError, match=r"\[blocked\] No\."):
        Setup(Rules.from_source(no_key, Vault()), ["take key"]).reset()


@pytest.mark.parametrize("env", [Setup(Budget(Vault(), 2), ["take key"]), Budget(Setup(Vault(), ["take key"]), 2)])
def test_a_budget_counts_only_the_policys_steps(env):
    env.reset()
    assert [env.step(do(text)).truncated for text in Vault.PLAN[1:]] == [False, True, True]
    assert not env.evaluate().success


def test_a_win_on_the_last_step_is_not_truncated():
    env = Budget(Vault(), 4)
    env.reset()
    last = [env.step(do(text)) for text in Vault.PLAN][-1]
    assert (last.terminated, last.truncated) == (True, False)


def test_hooks_run_in_order_and_looking_again_calls_none():
    code = source(
        init="self.calls = ''",
        before="self.calls += 'a'\nif action.kwargs['text'] == 'no': return Blocked('No.')",
        after="self.calls += 't'",
        show="self.calls += 'o'\nobs.text = self.calls",
    )
    env = Rules.from_source(code).attach(Vault())
    assert env.reset().observation.text == env.observe().text == "o"
    assert env.step(do("look")).observation.text == env.observe().text == "oato"
    assert env.step(do("no")).observation.text == "[blocked] No.\noatoao"


def test_a_shaped_reward_stands_beside_the_base_reward():
    bonus = source(after="raw_response.reward += 2")
    env = Rules.from_source(bonus, Rules.from_source(bonus, Vault()))
    env.reset()
    response = env.step(do("look"))
    assert (response.reward, response.info["base_reward"]) == (4, 0)


def test_hand_written_hooks_get_a_copy_of_the_bridges_own_class():
    class Meddling(Rules):
        def filter_action(self, action, env_state):
            env_state.contents.clear()
            return Blocked(f"{type(env_state).__name__} {dataclasses.asdict(env_state)['won']}")

    env = Meddling(make("household"))
    env.reset(seed=0)
    assert env.step(do("look")).info["reason"] == "HouseholdState False"
    assert env.get_env_state().contents


def test_a_link_hands_over_its_tools_and_needs_every_part():
    env = Link(Vault(), Quiz())
    env.reset(seed=1)
    env = build_stack(dump_stack(env))  # the quiz cannot save before its first reset
    handover = [env.step(do(text)) for text in Vault.PLAN][-1]
    assert not handover.done and not env.evaluate().success
    assert handover.observation.text.endswith(Quiz.question)
    assert [tool.name for tool in env.tools()] == ["search", "note", "submit"]
    for answer, won in [("7", False), ("12", True)]:
        fork = build_stack(dump_stack(env))
        assert fork.step(Action("submit", {"answer": answer})).terminated
        assert (fork.evaluate().success, fork.evaluate().score) == (won, (1 + won) / 2)


def test_a_link_ends_with_a_part_that_fails():
    env = Link(Vault(), Quiz())
    env.reset()
    assert env.step(do("smash door")).terminated
    assert env.evaluate().metrics["parts"] == [{"success": False, "score": 0, "metrics": {}}, None]


class Forgetful(EnvHarness):
    def save_state(self):
        return {"setting": 1}


class Picky(Rules):
    def __init__(self, inner, pattern):
        super().__init__(inner)


@pytest.mark.parametrize(
    ("misuse", "reason"),
    [
        (lambda: Budget(Vault(), 0), "from 1 up"),
        (lambda: Budget(Vault(), "3"), "whole number"),
        (lambda: Setup(Vault(), "look"), "a list of actions"),
        (lambda: Setup(["look"]), "wraps an environment"),
        (lambda: Link(Vault(), "game24"), "wraps an environment"),
        (lambda: Rules().reset(), r"attach\(env\)"),
        (lambda: build_stack(dump_stack(Forgetful(make("household")))), "must also define from_state"),
        (lambda: dump_stack(Picky(make("household"), re.compile("a"))), "not plain data"),
    ],
)
def test_misuse_is_explained(misuse, reason):
    with pytest.raises(InputError, match=reason):
        misuse()
