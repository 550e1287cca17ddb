"""From what TextWorld's parsers make of a game's grammar to plain data."""

import ast
import functools
import json
from typing import Any

from textworld.envs.pddl import textgen
from textworld.logic import Rule

from envharness.bridges.alfworld.grounded import Expression, Pattern, Production, Query, Symbol, Term


def productions(grammar: Any) -> dict[str, list[Production]]:
    """The rules of a `ContextSensitiveGrammar`."""
    return {
        name: [Production(parse_query(rule.condition), tuple(map(_symbol, rule.rhs))) for rule in rules]
        for name, rules in grammar._rules.items()
    }


@functools.lru_cache(maxsize=256)
def parse_text(text: str) -> tuple[Symbol, ...]:
    grammar = textgen.ContextSensitiveGrammar.parse(json.dumps({"text": [{"rhs": text}]}))
    return productions(grammar)["text"][0].symbols


@functools.lru_cache(maxsize=256)
def parse_query(text: str | None) -> Query:
    predicates = Rule.parse_conjunctive_query(text).preconditions if text else ()
    return tuple(
        Pattern(
            table=" ".join([predicate.name, *predicate.types]),
            placeholders=tuple(f"{placeholder.name}:{placeholder.type}" for placeholder in predicate.parameters),
        )
        for predicate in predicates
    )


def _symbol(parsed: Any) -> Symbol:
    if isinstance(parsed, textgen.ListSymbol):
        return _symbol(parsed.symbol)._replace(listed=True)
    if isinstance(parsed, textgen.ConditionalSymbol):
        return _symbol(parsed.expression)._replace(given=parse_query(parsed.given))
    if isinstance(parsed, textgen.EvalSymbol):
        return Symbol("", _expression(parsed.expression))
    if isinstance(parsed, textgen.NonterminalSymbol):
        return Symbol(str(parsed), ())
    return Symbol("", ((Term("", str(parsed)),),))


def _expression(source: str) -> Expression:
    match ast.parse(source.strip(), mode="eval").body:
        case ast.BoolOp(op=ast.Or(), values=alternatives):
            return tuple(map(_terms, alternatives))
        case node:
            return (_terms(node),)


def _terms(node: ast.expr) -> tuple[Term, ...]:
    match node:
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _terms(left) + _terms(right)
        case ast.Attribute(value=ast.Name(id=variable), attr=field):
            return (Term(variable, field),)
        case ast.Name(id=variable):
            return (Term(variable, "name"),)
        case ast.Constant(value=str(text)):
            return (Term("", text),)
    raise ValueError(f"its grammar has the unsupported expression {ast.unparse(node)}")
