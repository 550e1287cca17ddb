"""Everything that imports from `envharness`."""

from envharness.core.binding import make
from envharness.core.checkpoint import build_stack, dump_stack, load_checkpoint, save_checkpoint
from envharness.core.env import ActionableEnv, EnvHarness
from envharness.core.errors import InputError, RulesError, SetupError
from envharness.core.registry import register_env, register_harness
from envharness.core.tools import Tool
from envharness.core.types import (
    Action,
    Blocked,
    EnvResetResponse,
    EnvResponse,
    EvaluationResult,
    Observation,
    StepInfo,
    TaskSummary,
)

__version__ = "0.1.0"

__all__ = [
    "Action",
    "ActionableEnv",
    "Blocked",
    "EnvHarness",
    "EnvResetResponse",
    "EnvResponse",
    "EvaluationResult",
    "InputError",
    "Observation",
    "RulesError",
    "SetupError",
    "StepInfo",
    "TaskSummary",
    "Tool",
    "__version__",
    "build_stack",
    "dump_stack",
    "load_checkpoint",
    "make",
    "register_env",
    "register_harness",
    "save_checkpoint",
]
