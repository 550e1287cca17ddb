import json

import pytest
from worlds_for_checks import Vault, do, source

from envharness import (
    Budget,
    InputError,
    RulesError,
    build_stack,
    dump_stack,
    load_checkpoint,
    make,
    save_checkpoint,
)

NOISE = {"type": "rules", "state": {"rules_code": source("import random", show="obs.data['x'] = random.random()")}}


def checkpoint(*harnesses, **env):
    return {"schema_version": 1, "env": {"type": "household", "state": {}, **env}, "harnesses": list(harnesses)}


@pytest.mark.parametrize("bridge", ["household", "worlds_for_checks:Vault"])
def test_a_checkpoint_written_by_hand_loads(tmp_path, bridge):
    setup = {"type": "setup", "state": {"actions": [{"name": "do", "kwargs": {"text": "look"}}]}}
    rules = {"type": "rules", "state": {"rules_code": "class _Rules(Rules): ..."}}
    (tmp_path / "stack.json").write_text(json.dumps(checkpoint(setup, rules, type=bridge) | {"metadata": {}}))
    env = load_checkpoint(tmp_path / "stack.json")
    assert repr(env) in ("Rules(Setup(Household, 1 action))", "Rules(Setup(Vault, 1 action))")
    assert env.reset(seed=1).observation != env.step(do("dance")).observation


def pinned(seed):
    return checkpoint(NOISE, options={}, task={"id": f"household-{seed}", "seed": seed})


def test_a_pinned_checkpoints_seed_varies_only_the_noise():
    env = build_stack(dump_stack(build_stack(pinned(7))))
    starts = [env.reset(seed=seed).observation for seed in (0, 1, 0)]
    assert {start.text for start in starts} == {make("household").reset(seed=7).observation.text}
    assert starts[0] == starts[2] != starts[1]


def test_a_bare_stack_passes_its_seed_inward():
    env = build_stack(checkpoint(NOISE))
    assert env.reset(seed=0).observation.text != env.reset(seed=1).observation.text


def test_each_part_of_a_link_keeps_its_own_task(tmp_path):
    first = pinned(7)
    first["harnesses"] = [{"type": "link", "state": {"parts": [pinned(8)]}}]
    env = load_checkpoint(save_checkpoint(build_stack(first), tmp_path / "link.json"))
    env.reset(seed=99)
    handover = [env.step(do(text)) for text in env.active.gold_solution()][-1]
    assert handover.observation.text.endswith(make("household").reset(seed=8).observation.text)


def test_stacks_from_one_checkpoint_share_nothing():
    env = Vault()
    env.reset()
    saved = dump_stack(env)
    build_stack(saved).step(do("take key"))
    assert build_stack(saved).get_env_state()["done"] == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "not one JSON checkpoint"),
        ("{}\n{}", "JSON Lines"),
        ("[" * 100_000, "not one JSON checkpoint"),
        ([], "no schema_version"),
        ({"schema_version": 2}, "reads 1"),
        ({"schema_version": 1}, "env: Field required"),
        ({"schema_version": 1, "env": {"type": "household"}, "harness": []}, "Did you mean 'harnesses'"),
        (checkpoint(type="househld"), "Did you mean 'household'"),
        (checkpoint(type="absent.py:Env"), "no file"),
        (checkpoint(type="json:JSONDecoder"), "not a subclass"),
        (checkpoint(state={"seed": "x"}), "Bad household state"),
        (checkpoint({"type": "stup"}), "Did you mean 'setup'"),
        (checkpoint({"type": "setup"}), "'setup' does not load: it has no 'actions'"),
        (checkpoint({"type": "setup", "state": {"actions": [5]}}), "'setup' does not load"),
        (checkpoint({"type": "budget", "state": {"max_steps": None}}), "whole number"),
        (checkpoint({"type": "link", "state": {"parts": []}}), "for each task"),
        (checkpoint({"type": "rules", "state": {"rule_code": "x"}}), "Did you mean 'rules_code'"),
        (checkpoint({"type": "rules", "state": {"rules_code": 5}}), "'rules' does not load"),
        (checkpoint({"type": "rules", "state": {"arguments": "x"}}), "'rules' does not load"),
        (checkpoint(*[NOISE] * 101), "at most 100"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_explained(tmp_path, content, reason):
    (tmp_path / "bad.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=reason):
        load_checkpoint(tmp_path / "bad.json")


def test_rules_in_a_checkpoint_go_to_the_sandbox(tmp_path):
    code = source(f"open({str(tmp_path / 'made')!r}, 'w')", show="pass")
    with pytest.raises(RulesError, match="PermissionError"):
        build_stack(checkpoint({"type": "rules", "state": {"rules_code": code}})).reset(seed=0)
    assert not (tmp_path / "made").exists()


def test_a_failed_save_is_explained_and_keeps_the_old_file(tmp_path):
    env = Budget(make("household"), 3)
    path = save_checkpoint(env, tmp_path / "stack.json")
    env.save_state = lambda: {"handle": object()}
    with pytest.raises(InputError, match=r"Budget.save_state\(\) must return plain data"):
        save_checkpoint(env, path)
    assert repr(load_checkpoint(path)) == "Budget(Household, max_steps=3)"
    for target, reason in [(tmp_path, "is a folder"), (path / "below.json", "Cannot write")]:
        with pytest.raises(InputError, match=reason):
            save_checkpoint(make("household"), target)
