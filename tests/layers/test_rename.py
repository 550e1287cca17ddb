"""Rename is a bijection between what the base says and what the policy sees."""

import random
from typing import ClassVar, Literal

import pytest
from corridor import Corridor

from envharness import Action, InputError, Rename, Rules, Tool, build_stack, dump_stack, make

PLACES = ["shelf", "drawer", "cabinet", "countertop", "fridge", "sofa", "desk"]


@pytest.mark.parametrize("seed", range(12))
def test_any_play_under_other_names_is_the_same_play(seed):
    chance, bare = random.Random(seed), make("household")
    names = {"mug": "apple", "book": "tome", "go": "walk", "do": "act", "text": "words"}
    renamed = Rename(make("household"), names=names, shuffle=[PLACES], seed=seed)
    assert renamed.reset(seed=seed).observation.text != bare.reset(seed=seed).observation.text
    for _ in range(15):
        shown, true = renamed.admissible_actions(), bare.admissible_actions()
        assert len(set(shown)) == len(true) and not any("go to" in text for text in shown)
        position = chance.randrange(len(true))
        seen, got = (
            renamed.step(Action("act", {"words": shown[position]})),
            bare.step(Action("do", {"text": true[position]})),
        )
        assert (seen.done, seen.info["invalid"]) == (got.done, False)
        assert renamed.get_env_state() == bare.get_env_state()
        if got.done:
            break
        renamed = build_stack(dump_stack(renamed))
        assert renamed.observe() == seen.observation


@pytest.mark.parametrize("seed", range(6))
def test_the_gold_solution_wins_under_the_names_that_the_goal_uses(seed):
    env = Rename(make("household"), shuffle=[PLACES, ["mug", "book", "bowl", "comb", "apple"]], seed=seed)
    goal, gold = env.reset(seed=seed).observation.data["goal"], env.gold_solution()
    assert next(text for text in gold if text.startswith("take")).split()[1] in goal
    assert [env.step(Action("do", {"text": text})) for text in gold][-1].terminated and env.evaluate().success


def test_linked_rows_trade_places_as_wholes_and_only_where_the_goal_uses_one():
    rows = [["heat", "microwave"], ["cool", "fridge"], ["clean", "sinkbasin"]]
    shown, untouched = set(), 0
    for seed in range(40):
        env, bare = Rename(make("household"), linked=rows, seed=seed), make("household")
        goal, true_goal = (one.reset(seed=seed).observation.data["goal"] for one in (env, bare))
        gold = build_stack(dump_stack(env)).gold_solution()
        if not any(verb in true_goal.split() for verb, _ in rows):
            untouched += 1
            assert (goal, gold) == (true_goal, bare.gold_solution())
            continue
        ((verb, _, _, _, place, _),) = (text.split() for text in gold if " with " in text)
        assert [verb, place] in rows and verb in goal.split()
        assert [env.step(Action("do", {"text": text})) for text in gold][-1].terminated and env.evaluate().success
        shown.add(verb in true_goal.split())
    assert shown == {True, False} and untouched


def test_a_goals_own_word_for_a_linked_row_follows_the_row_and_the_shown_goal_still_wins():
    rows = [["heat", "microwave"], ["cool", "fridge"], ["clean", "sinkbasin"]]
    verbs, reworded = {"hot": "heat", "cold": "cool", "clean": "clean"}, set()
    for seed in (number for number in range(90) if number % 6 in (3, 4)):  # the tasks that say `hot` or `cold`
        env = Rename(make("household"), linked=rows, asked_as={"heat": "hot", "cool": "cold"}, seed=seed)
        word = env.reset(seed=seed).observation.data["goal"].split()[2]
        gold = build_stack(dump_stack(env)).gold_solution()
        seen = {text: env.step(Action("do", {"text": text})).observation.text for text in gold}
        (treating,) = (text for text in gold if " with " in text)
        assert treating.startswith(verbs[word]) and f"({word})" in seen[treating] and env.evaluate().success
        reworded.add((seed % 6, word))
    assert len(reworded) == 6


def test_tools_arguments_and_their_choices_are_renamed_and_the_old_names_are_refused():
    class Walk(Tool):
        name, description = "walk", "Use walk with a way."

        @classmethod
        def invoke(cls, env_state, text: Literal["forward", "back"]): ...

    class Walked(Corridor):
        tool_registry: ClassVar = [Walk]

    env = Rename(Walked(), names={"walk": "go", "text": "way", "forward": "on", "string": "rope"})
    env.reset(seed=0)
    (tool,) = env.tools()
    assert (tool.name, tool.description, tool.parameters["required"]) == ("go", "Use go with a text.", ["way"])
    assert tool.parameters["properties"] == {"way": {"enum": ["on", "back"], "type": "string"}}
    refused = env.step(Action("walk", {"text": "forward"}))
    assert refused.info["invalid"] and "no tool 'walk'. The tools are: go." in refused.observation.text
    env.step(Action("go", {"way": "on"}))
    assert env.get_env_state()["at"] == 1


def test_rules_under_it_meet_the_true_names():
    source = "class _Rules(Rules):\n    def filter_action(self, action, env_state):\n"
    source += "        return Blocked('No look.') if action.kwargs['text'] == 'look' else action"
    env = Rename(Rules.from_source(source, make("household")), names={"look": "peer"})
    env.reset(seed=0)
    assert env.step(Action("do", {"text": "peer"})).observation.text.startswith("[blocked] No peer.")


@pytest.mark.parametrize(
    "settings",
    [
        {"names": {"a": "c", "b": "c"}},
        {"shuffle": [["a", "b"], ["b", "c"]]},
        {"names": {"a|b": "c"}},
        {"shuffle": [["a", "b"]], "linked": [["b"], ["c"]]},
        {"linked": [["a", "b"], ["c"]]},
        {"linked": [["a"], ["b"]], "asked_as": {"c": "d"}},
        {"linked": [["a"], ["b"]], "asked_as": {"a": "b"}},
    ],
)
def test_names_that_could_not_be_swapped_back_are_refused(settings):
    with pytest.raises(InputError, match="Bad Rename setting"):
        Rename(make("household"), **settings)
