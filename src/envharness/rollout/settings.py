"""The `limits` and `backend` sections of a study. None of it changes a result, so all may change between resumes."""

from typing import Any, Literal

from pydantic import Field, model_validator

from envharness.models.settings import Section


class Limits(Section):
    concurrency: int = Field(default=64, ge=1, le=100_000)
    """Episodes in flight."""
    max_tokens: int | None = Field(default=None, ge=0)
    """Stop, resumably, once input and output tokens of all roles add up to this."""
    max_cost: float | None = Field(default=None, ge=0)
    """The same in US dollars."""
    replays: int = Field(default=2, ge=0, le=100)
    """How often an episode is played again after a passing fault or a lost worker."""
    workers: int | None = Field(default=None, ge=1, le=10_000)
    """Worker processes. Default: one for each core up to 16, and up to 32 if the environment mostly waits."""
    env_timeout: float = Field(default=600, gt=0)
    """Seconds that one call into the environment may take before its worker is replaced."""
    worker_memory_mb: int = Field(default=2048, ge=1)
    """A worker that has grown by more takes no new episodes, and ends when it has finished its own."""


class Backend(Section):
    """`backend: ray` is short for `backend: {name: ray}`."""

    name: Literal["local", "ray"] = "local"
    address: str | None = None
    """The Ray cluster. Default: `$RAY_ADDRESS`, or else a local one is started."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given
