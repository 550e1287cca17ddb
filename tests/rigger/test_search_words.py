"""The words that `search` reads off the training tasks always fit `Rename`."""

import pytest

from envharness.layers.rename import Rename
from envharness.rigger.designers.search_words import Vocabulary

HEAT, CLEAN = "heat cup 1 with stove 1", "clean cup 1 with sink 1"


@pytest.mark.parametrize(
    ("tasks", "asked_as"),
    [
        ({"a hot cup": [HEAT], "a spotless cup": [CLEAN]}, {"heat": "hot", "clean": "spotless"}),
        ({"a hot cup": [HEAT], "clean a cup": [CLEAN]}, {"heat": "hot"}),
        ({"a very hot cup": [HEAT], "clean a cup": [CLEAN]}, {}),
        ({"a sterile cup": [HEAT, CLEAN], "a cup": []}, {}),
    ],
)
def test_a_goals_word_is_taken_for_a_verb_only_if_no_other_word_or_verb_could_be_meant(tasks, asked_as):
    words = Vocabulary(list(tasks), list(tasks.values()), [[] for _ in tasks])
    linked = words.verbs_with_their_objects()
    assert linked == [["clean", "sink"], ["heat", "stove"]] and words.asked_as() == asked_as
    Rename(linked=linked, asked_as=words.asked_as())
