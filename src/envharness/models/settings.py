"""The study keys that every role shares."""

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    """A part of a study file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Price(Section):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    """Default: the same as `input`."""


class ModelSettings(Section):
    model: str | None = None
    """`openai/NAME`, `anthropic/NAME`, `gemini/NAME`, `vertex_ai/NAME` or `inbox`. Default: `$MODEL`."""
    base_url: str | None = None
    """Another server that speaks the provider's protocol."""
    api_key_env: str | None = None
    """The environment variable that holds the key. Default: the provider's usual one."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """Default: the provider's."""
    reasoning_effort: str | None = None
    """Such as `low`, `medium` or `high`, for models that reason."""
    max_output_tokens: int | None = Field(default=None, ge=1)
    """The longest reply. Default: the provider's."""
    price: Price | None = None
    """`{input, output, cached_input}` in US dollars per million tokens. Default: the published price, if known."""
    timeout: float = Field(default=300, gt=0)
    """Seconds to wait for one reply."""
    retries: int = Field(default=6, ge=0, le=100)
    """How often a call is repeated after a passing fault."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    """A ceiling on the call rate. Default: none; concurrency adapts to the server's rate limits."""
