"""Reading the SAS text that Fast Downward's translator writes."""

from collections.abc import Iterator
from dataclasses import dataclass

from envharness.bridges.alfworld.grounded import Facts, Guarded

Atom = tuple[str, tuple[str, ...]]
"""A predicate and its arguments."""


@dataclass(frozen=True)
class SasOperator:
    name: str
    preconditions: Facts
    effects: tuple[Guarded, ...]


@dataclass(frozen=True)
class SasTask:
    atoms: list[Atom]
    """By variable. TextWorld turns invariant synthesis off, so each variable is one atom: 0 true, 1 false."""
    start: Facts
    goal: Facts
    operators: list[SasOperator]
    axiom_layers: list[list[Guarded]]


def split_condition(condition: Facts) -> tuple[Facts, Facts]:
    """The facts that must hold, and those that must not."""
    return tuple(fact for fact in condition if fact % 2 == 0), tuple(fact - 1 for fact in condition if fact % 2)


def read_sas(text: str) -> SasTask:
    variables = [(int(lines[1]), _atom(lines[3], lines[4:])) for lines in _sections(text, "variable")]
    values = next(_sections(text, "state"))
    layers: dict[int, list[Guarded]] = {}
    for _, *body, head in _sections(text, "rule"):
        variable, _old, new = map(int, head.split())
        if new == 0:  # a derived atom is false by default; rules that say so exist only for heuristics
            axiom = Guarded(*split_condition(_facts(" ".join(body).split())), 2 * variable)
            layers.setdefault(variables[variable][0], []).append(axiom)
    operators = [_operator(lines) for lines in _sections(text, "operator")]
    return SasTask(
        atoms=[atom for _, atom in variables],
        start=tuple(2 * variable for variable, value in enumerate(values) if value == "0"),
        goal=_facts(" ".join(next(_sections(text, "goal"))[1:]).split()),
        # The planner's successor generator lists operators by their sorted preconditions.
        operators=sorted(operators, key=lambda operator: operator.preconditions),
        axiom_layers=[layers[layer] for layer in sorted(layers)],
    )


def _sections(text: str, kind: str) -> Iterator[list[str]]:
    for section in text.split(f"\nbegin_{kind}\n")[1:]:
        yield section.partition(f"\nend_{kind}")[0].split("\n")


def _atom(true_value: str, other_values: list[str]) -> Atom:
    if other_values != [f"Negated{true_value}"]:  # the translator's stand-in for a task that it settled by itself
        raise ValueError("its goal cannot be reached, or is empty")
    predicate, _, arguments = true_value.removeprefix("Atom ").removesuffix(")").partition("(")
    return predicate, tuple(filter(None, arguments.split(", ")))


def _facts(pairs: list[str]) -> Facts:
    return tuple(2 * int(variable) + int(value) for variable, value in zip(pairs[::2], pairs[1::2], strict=True))


def _operator(lines: list[str]) -> SasOperator:
    effects_start = 2 + int(lines[1])
    preconditions = set(_facts(" ".join(lines[2:effects_start]).split()))
    effects = []
    for line in lines[effects_start + 1 : -1]:
        _, *condition, variable, old, new = line.split()
        if old != "-1":
            preconditions.update(_facts([variable, old]))
        effects.append(Guarded(*split_condition(_facts(condition)), *_facts([variable, new])))
    return SasOperator(lines[0], tuple(sorted(preconditions)), tuple(effects))
