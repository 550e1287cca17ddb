"""Telling whether a policy was trained under layers like those that it is tested under."""

import re
from collections.abc import Set

from envharness.core.binding import Layers
from envharness.core.data import content_id

UNKNOWN_KIND = "unknown"
_ALIKE = {
    "timeouts": "mishaps",
    "rate_limit": "mishaps",
    "rename_tools": "rename",
    "call_budget": "budget",
    "setup_program": "setup",
    "head_start": "setup",
    "misplace": "setup",
    "false_start": "setup",
}
_LEVEL = re.compile(r"\ALEVEL = \d\n")


def kinds_of(layers: Layers) -> set[str]:
    """Layers that differ only in their settings are of one kind. Rules are known by their source, at any level."""
    return {
        f"rules {content_id(_LEVEL.sub('', layer['state'].get('rules_code', '')))}"
        if layer["type"] == "rules"
        else _ALIKE.get(layer["type"]) or layer["type"]
        for layer in layers
    }


def was_met(tested: Set[str], trained: Set[str]) -> bool | None:
    """None where there is no telling, since other source may have the same effect.

    >>> was_met({"mishaps"}, {"mishaps", "setup"}), was_met({"mask"}, {"setup"}), was_met({"mask"}, {"rules 1f"})
    (True, False, None)
    """
    if tested & trained:
        return True
    opaque = any(kind == UNKNOWN_KIND or kind.startswith("rules ") for kind in tested | trained)
    return None if opaque and trained else False
