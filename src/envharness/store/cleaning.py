"""Making what an environment or a model produced fit for JSON, which has no half characters and no NaN."""

import dataclasses
import math
from typing import Any

from pydantic import BaseModel

from envharness.core.data import plain


def clean_text(text: str) -> str:
    """Half a surrogate pair becomes a question mark."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def finite(number: float) -> float:
    return float(number) if math.isfinite(number) else 0.0


def clean_data(value: Any) -> Any:
    """As `plain`, with clean text, and None for NaN and infinity."""
    match value:
        case str():
            return clean_text(str.__str__(value))  # an exact str, since the engine may not know a subclass
        case float():
            return float(value) if math.isfinite(value) else None
        case None | bool():
            return value
        case dict():
            return {clean_text(str(key)): clean_data(item) for key, item in value.items()}
        case list() | tuple():
            return [clean_data(item) for item in value]
        case bytes():
            return value.decode(errors="replace")
        case BaseModel():
            return clean_data(value.model_dump())
    if dataclasses.is_dataclass(value):
        return {field.name: clean_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
    converted = plain(value)
    return converted if isinstance(converted, int) else clean_data(converted)
