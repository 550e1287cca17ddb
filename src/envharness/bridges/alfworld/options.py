"""The bridge's reset options."""

from pathlib import Path

from pydantic import Field, field_validator

from envharness.bridges._common import BridgeOptions
from envharness.core.errors import suggestion

TASK_TYPES = (
    "pick_and_place_simple",
    "look_at_obj_in_light",
    "pick_clean_then_place_in_recep",
    "pick_heat_then_place_in_recep",
    "pick_cool_then_place_in_recep",
    "pick_two_obj_and_place",
)

_SPLIT_NAMES = {
    "train": "train",
    "seen": "seen",
    "valid_seen": "seen",
    "eval_in_distribution": "seen",
    "unseen": "unseen",
    "valid_unseen": "unseen",
    "eval_out_of_distribution": "unseen",
}


class Options(BridgeOptions, frozen=True):
    bridge = "alfworld"

    data: Path | None = None
    """The `ALFWORLD_DATA` folder or its `json_2.1.1`."""
    task_id: str | None = None
    """One game, whatever the seed, split and task types."""
    split: str | None = None
    task_types: tuple[str, ...] = Field(default=TASK_TYPES, min_length=1)
    planner_seconds: float = Field(default=60, ge=0, le=86_400)
    """How long `gold_solution` may run the planner."""

    @field_validator("split")
    @classmethod
    def _known_split(cls, split: str | None) -> str | None:
        if split is not None and split not in _SPLIT_NAMES:
            raise ValueError(f"there is no split '{split}'. {suggestion(split, _SPLIT_NAMES)}")
        return split and _SPLIT_NAMES[split]

    @field_validator("task_types")
    @classmethod
    def _known_types(cls, task_types: tuple[str, ...]) -> tuple[str, ...]:
        for name in task_types:
            if name not in TASK_TYPES:
                raise ValueError(f"there is no task type '{name}'. {suggestion(name, TASK_TYPES)}")
        return task_types
