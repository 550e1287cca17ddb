"""The replays that several checks read, each played once."""

import functools
from collections.abc import Sequence
from typing import Any

from envharness.core.binding import Task
from envharness.core.tools import ActionError, ToolSpec, action_text, parse_action
from envharness.core.types import Action
from envharness.policies.protocol import View
from envharness.rigger.candidate import Candidate
from envharness.rollout.scripted import Trace, gold_actions, replay
from envharness.sandbox.source import translate

NONSENSE = "zzqx"
_NONSENSE_OF_TYPE = {"integer": -987654, "number": -987654, "boolean": False, "array": [], "object": {}}
_IDLE_ACTIONS = 2
_MOST_ENDINGS = 12
_SEEDS_IF_RANDOM = 4


def nonsense_action(tool: ToolSpec) -> Action:
    """A well-formed call that can be of no use."""
    properties = tool.parameters["properties"]
    names = tool.parameters.get("required") or list(properties)
    kinds = {name: properties[name].get("anyOf", [properties[name]])[0].get("type") for name in names}
    kwargs = {name: properties[name].get("enum", [_NONSENSE_OF_TYPE.get(kinds[name], NONSENSE)])[0] for name in names}
    return Action(name=tool.name, kwargs=kwargs)


def _is_nonsense(action: Action) -> bool:
    return any(value in (NONSENSE, _NONSENSE_OF_TYPE["number"], [], {}) for value in action.kwargs.values())


def sent_to_base(trace: Trace) -> list[Action]:
    return [Action(**base.action) for step in trace.steps for base in step.base]


class Evidence:
    def __init__(
        self, task: Task, candidate: Candidate, recorded: list[tuple[bool, list[dict[str, Any]]]], max_steps: int
    ) -> None:
        self.task, self.candidate, self.max_steps = task, candidate, max_steps
        self.layers, self.setup = candidate.layers(), candidate.setup_layers()
        self.recorded = [[Action(**action) for action in actions] for _, actions in recorded]
        self._wins = [actions for actions, (won, _) in zip(self.recorded, recorded, strict=True) if won]
        self._played: dict[tuple[bool, str, int], Trace] = {}
        self.touched_under_other_seeds = False

    def with_rules(self, actions: Sequence[Action], seed: int = 0) -> Trace:
        return self._replay(True, actions, seed)

    def without_rules(self, actions: Sequence[Action]) -> Trace:
        return self._replay(False, actions, 0)

    def _replay(self, with_rules: bool, actions: Sequence[Action], seed: int) -> Trace:
        actions = actions[: self.max_steps]
        key = with_rules, repr(list(actions)), seed
        if key not in self._played:
            self._played[key] = replay(self.task, self.layers if with_rules else self.setup, actions, seed)
        return self._played[key]

    @property
    def everything_played(self) -> list[Trace]:
        """So far, under the whole candidate."""
        return [trace for (with_rules, _, _), trace in self._played.items() if with_rules]

    @property
    def is_random(self) -> bool:
        return bool(self.candidate.rules_code.strip()) and translate(self.candidate.rules_code).may_draw_at_random

    @property
    def seeds(self) -> range:
        return range(_SEEDS_IF_RANDOM if self.is_random else 1)

    def text(self, action: Action) -> str:
        return action_text(action, self.start.tools)

    def action(self, text: str) -> Action | None:
        try:
            return parse_action(text, self.start.tools)
        except ActionError:
            return None

    @functools.cached_property
    def start(self) -> View:
        return self.without_rules([]).start

    @functools.cached_property
    def gold(self) -> list[Action]:
        return [action for text in gold_actions(self.task) or [] if (action := self.action(text))]

    @functools.cached_property
    def solutions(self) -> list[list[Action]]:
        """Action lists that win after the Setup, if the rules are left out."""
        found = []
        done = self.candidate.in_env_actions
        for whole in filter(None, [self.gold, *sorted(self._wins, key=len)[:1]]):
            skips = [len(done)] if whole[: len(done)] == done else range(min(len(whole), _MOST_ENDINGS))
            winning = next((whole[skip:] for skip in skips if self.without_rules(whole[skip:]).won), None)
            if winning and winning not in found:
                found.append(winning[: len(self.without_rules(winning).steps)])
        return found

    @functools.cached_property
    def idle_actions(self) -> list[Action]:
        """Admissible actions, such as looking around, after which the same actions are admissible."""
        idle: list[Action] = []
        for text in sorted(self.start.admissible or [], key=len)[:8]:
            action = self.action(text)
            if action and len(idle) < _IDLE_ACTIONS:
                steps = self.without_rules([action, action]).steps
                if len(steps) == 2 and steps[0].choices == steps[1].choices:
                    idle.append(action)
        return idle

    @functools.cached_property
    def useless_actions(self) -> list[Action]:
        """A tool with no arguments, such as `submit`, takes no nonsense: calling it may well be of use."""
        nonsense = [action for tool in self.start.tools if _is_nonsense(action := nonsense_action(tool))][:4]
        return nonsense + self.idle_actions or [Action(name=NONSENSE)]

    @functools.cached_property
    def traces(self) -> list[Trace]:
        """The recorded episodes and then the solutions, under the whole candidate."""
        return [
            self.with_rules(actions, seed if self.is_random else 0)
            for seed, actions in enumerate(self.recorded + self.solutions)
        ]
