"""What the layers share that choose a Setup's actions at reset, and so fit any task."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import Field

from envharness.core.data import derive_seed
from envharness.core.env import offered_actions
from envharness.core.errors import SetupError
from envharness.core.tools import action_text
from envharness.core.types import Action, EnvResetResponse
from envharness.layers._ready import SETUP_POSITION, LayerSettings, Notes, ReadyLayer
from envharness.layers.setup import replay_action, start_after

MOST_ACTIONS = 200
_TRIES = 8


class SetupSettings(LayerSettings):
    seed: int = 0
    narrate: bool = Field(default=False, description="tell the policy of the actions, as if it had taken them")


Chosen = TypeVar("Chosen", bound=SetupSettings)


class GeneratedSetup(ReadyLayer[Chosen, Notes]):
    """Its own `seed` fixes the start, so that all episodes of a variant begin alike."""

    position = SETUP_POSITION

    def choose(self, chance: random.Random) -> Iterator[Action | str]:
        """Each action is played before the next is asked for. A `SetupError` starts over with other chance."""
        raise NotImplementedError

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        self.notes = Notes(seed=seed)
        for attempt in range(_TRIES):
            first, done = self.inner.reset(seed=seed, options=options), list[tuple[str, str]]()
            with contextlib.suppress(SetupError):
                for number, action in enumerate(self.choose(random.Random(derive_seed(self.chosen.seed, attempt))), 1):
                    done.append(replay_action(self.inner, action, number))
                    if number == MOST_ACTIONS:
                        break
                return start_after(self.inner, first, done, narrate=self.chosen.narrate)
        return self.inner.reset(seed=seed, options=options)  # no start was found, so the task stays as it is

    def offered(self) -> list[str]:
        return offered_actions(self.inner) or []

    def solution(self) -> list[str]:
        tools = self.inner.tools()
        return [action_text(action, tools) for action in self.inner.gold_solution() or []]

    def gold_solution(self) -> None:
        """None is known from this start."""
