"""A game after translation: the plain data that is cached on disk and played without the engine.

A fact is a number: `2 * v` for the planner's variable `v` being true, and `2 * v + 1` for its `not_` twin.
As in TextWorld, the twin holds only once an action has made `v` false. Only the grammar reads twins.
"""

from typing import NamedTuple

Facts = tuple[int, ...]
State = frozenset[int]

ALWAYS = -1
"""Stands for every fact that no action changes. It is in every state."""


class Guarded(NamedTuple):
    """A fact that comes true under a condition: an axiom, or a conditional effect."""

    needs: Facts
    forbids: Facts
    fact: int


class Operator(NamedTuple):
    """One PDDL action with its arguments filled in."""

    needs: Facts
    forbids: Facts
    effects: Facts
    conditional_effects: tuple[Guarded, ...]
    action: str
    arguments: tuple[int, ...]
    """Positions in `Grounded.entities`."""
    command: str


class Pattern(NamedTuple):
    """One predicate of a query, such as `holds(a:agent, o:object)`."""

    table: str
    """The key in `Grounded.tables` of the facts that it can match."""
    placeholders: tuple[str, ...]
    """Each as `name:type`."""


class Term(NamedTuple):
    """The field `text` of the entity that `variable` names or, with no variable, `text` itself."""

    variable: str
    text: str


Query = tuple[Pattern, ...]
Expression = tuple[tuple[Term, ...], ...]
"""Alternatives, of which the first that is not empty counts. Each is terms to join."""


class Symbol(NamedTuple):
    """A rule's name or an expression, said once for each match of `given`."""

    rule: str
    expression: Expression
    given: Query = ()
    listed: bool = False


class Production(NamedTuple):
    condition: Query
    symbols: tuple[Symbol, ...]


class Schema(NamedTuple):
    """What the operators of one PDDL action share."""

    placeholders: tuple[str, ...]
    feedback: tuple[Symbol, ...]


class Row(NamedTuple):
    fact: int
    arguments: tuple[int, ...]


class Grounded(NamedTuple):
    entities: list[dict[str, str]]
    """The fields that the grammar may print: `id`, `type`, `name` and the articles."""
    tables: dict[str, list[Row]]
    """Every fact that a pattern could ever match, in the order in which TextWorld tries them."""
    rules: dict[str, list[Production]]
    schemas: dict[str, Schema]
    operators: list[Operator]
    """In the planner's order: where two share a command, the first is meant."""
    axiom_layers: list[list[Guarded]]
    start: Facts
    goal_needs: Facts
    goal_forbids: Facts
