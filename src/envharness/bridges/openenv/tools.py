"""Tools whose schemas come from a server, which also checks their arguments."""

import functools
import json
from typing import Any

from envharness.core.tools import Tool, ToolSpec


def tool_of(name: str, description: str, schema: dict[str, Any]) -> type[Tool]:
    kept = {key: schema[key] for key in ("required", "$defs") if key in schema}
    return _tool(name, description, json.dumps({"type": "object", "properties": schema.get("properties", {}), **kept}))


@functools.cache
def _tool(tool_name: str, about: str, parameters: str) -> type[Tool]:
    spec = ToolSpec(tool_name, about, json.loads(parameters))

    class ServersTool(Tool):
        name, description = tool_name, about

        @classmethod
        def spec(cls) -> ToolSpec:
            return spec

    return ServersTool
