"""FewerPlaces: a smaller world, in which episodes are short enough to tell which step mattered."""

import random
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from envharness.core.env import offered_actions, unwrapped
from envharness.core.registry import register_harness
from envharness.core.tools import action_text
from envharness.core.types import Action, EnvResetResponse, EnvResponse
from envharness.layers._places import kind_of, names_in, ways_to_places
from envharness.layers._ready import SETUP_POSITION, LayerSettings, Notes, ReadyLayer
from envharness.layers.setup import Setup


class FewerPlacesSettings(LayerSettings):
    spare: int = Field(default=2, ge=0, description="how many places stay open that the solution does not need")
    keep: list[str] = Field(default=[], max_length=1000, description="kinds of place that stay open besides")
    seed: int = 0


class _Notes(Notes):
    closed: list[str] = Field(default_factory=list)


@register_harness("fewer_places")
class FewerPlaces(ReadyLayer[FewerPlacesSettings, _Notes]):
    """Closes off most of the places that the gold solution does not use. Their actions are not offered, but refused."""

    settings_type, notes_type, reads_gold = FewerPlacesSettings, _Notes, True
    position = SETUP_POSITION - 1  # so that the Setups which are chosen at reset stay out of closed places too

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        # Judged on the bare start, so that the same places are closed whether a Setup lies over this layer or under it.
        base = next(env for env in unwrapped(self.inner) if not isinstance(env, Setup))
        base.reset(seed=seed, options=options)
        tools, chosen = base.tools(), self.chosen
        needed = {name for action in base.gold_solution() or [] for name in names_in(action_text(action, tools))}
        places = ways_to_places(offered_actions(base) or []) if needed else {}
        others = sorted(place for place in places if place not in needed and kind_of(place) not in chosen.keep)
        start = super().reset(seed, options)
        self.notes.closed = random.Random(chosen.seed).sample(others, len(others))[chosen.spare :]
        self.interventions = int(bool(self.notes.closed))
        return start

    def _closed_in(self, action: str) -> list[str]:
        return [name for name in names_in(action) if name in self.notes.closed]

    def admissible_actions(self) -> Sequence[Action | str] | None:
        actions, tools = self.inner.admissible_actions(), self.inner.tools()
        return actions and [action for action in actions if not self._closed_in(action_text(action, tools))]

    def respond(self, action: Action) -> EnvResponse:
        for place in self._closed_in(action_text(action, self.inner.tools())):
            reason = f"The {place} is closed off. The task can be done without it."
            seen = self.show(self.inner.observe().with_text(f"[blocked] {reason}"))
            return EnvResponse(observation=seen, info={"blocked": True, "reason": reason})
        return self.inner.step(action)
