"""Which fields of the state a hook can read, so that only those are sent to it."""

import ast

_WHOLE = ("get", "keys", "values", "items", "model_dump", "model_copy", "copy", "dict")
_SEE_ALL_NAMES = ("eval", "exec", "locals")


def fields_read(hook: ast.FunctionDef | None, position: int) -> frozenset[str] | None:
    """`position` is that of the state among the parameters. None if the hook may read any field."""
    parameters = hook.args.posonlyargs + hook.args.args if hook else []
    if hook is None or len(parameters) <= position:
        return None
    state, fields = parameters[position].arg, set()
    understood: set[ast.AST] = set()
    for node in ast.walk(hook):  # parents come first
        match node:
            case (
                ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[owner, ast.Constant(value=str(field)), *_])
                | ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[ast.Constant(value=str(field)), *_])
                | ast.Subscript(value=owner, slice=ast.Constant(value=str(field)))
                | ast.Attribute(value=owner, attr=field)
            ) if isinstance(owner, ast.Name) and owner.id == state and field not in _WHOLE and field[:1] != "_":
                fields.add(field)
                understood.add(owner)
            case ast.Name(id=name) if (name == state and node not in understood) or name in _SEE_ALL_NAMES:
                return None
    return frozenset(fields)
