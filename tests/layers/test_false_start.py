"""FalseStart begins just after a mistake, from which the task can still be done."""

import pytest

from envharness import Action, build_stack, dump_stack, make
from envharness.layers.false_start import FalseStart


def do(env, text):
    return env.step(Action("do", {"text": text}))


def started(task, seed):
    env = FalseStart(make("household"), narrate=True, seed=seed)
    return env, env.reset(seed=task).observation.data["replayed"]


@pytest.mark.parametrize("task", range(12))
def test_it_fetches_as_the_solution_does_and_then_errs_in_a_way_that_can_be_put_right(task):
    bare = make("household")
    bare.reset(seed=task)
    gold = bare.gold_solution()
    fetched = next(number for number, text in enumerate(gold, 1) if text.startswith("take "))
    thing = " ".join(gold[fetched - 1].split()[1:3])
    env, done = started(task, seed=task)
    mistake, right = done[-1], next((text for text in gold[fetched:] if thing in text), None)
    assert done[:fetched] == gold[:fetched] and len(done) > fetched and thing in mistake and mistake != right
    assert not env.evaluate().success
    restored = build_stack(dump_stack(env))
    if mistake.startswith("move "):
        do(restored, f"take {thing} from {mistake.partition(' to ')[2]}")
    assert any(do(restored, text).terminated for text in gold[fetched:]) and restored.evaluate().success


def test_its_seed_alone_chooses_the_mistake():
    assert started(3, seed=1)[1] == started(3, seed=1)[1]
    assert {started(3, seed)[1][-1].split()[0] for seed in range(30)} >= {"move", "clean"}
