"""A tap between the layers and the base environment."""

from envharness.core.env import ActionableEnv, EnvHarness
from envharness.core.types import Action, EnvResponse
from envharness.store.cleaning import clean_data, clean_text, finite
from envharness.store.episode import BaseStep


class Recorder(EnvHarness):
    def __init__(self, inner: ActionableEnv) -> None:
        super().__init__(inner)
        self.steps: list[BaseStep] = []

    def step(self, action: Action) -> EnvResponse:
        got = clean_data(action)  # now, because a tool may edit its arguments
        response = self.inner.step(action)
        self.steps.append(BaseStep(got, clean_text(response.observation.text), finite(response.reward)))
        return response

    def take(self) -> list[BaseStep]:
        """The steps since the last call."""
        steps, self.steps = self.steps, []
        return steps
