"""The bridge's reset options."""

from typing import Any

from pydantic import Field, field_validator
from yarl import URL

from envharness.bridges._foreign import ForeignOptions


class Options(ForeignOptions, frozen=True):
    bridge = "openenv"

    url: str
    """The server, such as `http://127.0.0.1:8000`."""
    token_env: str | None = None
    """The environment variable that holds a bearer token."""
    sessions: int = Field(default=1, ge=1, le=100_000)
    """How many episodes the server takes at once. One, unless its author raised `max_concurrent_envs`."""
    timeout: float = Field(default=60, gt=0, le=86_400)
    """Seconds to wait for a reply, or for a free session."""
    reset: dict[str, Any] = Field(default_factory=dict)
    """More arguments for each `reset`."""
    seed_as: str = "seed"
    """The argument of `reset` that picks the task."""
    show: list[str] | None = None
    """The fields of an observation that the policy and the rules see. Default: all but `metadata`."""
    actions: str | list[Any] | None = None
    """The admissible actions, or the field of the observation that lists them."""
    deterministic: bool = True
    """False if the same seed and actions may play out differently."""

    @field_validator("url")
    @classmethod
    def _as_http(cls, given: str) -> str:
        url = URL(given.strip() if "://" in given else f"http://{given.strip()}")
        if url.user or url.password or url.query_string:
            raise ValueError("A run stores its options, so give no password or query. Name a variable in `token_env`")
        if url.scheme not in ("http", "https", "ws", "wss") or not url.host:
            raise ValueError("Give an address such as http://127.0.0.1:8000")
        return str(url.with_scheme(url.scheme.replace("ws", "http"))).rstrip("/").removesuffix("/ws")

    @field_validator("show", mode="before")
    @classmethod
    def _from_one(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given
