import json

import pytest
from corridor import WALKER, Corridor

from envharness import (
    Action,
    Budget,
    EnvResponse,
    Hints,
    Image,
    InputError,
    Mask,
    Mishaps,
    SecondAgent,
    Shaping,
    answering,
    build_stack,
    dump_stack,
    make,
)
from envharness.policies.linear import LinearPolicy


def play(env, *texts, seed=3):
    env.reset(seed=seed)
    return [env.step(Action("do", {"text": text})) for text in texts]


def seen(responses):
    return [response.observation.text for response in responses]


def test_a_seed_fixes_the_mishaps_of_a_pinned_task():
    def run(seed):
        base = {"type": "household", "task": {"id": "household-1", "seed": 1}}
        layers = [{"type": "mishaps", "state": {"fail": 0.3, "noise": 0.3}}]
        return seen(
            play(build_stack({"schema_version": 1, "env": base, "harnesses": layers}), *["look"] * 20, seed=seed)
        )

    assert all(run(seed) == run(seed) != run(seed + 1) for seed in range(5))


def test_a_failure_is_announced_changes_nothing_and_yields_to_retries():
    env = Mishaps(Corridor(), fail=1, most_in_a_row=2)
    responses = play(env, *["forward"] * 6)
    assert [text.startswith("[mishap]") for text in seen(responses)] == [True, True, False] * 2
    assert env.get_env_state()["at"] == 2


def test_words_lost_to_noise_come_with_the_next_answer():
    damaged, repeated = seen(play(Mishaps(make("household"), noise=1), "look", "inventory"))
    (whole,) = seen(play(make("household"), "look"))
    assert damaged.startswith("[noise]")
    assert "…" in damaged
    assert whole in repeated


def test_a_mask_hides_and_cuts_but_leaves_the_goal_unless_told():
    env = Mask(Corridor(), phrases=["DOOR", ".*"], max_chars=20)
    assert "door" in env.reset(seed=3).observation.text
    assert seen(play(env, "forward")) == ["Reach the [hidden] o [cut]"] == [env.observe().text]
    start = Mask(make("household"), lines=["it has"], start=True).reset(seed=0).observation.text
    assert start.startswith("[hidden]\nYou stand")


def test_a_mask_withholds_images():
    class Pictured(Corridor):
        def observe(self):
            return super().observe().model_copy(update={"images": [Image(b"png")]})

    assert play(Mask(Pictured(), phrases=["door"]), "wait")[0].observation.images
    env = Mask(Pictured(), images=True)
    assert not env.reset(seed=0).observation.images
    assert not play(env, "wait")[0].observation.images


@pytest.mark.parametrize(("round_number", "steps"), [(1, [3, 5]), (2, [5, 9]), (3, [9])])
def test_hints_come_after_a_stall_and_later_in_each_round(round_number, steps):
    env = Hints(Corridor(), hints=["Move.", "Move on."], after=2, round=round_number)
    assert [number for number, text in enumerate(seen(play(env, *["wait"] * 12)), 1) if "[hint]" in text] == steps
    assert not any("[hint]" in text for text in seen(play(env, *["forward"] * 4)))


def test_shaping_changes_the_reward_and_keeps_the_bases():
    class Dense(Corridor):
        def step_reward(self, step_info):
            assert isinstance(step_info.step, EnvResponse)
            return len(step_info.history)

    env = Shaping(Dense(), step=-1, invalid=-10, novel=4, repeat=-2, dense=100)
    responses = play(env, "forward", "wait", "dance")
    assert [response.reward for response in responses] == [3, 97, 189]
    assert [response.info["base_reward"] for response in responses] == [0, 0, 0]
    assert not env.evaluate().success


def test_a_second_agent_of_the_users_takes_turns_and_keeps_its_memory_through_a_save():
    env = SecondAgent(Corridor(), agent=WALKER, role="helper", every=2)
    assert "[another agent acts: forward]" in seen(play(env, "wait", "wait"))[1]
    assert env.get_env_state()["at"] == 1
    loaded, wait = build_stack(json.loads(json.dumps(dump_stack(env)))), Action("do", {"text": "wait"})
    later = [env.step(wait) for _ in range(6)]
    assert [loaded.step(wait) for _ in range(6)] == later
    assert "acts: quit" in "".join(seen(later))


def test_a_model_or_a_linear_policy_can_be_the_second_agent(tmp_path):
    asked = []
    with answering(lambda prompt, system: asked.append(system + prompt) or "It should lose ground.\nback"):
        env = SecondAgent(Corridor(), agent="model", every=2)
        play(env, "forward", "forward")
    assert env.get_env_state()["at"] == 1
    assert "Reach the door" in asked[0]
    assert "harder" in asked[0]
    LinearPolicy().save(tmp_path / "weights.npz")
    env = SecondAgent(make("household"), agent="linear", every=1, options={"weights": str(tmp_path / "weights.npz")})
    assert "[another agent acts: " in seen(play(env, "look"))[0]


def test_two_orders_of_the_same_layers_behave_differently():
    failures_count = Budget(Mishaps(Corridor(), fail=1), 3)
    failures_are_free = Mishaps(Budget(Corridor(), 3), fail=1)
    assert play(failures_count, *["forward"] * 3)[-1].truncated
    assert not play(failures_are_free, *["forward"] * 3)[-1].truncated


@pytest.mark.parametrize(
    ("layer", "settings", "message"),
    [
        (Mishaps, {"fial": 0.1}, "Did you mean 'fail'"),
        (Mishaps, {"fail": 20}, "fail: Input should be less"),
        (Mask, {"phrases": "door"}, "phrases: Input should be a valid list"),
        (Hints, {}, "hints: Field required"),
        (Shaping, {"step": float("nan")}, "finite"),
    ],
)
def test_a_bad_setting_is_explained(layer, settings, message):
    with pytest.raises(InputError, match=message):
        layer(Corridor(), **settings)
