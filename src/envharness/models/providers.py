"""Opening a model by its name."""

from envharness.models.endpoint import endpoint_of
from envharness.models.protocol import Provider
from envharness.models.retrying import RetryingModel
from envharness.models.settings import ModelSettings

__all__ = ["Provider", "open_model"]


def open_model(settings: ModelSettings) -> Provider:
    """The model, with timeouts, retries and pacing. Uses no network and needs no event loop."""
    from envharness.models.chat_completions import ChatCompletions

    return RetryingModel(ChatCompletions(endpoint_of(settings), settings), settings)
