"""Setup: a different start, reached by legal actions."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from envharness.core.data import shorten
from envharness.core.env import ActionableEnv, EnvHarness
from envharness.core.errors import InputError, SetupError
from envharness.core.registry import register_harness
from envharness.core.tools import ActionError, action_text, checked_action, parse_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, Observation


def was_refused(response: EnvResponse) -> bool:
    return bool(response.info.get("invalid") or response.info.get("error") or response.info.get("blocked"))


@register_harness("setup")
class Setup(EnvHarness):
    """Replays actions after every reset. With `narrate`, the first observation lists them as already done.

    An action is an `Action`, a dict of its fields, or text as a policy would write it.
    """

    def __init__(
        self,
        inner: ActionableEnv | None = None,
        actions: Iterable[Action | Mapping[str, Any] | str] = (),
        *,
        narrate: bool = False,
    ) -> None:
        super().__init__(inner)
        if isinstance(actions, str | Mapping | Action):
            raise InputError("A Setup takes a list of actions, even if there is only one.")
        self.actions = [action if isinstance(action, str) else Action.model_validate(action) for action in actions]
        self.narrate = narrate

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        first = self.inner.reset(seed=seed, options=options)
        if not self.actions:
            return first
        done = [self._replay(number, action) for number, action in enumerate(self.actions, 1)]
        self.inner.notify_replay_complete()
        start = self.inner.observe()
        if self.narrate:
            story = "\n".join(f"> {action}\n{result}" for action, result in done)
            replayed = [*start.data.get("replayed", []), *(action for action, _ in done)]
            start = Observation(
                text=f"{first.observation.text}\n\nYou have already done this:\n{story}",
                data={**start.data, "replayed": replayed},
            )
        return EnvResetResponse(observation=start, info=first.info)

    def _replay(self, number: int, action: Action | str) -> tuple[str, str]:
        tools = self.inner.tools()
        text = action_text(action, tools)
        named = f"Setup action {number} ({shorten(text, 200)})"
        try:
            parsed = parse_action(action, tools).model_copy(deep=True)  # a bridge may edit what it is given
            response = self.inner.step(checked_action(parsed, self.inner.tool_registry))
        except ActionError as error:
            raise SetupError(f"{named} is illegal. {error}") from None
        if was_refused(response):
            raise SetupError(f"{named} is illegal there. The answer was: {shorten(response.observation.text, 300)}")
        if response.done:
            ending = "solves the task" if self.inner.evaluate().success else "ends the episode"
            raise SetupError(f"{named} {ending}. Leave the rest of the task to the policy.")
        return text, response.observation.text

    def gold_solution(self) -> Any:
        """The rest of the solution if the Setup is its beginning. After any other Setup none is known."""
        tools = self.inner.tools()
        gold = [parse_action(action, tools) for action in self.inner.gold_solution() or []]
        done = [parse_action(action, tools) for action in self.actions]
        return (gold[len(done) :] or None) if gold[: len(done)] == done else None

    def save_state(self) -> dict[str, Any]:
        actions = [action if isinstance(action, str) else action.model_dump(mode="json") for action in self.actions]
        return {"actions": actions, **({"narrate": True} if self.narrate else {})}

    @classmethod
    def from_state(cls, state: dict[str, Any], inner: ActionableEnv | None = None) -> Self:
        return cls(inner, state["actions"], narrate=state.get("narrate", False))

    def settings(self) -> str:
        return f"{len(self.actions)} action{'' if len(self.actions) == 1 else 's'}"
