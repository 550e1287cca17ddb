"""Make 24 from four numbers. A whole bridge in one short file, to start your own from."""

import functools
import itertools
import operator
import random
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field

from envharness.core.env import ActionableEnv
from envharness.core.errors import InputError
from envharness.core.registry import register_env
from envharness.core.tools import ActionError, Tool, checked_action
from envharness.core.types import Action, EnvResetResponse, EnvResponse, EvaluationResult, Observation

GOAL = "Combine all the numbers, two at a time, until only 24 is left."
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
Numbers = tuple[str, ...]  # text such as "8/3" is both exact and plain data


class Table(BaseModel):
    dealt: Numbers = Field(default=(), description="the four numbers at the start, as text")
    numbers: Numbers = Field(default=(), description='the numbers left now, such as ["3", "8/3"]')


def moves(numbers: Numbers) -> dict[tuple[str, str, str], Numbers]:
    """Each legal (left, operation, right), and the numbers that it leaves."""
    return {
        (left, sign, right): tuple(sorted([*rest, str(apply(Fraction(left), Fraction(right)))]))
        for left, right, *rest in (itertools.permutations(numbers) if len(numbers) > 1 else ())
        for sign, apply in OPERATIONS.items()
        if (sign, right) != ("/", "0")
    }


@functools.lru_cache(maxsize=2**16)
def solve(numbers: Numbers) -> tuple[tuple[str, str, str], ...] | None:
    for move, after in moves(numbers).items():
        if (rest := solve(after)) is not None:
            return (move, *rest)
    return () if numbers == ("24",) else None


class Combine(Tool):
    name = "combine"
    description = "Replace two of the numbers, written as shown, by the result of `left operation right`."

    @classmethod
    def invoke(cls, env_state: Table, left: str, operation: Literal["+", "-", "*", "/"], right: str) -> None:
        if (after := moves(env_state.numbers).get((left, operation, right))) is None:
            raise ActionError("Use two of the numbers shown, each once, and do not divide by zero.")
        env_state.numbers = after


class Restart(Tool):
    name = "restart"
    description = "Go back to the four numbers that were dealt."

    @classmethod
    def invoke(cls, env_state: Table) -> None:
        env_state.numbers = env_state.dealt


def combine(move: tuple[str, str, str]) -> Action:
    return Action(name=Combine.name, kwargs=dict(zip(("left", "operation", "right"), move, strict=True)))


@register_env("game24")
class Game24(ActionableEnv):
    tool_registry: ClassVar[list[type[Tool]]] = [Combine, Restart]
    execution = "thread"  # not inline: dealing searches for a solution, which takes milliseconds
    max_steps = 12

    def __init__(self, table: Table | None = None) -> None:
        self.table = table or Table()

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> EnvResetResponse:
        if options:
            raise InputError(f"game24 takes no options: the seed picks the puzzle. Remove {', '.join(options)}.")
        rng = random.Random(seed or 0)
        deals = (tuple(str(rng.randint(1, 13)) for _ in range(4)) for _ in itertools.count())
        dealt = next(filter(solve, deals))
        self.table = Table(dealt=dealt, numbers=dealt)
        return EnvResetResponse(observation=self.observe())

    def step(self, action: Action) -> EnvResponse:
        refusal = ""
        try:
            action = checked_action(action, self.tool_registry)
            {tool.name: tool for tool in self.tool_registry}[action.name].invoke(self.table, **action.kwargs)
        except ActionError as error:  # shown to the policy: an exception would leave the episode unscored
            refusal = f"{error}\n"
        shown, won = self.observe(), self.evaluate().success
        shown.text = refusal + shown.text
        reward = float(won and not refusal)
        return EnvResponse(observation=shown, reward=reward, terminated=won, info={"invalid": bool(refusal)})

    def observe(self) -> Observation:
        if not self.table.dealt:
            raise InputError("game24 has no puzzle yet. Call reset(seed) first.")
        return Observation(text=f"{GOAL}\nNumbers: {', '.join(self.table.numbers)}", data={"goal": GOAL})

    def evaluate(self) -> EvaluationResult:
        won = self.table.numbers == ("24",)
        return EvaluationResult(success=won, score=float(won))

    def get_env_state(self) -> Table:
        return self.table.model_copy()

    def save_state(self) -> dict[str, Any]:
        return self.table.model_dump(mode="json")

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Table.model_validate(state))

    def env_state_schema(self) -> str:
        return "\n".join(f"{name}: list[str], {field.description}" for name, field in Table.model_fields.items())

    def admissible_actions(self) -> list[Action]:
        return [*map(combine, moves(self.table.numbers)), Action(name=Restart.name)]

    def gold_solution(self) -> list[Action]:
        return [combine(move) for move in solve(self.table.dealt) or ()]
