"""The replays that several checks read, each played once."""

import functools
from collections.abc import Sequence
from typing import Any

from envharness.core.binding import Task
from envharness.core.tools import ActionError, ToolSpec, action_text, parse_action
from envharness.core.types import Action
from envharness.policies.protocol import View
from envharness.rigger.records import Candidate
from envharness.rollout.scripted import Trace, gold_actions, replay

NONSENSE = "zzqx"
_NONSENSE_OF_TYPE = {"integer": -987654, "number": -987654, "boolean": False, "array": [], "object": {}}
_IDLE_ACTIONS = 2


def nonsense_action(tool: ToolSpec) -> Action:
    """A well-formed call that can be of no use."""
    properties = tool.parameters["properties"]
    names = tool.parameters.get("required") or list(properties)
    return Action(
        name=tool.name, kwargs={name: _NONSENSE_OF_TYPE.get(properties[name].get("type"), NONSENSE) for name in names}
    )


class Evidence:
    def __init__(
        self, task: Task, candidate: Candidate, recorded: list[tuple[bool, list[dict[str, Any]]]], max_steps: int
    ) -> None:
        self.task, self.candidate, self.max_steps = task, candidate, max_steps
        self.layers, self.setup = candidate.layers(), candidate.setup_layers()
        self.recorded = [[Action(**action) for action in actions] for _, actions in recorded]
        self._wins = [actions for actions, (won, _) in zip(self.recorded, recorded, strict=True) if won]
        self.touched_under_other_seeds = False

    def with_rules(self, actions: Sequence[Action], seed: int = 0) -> Trace:
        return replay(self.task, self.layers, actions[: self.max_steps], seed)

    def without_rules(self, actions: Sequence[Action]) -> Trace:
        return replay(self.task, self.setup, actions[: self.max_steps])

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
        for whole in filter(None, [self.gold, *sorted(self._wins, key=len)[:2]]):
            endings = [whole[skip:] for skip in range(len(whole))] if self.setup else [whole]
            winning = next((actions for actions in endings if self.without_rules(actions).won), None)
            if winning and winning not in found:
                found.append(winning)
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
        nonsense = [nonsense_action(tool) for tool in self.start.tools[:4]]
        return nonsense + self.idle_actions or [Action(name=NONSENSE)]

    @functools.cached_property
    def traces(self) -> list[Trace]:
        """The recorded episodes and then the solutions, under the whole candidate."""
        return [self.with_rules(actions, seed) for seed, actions in enumerate(self.recorded + self.solutions)]
