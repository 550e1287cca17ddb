"""A Link's condition: one Python expression, which runs in the sandbox."""

import ast
import functools
import re
from typing import Any

from envharness.core.errors import RulesError
from envharness.core.types import Observation
from envharness.layers._hooks import GetState, SandboxedHooks
from envharness.sandbox.source import Program, translate

NAMES = ("part", "passed", "score", "steps", "facts", "text")
MAX_CHARS = 4000
_STATEFUL = {"self", "obs", "random"}


@functools.lru_cache(maxsize=64)
def _program(expression: str) -> Program:
    if len(expression) > MAX_CHARS:
        raise RulesError(f"The condition has {len(expression):,} characters; the limit is {MAX_CHARS:,}.")
    try:
        tree = ast.parse(expression.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise RulesError(f"A condition is one Python expression, such as `2 if passed else 3`: {error}.") from None
    if used := _STATEFUL & {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}:
        raise RulesError(f"A condition cannot use `{min(used)}`. It reads env_state, {', '.join(NAMES)}.")
    return translate(
        "class _Rules(Rules):\n"
        "    def filter_observation(self, obs, env_state):\n"
        f"        {', '.join(NAMES)} = obs.data['values']\n"
        f"        return Observation('', {{'part': ({ast.unparse(tree)})}})\n"
    )


class Condition:
    """It keeps nothing between calls, so a checkpoint needs only its text."""

    def __init__(self, expression: str) -> None:
        self.expression, self._program = expression, _program(expression)
        self._hooks: SandboxedHooks | None = None

    def pick(self, state: GetState, parts: int, **values: Any) -> int | None:
        """The number of the part to go to, counted from 1."""
        self._hooks = self._hooks or SandboxedHooks(self._program, seed=0)
        try:
            picked = self._hooks.show(Observation(data={"values": [values[name] for name in NAMES]}), state).data[
                "part"
            ]
        except RulesError as error:
            cause = re.sub(r"^The rules (raised \w+) at line \d+", r"It \1", str(error))
            raise RulesError(f"The Link's condition failed. {cause}") from None
        if picked is None or picked is False:
            return None
        if picked is True:
            return values["part"] + 1 if values["part"] < parts else None
        if type(picked) is not int or not 1 <= picked <= parts:
            raise RulesError(
                f"The Link's condition must give True, False, None or a part from 1 to {parts}: {picked!r}."
            )
        return picked

    def release(self) -> None:
        if self._hooks:
            self._hooks.release()
            self._hooks = None
