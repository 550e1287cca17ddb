"""Source as models write it runs; what cannot run is refused with its line."""

import collections
import dataclasses
import enum

import numpy as np
import pydantic
import pytest
from worlds_for_checks import Vault, do, source

from envharness import Rules, RulesError, make

TYPICAL = '''"""Refuse to look twice."""
from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Optional

from envharness import (
    Action,  # what the policy sends
    Blocked,
    EnvResponse,
    Observation, Rules, StepInfo,
)
from envharness.core.types import Action as Call

PLACE: re.Pattern = re.compile(r"go to (\\w+)")


class _Rules(Rules):
    """Keeps notes in both places. Déjà vu."""

    LIMIT: int = 1

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(
            *args,
            **kwargs,
        )
        self.steps: int = 0

    @staticmethod
    def _clean(text: str) -> str:
        return text.strip().lower()

    def filter_action(self, action: Action, env_state: Any) -> Action | Blocked:
        action.kwargs["text"] = _Rules._clean(self._clean(action.kwargs.get("text", "")))
        looks: Optional[int] = env_state.extras.get("looks", 0)
        if action.kwargs["text"] == "look":
            env_state.extras["looks"] = looks + 1
            if looks >= self.LIMIT:
                return Blocked(reason=f"No more looking in the {getattr(env_state, 'room', '?')}.")
        assert isinstance(action, Call)
        return super().filter_action(action, env_state)

    def modify_transition(self, action, raw_response: EnvResponse, env_state) -> EnvResponse:
        self.steps += 1
        print("step", self.steps)
        return raw_response.model_copy(update={"reward": -1.0, "info": {**raw_response.info, "n": self.steps}})

    def filter_observation(self, obs: Observation, env_state) -> Observation:
        obs = super(_Rules, self).filter_observation(obs, env_state)
        return Observation(text=f"{obs.text} [{self.steps}]", data=dict(obs.data))
'''


def test_typical_source_runs_and_its_notes_last_one_episode(capfd):
    env = Rules.from_source(TYPICAL, make("household"))
    for _ in range(2):
        assert env.reset(seed=0).observation.text.endswith("[0]")
        first, second = env.step(do(" LOOK ")), env.step(do("look"))
        assert (first.observation.text, first.reward, first.info["n"]) == ("You stand by the door. [1]", -1, 1)
        room = env.get_env_state().room
        assert second.observation.text == f"[blocked] No more looking in the {room}.\nYou stand by the door. [1]"
    assert capfd.readouterr() == ("", "")


def shown(expression, state=None, top=""):
    env = Vault()
    if state is not None:
        env.get_env_state = lambda: state
    return Rules.from_source(source(top, show=f"obs.text = str({expression})"), env).reset().observation.text


@pytest.mark.parametrize(
    "expression",
    [
        "next((x for x in [1, 2, 3] if x > 1), None)",
        "[sum(x for x in range(4)), any(x for x in [0]), '-'.join(c for c in 'ab'), sorted(x for x in {2, 1})]",
        "[dict((c, 1) for c in 'ab'), max((x for x in []), default=0), tuple(x for x in 'a'), set(x for x in [1])]",
        "collections.Counter(c for c in 'aab').most_common(1)",
        r"re.sub(r'\d+', lambda m: '#' * len(m.group()), 'é 12 b 3')",
        r"re.compile('A', re.I).sub(lambda m: m.group() * 2, 'a-a', count=1)",
        r"re.sub(r'(\w) (\w)', r'\2 \1', 'a b', flags=re.I)",
        "[callable(len), callable(lambda: 1), callable('a')]",
        "f'{1 / 3:.2f} {chr(97)!r:>5}' + '%d' % 2",
        "json.dumps({'a': [1, None]}, sort_keys=True)",
    ],
)
def test_an_expression_means_what_it_does_in_python(expression):
    top, names = "import collections, json, re", {}
    exec(top, names)
    assert shown(expression, top=top) == str(eval(expression, names))


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass(frozen=True, slots=True)
class Item:
    name: str


