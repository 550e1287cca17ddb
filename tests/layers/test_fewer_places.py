"""FewerPlaces leaves a smaller world, in which the task can still be done."""

import pytest

from envharness import Action, EnvHarness, Setup, build_stack, dump_stack, make
from envharness.layers.fewer_places import FewerPlaces
from envharness.layers.misplace import Misplace


def do(env, text):
    return env.step(Action("do", {"text": text}))


def places(env):
    return {text.removeprefix("go to ") for text in env.admissible_actions() if text.startswith("go to ")}


def bare(task):
    env = make("household")
    env.reset(seed=task)
    return env


@pytest.mark.parametrize("task", range(8))
def test_the_solutions_places_and_the_spare_ones_stay_open_and_the_rest_are_refused(task):
    whole, env = bare(task), FewerPlaces(make("household"), spare=1, seed=task)
    env.reset(seed=task)
    gold = whole.gold_solution()
    needed = {place for place in places(whole) if any(text.endswith(place) for text in gold)}
    assert needed < places(env) and len(places(env) - needed) == 1
    refused = do(env, f"go to {min(places(whole) - places(env))}")
    assert refused.info["blocked"] and "closed off" in refused.observation.text
    assert env.get_env_state() == whole.get_env_state()
    restored = build_stack(dump_stack(env))
    assert places(restored) == places(env)
    assert [do(restored, text) for text in gold][-1].terminated and restored.evaluate().success


def test_the_seed_chooses_the_spare_places_and_kept_kinds_always_stay():
    kept = next(place for place in sorted(places(bare(0))) if place not in " ".join(bare(0).gold_solution()))

    def left(seed):
        env = FewerPlaces(make("household"), spare=1, keep=[kept.split()[0]], seed=seed)
        env.reset(seed=0)
        return frozenset(places(env))

    assert left(0) == left(0) and len(set(map(left, range(8)))) > 2
    assert all(kept in left(seed) for seed in range(8))


class Recorded(EnvHarness):
    def reset(self, seed=None, options=None):
        self.actions = []
        return self.inner.reset(seed=seed, options=options)

    def step(self, action):
        self.actions.append(action)
        return self.inner.step(action)


@pytest.mark.parametrize("task", range(8))
def test_things_move_among_the_open_places_and_the_setup_written_out_leaves_the_same_world(task):
    moved = Misplace(FewerPlaces(base := Recorded(make("household")), spare=2, seed=task), seed=task)
    moved.reset(seed=task)
    written = FewerPlaces(Setup(make("household"), base.actions), spare=2, seed=task)
    written.reset(seed=task)
    assert base.actions and (places(written), written.get_env_state()) == (places(moved), moved.get_env_state())
    state = written.get_env_state()
    holding = {
        place for place, things in state.contents.items() if things != bare(task).get_env_state().contents[place]
    }
    assert holding <= places(written) | {state.location}


@pytest.mark.parametrize("task", range(8))
def test_a_thing_is_not_moved_to_where_the_task_wants_it(task):
    before = bare(task)
    *_, kind, _ = before.gold_solution()[-1].split()
    for seed in range(10):
        (env := Misplace(make("household"), seed=seed)).reset(seed=task)
        now, was = env.get_env_state().contents, before.get_env_state().contents
        assert not any(set(now[place]) - set(was[place]) for place in now if place.startswith(kind))
