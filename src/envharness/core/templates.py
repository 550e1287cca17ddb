"""Prompts are template files beside the code that uses them. A missing variable is an error."""

import functools
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


@functools.cache
def _templates(package: str) -> Environment:
    loader = PackageLoader(package, "prompts")
    return Environment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, auto_reload=False
    )


def render(package: str, template: str, /, **variables: Any) -> str:
    return _templates(package).get_template(f"{template}.jinja").render(variables).strip()
