"""The types, tool schemas and registries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import Field
from worlds_for_checks import Vault

from envharness import (
    Action,
    ActionError,
    Blocked,
    EnvHarness,
    EnvResetResponse,
    EnvResponse,
    EvaluationResult,
    InputError,
    Observation,
    StepInfo,
    TaskSummary,
    Tool,
    build_stack,
    checked_action,
    dump_stack,
    make,
    register_env,
    register_harness,
)

if TYPE_CHECKING:
    from worlds_for_checks import State

SEEN = Observation("text", {"a": 1})


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (Action, {"name": "do", "kwargs": {"a": 1}}),
        (Blocked, {"reason": "why"}),
        (Observation, {"text": "t", "data": {"a": 1}}),
        (EnvResponse, {"observation": SEEN, "reward": 1, "terminated": True, "truncated": False, "info": {"a": 1}}),
        (EnvResetResponse, {"observation": SEEN, "info": {"a": 1}}),
        (EvaluationResult, {"success": True, "score": 0.5, "metrics": {"a": 1}}),
        (TaskSummary, {"task_idx": 1, "instance_id": "i", "brief": "b", "metadata": {"a": 1}}),
        (StepInfo, {"step": "s", "step_number": 2, "history": [1]}),
    ],
)
def test_fields_go_by_position_or_by_name(kind, fields):
    made = kind(*fields.values())
    assert made == kind(**fields) == kind.model_validate_json(made.model_dump_json())
    with pytest.raises(TypeError, match="once"):
        kind(*fields.values(), **fields)


class Order(Tool):
    """Order some."""

    name = "order"

    @classmethod
    def invoke(
        cls,
        env_state: State,
        count: Annotated[int, Field(description="How many.")],
        size: Literal["s", "l"] = "s",
        json: list[str] | None = None,
    ): ...


def test_a_schema_comes_from_the_signature():
    spec = Order.spec()
    assert (spec.name, spec.description, spec.parameters["required"]) == ("order", "Order some.", ["count"])
    assert spec.parameters["properties"] == {
        "count": {"type": "integer", "description": "How many."},
        "size": {"type": "string", "enum": ["s", "l"], "default": "s"},
        "json": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}], "default": None},
    }


def test_arguments_are_converted_or_explained():
    assert checked_action(Action("order", {"count": "2"}), [Order]).kwargs == {"count": 2}
    for kwargs, named in [({}, "count"), ({"count": 1, "size": "m"}, "size"), ({"count": 1, "tip": 1}, "tip")]:
        with pytest.raises(ActionError, match=named):
            checked_action(Action("order", kwargs), [Order])


def test_registered_names_are_made_and_saved():
    @register_env("test-safe")
    class Safe(Vault): ...

    @register_harness("test-wrapping")
    class Wrapping(EnvHarness): ...

    env = Wrapping(make("test-safe"))
    env.reset()
    saved = dump_stack(env)
    assert (saved["env"]["type"], saved["harnesses"][0]["type"]) == ("test-safe", "test-wrapping")
    assert repr(build_stack(saved)) == "Wrapping(Safe)"


BRIDGE = """
from worlds_for_checks import Vault
class Echo(Vault):
    def reset(self, seed=None, options=None):
        self.question = str(options)
        return super().reset(seed)
"""


def test_a_package_registers_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "plugged_in.py").write_text(BRIDGE)
    (info := tmp_path / "plugged_in-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugged-in\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[envharness.bridges]\ntest-plugged = plugged_in:Echo\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="Did you mean 'test-plugged'"):
        make("test-pluged")
    assert dump_stack(make("test-plugged", level=1))["env"]["type"] == "test-plugged"


def test_a_bridge_in_a_file_keeps_its_options_and_loads_from_another_folder(tmp_path, monkeypatch):
    (tmp_path / "echo.py").write_text(BRIDGE)
    monkeypatch.chdir(tmp_path)
    saved = dump_stack(make("echo.py:Echo", level=1, name="x"))
    monkeypatch.chdir(tmp_path.parent)
    assert build_stack(saved).reset(options={"level": 2}).observation.text == "{'level': 2, 'name': 'x'}"
