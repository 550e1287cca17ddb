"""What the ready-made layers share: checked settings, notes that save, and chance that a seed fixes."""

import functools
import random
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from envharness.core.data import derive_seed
from envharness.core.env import ActionableEnv, EnvHarness
from envharness.core.errors import InputError, suggestion
from envharness.core.registry import layers
from envharness.core.types import Action, EnvResetResponse, EnvResponse, Observation
from envharness.core.validating import validated

SETUP_POSITION, RULES_POSITION, DEFAULT_POSITION, CHAIN_POSITION = 5, 50, 70, 90
"""A candidate stacks its layers from the lowest `position` outwards, over its Setup."""


class LayerSettings(BaseModel):
    """The pydantic base class of a ready-made layer's settings. Each field's description is shown to the designer."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Notes(BaseModel):
    """What a layer remembers within one episode."""

    seed: int | None = None
    steps: int = 0
    seen: Observation | None = None
    """The latest observation, if this layer changed it."""


Chosen = TypeVar("Chosen", bound=LayerSettings)
Remembered = TypeVar("Remembered", bound=Notes)


class ReadyLayer(EnvHarness, Generic[Chosen, Remembered]):
    """A layer that designers choose by its settings. Once it is registered, they are offered it.

    It wraps `inner`. The keywords `settings` are checked, and kept as `self.chosen`.
    """

    settings_type: type[Chosen]
    """Its subclass of `LayerSettings`."""
    notes_type: type[Remembered] = Notes  # type: ignore[assignment]
    position = DEFAULT_POSITION
    """A candidate stacks its layers from the lowest position outwards."""
    reads_gold = False
    """It plays from the gold solution, so a model may not choose it."""

    def __init__(self, inner: ActionableEnv | None = None, **settings: Any) -> None:
        super().__init__(inner)
        self.chosen, self.notes = self.checked(settings), self.notes_type()

    @classmethod
    def checked(cls, settings: dict[str, Any]) -> Chosen:
        known = list(cls.settings_type.model_fields)
        for name in settings.keys() - known:
            raise InputError(f"{cls.__name__} has no setting '{name}'. {suggestion(name, known)}")
        return validated(cls.settings_type, settings, f"Bad {cls.__name__} setting:")

    @classmethod
    def described(cls) -> str:
        """For a designer."""
        fields = cls.settings_type.model_fields.items()
        settings = "; ".join(f"{key} ({field.description})" for key, field in fields if field.description)
        return f"{cls.__doc__} Settings: {settings}."

    def shown_at_start(self, observation: Observation) -> Observation:
        """The first `observation`, as the policy is to see it."""
        return observation

    def respond(self, action: Action) -> EnvResponse:
        """As `step`. An observation that it changes goes through `show`."""
        return self.inner.step(action)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        start = self.inner.reset(seed=seed, options=options)
        self.notes, self.interventions = self.notes_type(seed=seed), 0
        return EnvResetResponse(observation=self.shown_at_start(start.observation), info=start.info)

    def step(self, action: Action) -> EnvResponse:
        self.notes.steps, self.notes.seen = self.notes.steps + 1, None
        return self.respond(action)

    def show(self, observation: Observation) -> Observation:
        """Notes that this layer changed `observation`, so that `observe` gives it too, and returns it."""
        self.notes.seen, self.interventions = observation, self.interventions + 1
        return observation

    def with_text(self, response: EnvResponse, text: str) -> EnvResponse:
        """A copy of `response` in which the policy reads `text`. It goes through `show`."""
        return response.model_copy(update={"observation": self.show(response.observation.with_text(text))})

    def chance(self) -> random.Random:
        """Fixed by the seed and the step's number, so there is no generator to save."""
        return random.Random(derive_seed(self.notes.seed, type(self).__name__, self.settings(), self.notes.steps))

    def observe(self) -> Observation:
        return self.notes.seen or self.shown_at_start(self.inner.observe())

    def notify_replay_complete(self) -> None:
        self.inner.notify_replay_complete()
        self.notes.seen = None

    def pose_goal(self, goal: str) -> None:
        self.inner.pose_goal(goal)
        self.notes.seen = None

    def save_state(self) -> dict[str, Any]:
        state = self.chosen.model_dump(mode="json")
        if self.notes != self.notes_type():
            state["episode"] = {**self.notes.model_dump(mode="json"), "interventions": self.interventions}
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any], inner: ActionableEnv | None = None) -> Self:
        layer = cls(inner, **{name: value for name, value in state.items() if name != "episode"})
        episode = state.get("episode", {})
        layer.notes = validated(cls.notes_type, episode, f"Bad {cls.__name__} episode:")
        layer.interventions = episode.get("interventions", 0)
        return layer

    def settings(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.chosen.model_dump(exclude_defaults=True).items())


@functools.cache
def _load_installed() -> None:
    for name in layers.names():
        layers.resolve(name)


def ready_layers() -> dict[str, Any]:
    """The registered layers that a designer may choose, innermost first: those with a `position` and `described`."""
    _load_installed()
    found = [
        (position, name, cls)
        for name, cls in layers.registered().items()
        if (position := getattr(cls, "position", None))
    ]
    return {name: cls for _, name, cls in sorted(found)}
