"""Plain data: converting to it, and naming things by their content."""

import hashlib
import json
from typing import Any

from pydantic_core import to_json, to_jsonable_python


def _fields_of(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy arrays and scalars
        return value.tolist()
    if hasattr(value, "__dict__") and not callable(value) and type(value).__module__ not in ("builtins", "_io"):
        return {name: field for name, field in vars(value).items() if not name.startswith("_")}
    raise ValueError(f"a {type(value).__name__} is not plain data")


def plain(value: Any) -> Any:
    """A deep copy made only of JSON's types. Raises `ValueError` for what has no such form."""
    return to_jsonable_python(value, fallback=_fields_of)


def plain_json(value: Any) -> str:
    """`plain(value)` as JSON text."""
    return to_json(value, fallback=_fields_of).decode()


def content_id(*parts: Any) -> str:
    """A short id that is the same for equal plain data in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def derive_seed(*parts: Any) -> int:
    """A 31-bit seed, which every provider and generator accepts."""
    return int(content_id(*parts), 16) >> 33


def without_folders(value: Any) -> Any:
    """Plain data with each absolute path cut to its last part, so that a seed is the same wherever the files lie."""
    if isinstance(value, dict):
        return {name: without_folders(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [without_folders(part) for part in value]
    return value.rpartition("/")[2] if isinstance(value, str) and value.startswith("/") else value


def shorten(text: str, limit: int) -> str:
    """The text with its middle cut out if it is longer than `limit`."""
    if len(text) <= limit:
        return text
    keep = max(limit - 5, 2) // 2
    return f"{text[:keep]} [...] {text[-keep:]}"