FIELDS = {
    "at": (1, 2),
    "seen": {"b", "a"},
    "grid": {3: "x"},
    "things": {"none": None, "first": Item("mug")},
    "point": collections.namedtuple("Point", "x y")(4, 5),
    "colour": Colour.RED,
    "row": np.arange(3),
    "money": {"$": 1},
}
STATES = {
    "dict": FIELDS,
    "dataclass": dataclasses.make_dataclass("State", list(FIELDS))(**FIELDS),
    "pydantic": pydantic.create_model("State", **dict.fromkeys(FIELDS, (object, ...)))(**FIELDS),
}


@pytest.mark.parametrize("kind", STATES)
def test_a_state_keeps_its_types(kind):
    expression = (
        "[env_state.at == (1, 2), sorted(env_state['seen'] & {'a'}), env_state.get('grid')[3], len(env_state.things), "
        "env_state.things['first'].name, env_state.point.y, env_state.colour, env_state.row, env_state.money, "
        "hasattr(env_state, 'absent')]"
    )
    assert shown(expression, STATES[kind]) == "[True, ['a'], 'x', 2, 'mug', 5, 'red', [0, 1, 2], {'$': 1}, False]"


@pytest.mark.parametrize(
    "whole",
    [
        "dict(env_state)",
        "vars(env_state)",
        "env_state.__dict__",
        "{**env_state}",
        "env_state.model_dump()",
        "json.loads(json.dumps(env_state))",
        "{name: getattr(env_state, name) for name in ['a']}",
        "{'a': env_state.get('ab'[0])}",
        "(lambda state: {'a': state.a})(env_state)",
    ],
)
def test_a_state_that_is_used_whole_arrives_whole(whole):
    assert shown(f"{whole}['a']", {"a": 7}, "import json") == "7"


def test_extras_may_be_replaced():
    code = source(show="env_state.extras = {'n': env_state.extras.get('n', 0) + 1}\nobs.text = str(env_state.extras)")
    env = Rules.from_source(code, Vault())
    env.reset()
    assert env.step(do("look")).observation.text == "{'n': 2}"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("del obs.data['x']", "`del`"),
        ("yield obs", "`yield`"),
        ("import shlex", "`shlex`"),
        ("from textwrap import dedent", "`textwrap`"),
        ("import os.path", "`os.path`"),
        ("obs.text = = 1", "does not compile"),
        ("break", "does not compile"),
        ("obs.text = str(1 / 0)", "ZeroDivisionError"),
        ("obs.text = env_state.absent", "env_state has no attribute 'absent'"),
        ("from collections import OrderedDict", "restricted Python"),
        ("class Mine(Exception): pass", "subclassing"),
    ],
)
def test_a_fault_is_named_with_its_line(line, named):
    head = TYPICAL[: TYPICAL.rindex("        return Observation")]
    with pytest.raises(RulesError, match=rf"line {head.count(chr(10)) + 1}\b") as raised:
        Rules.from_source(f"{head}        {line}\n        return obs\n", make("household")).reset(seed=0)
    assert named in str(raised.value)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("class Mine(Rules): pass", "must define `class _Rules.* It defines Mine"),
        ("```python\nclass _Rules(Rules): pass\n```", "Markdown fence"),
        ("class _Rules(Rules):\n def filter_actions(self, a, s): return a", "Did you mean `filter_action`"),
        ("class _Rules(Rules):\n def filter_action(self, a): return a", r"must be `def filter_action\(self, action"),
        ("class _Rules(Rules):\n @property\n def _x(self): return 1", "@property, at line 2"),
        ("class _Rules(Rules):\n def reset(self): super().reset()", "cannot override `reset`"),
        ("class _Rules(Rules):\n def filter_observation(self, o, s): pass", "must return Observation on every path"),
        ("x = " + "1+" * 20_000 + "1\nclass _Rules(Rules): pass", "nested too deeply"),
        ("#" * 200_000, "the limit is"),
        ("\0", "does not compile"),
    ],
    ids=lambda value: value[:24],
)
def test_misshapen_source_is_explained(code, reason):
    with pytest.raises(RulesError, match=reason):
        Rules.from_source(code, Vault()).reset()
