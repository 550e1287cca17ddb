"""Turning pydantic's complaints into one sentence."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from envharness.core.errors import InputError

Shape = TypeVar("Shape", bound=BaseModel)


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    problem = first["msg"].removeprefix("Value error, ").replace("valid tuple", "list").removesuffix(".")
    if first["type"] == "string_type" and isinstance(first["input"], bool):
        problem += ". In YAML, put on, off, yes and no in quotes"
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), problem + "." * (not problem.endswith("?"))]))


def validated(shape: type[Shape], given: Any, opening: str) -> Shape:
    """Raises an `InputError` that starts with `opening`."""
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        raise InputError(f"{opening} {first_problem(error)}") from None
