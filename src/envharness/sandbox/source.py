"""Reading generated source: what is wrong with it, and its translation into the sandbox's dialect."""

import ast
import difflib
import functools
import warnings
from dataclasses import dataclass

from envharness.core.errors import RulesError

MAX_SOURCE_CHARS = 100_000
HOOKS = {
    "filter_action": "self, action, env_state",
    "modify_transition": "self, action, raw_response, env_state",
    "filter_observation": "self, obs, env_state",
}
MODULES = (
    *("re", "json", "math", "random", "collections", "itertools", "functools", "copy", "dataclasses", "typing"),
    *("datetime", "time", "statistics", "hashlib", "base64", "unicodedata"),
)
DIALECT = (
    f"Rules run in a restricted Python. They may import only: {', '.join(MODULES)}. "
    "There is no `del`, `yield`, method decorator (@staticmethod, @property) or subclassing of built-in types, "
    "no shlex, textwrap, string or ast, and no file, environment variable, network or process."
)
_PROVIDED = ("Action", "Blocked", "Observation", "EnvResponse", "Rules", "Contract")
_ENVIRONMENT_METHODS = ("evaluate", "step", "reset", "observe", "get_env_state")


@dataclass(frozen=True)
class Program:
    code: str
    """Line for line the same as the source, so that errors point into what its author wrote."""
    hooks: frozenset[str]


@functools.lru_cache(maxsize=256)
def translate(source: str) -> Program:
    """Raises `RulesError`, with a message for the source's author, if it cannot work."""
    if len(source) > MAX_SOURCE_CHARS:
        raise RulesError(f"The source has {len(source):,} characters; the limit is {MAX_SOURCE_CHARS:,}.")
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError as error:
        raise RulesError(f"The source does not compile: line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError):
        raise RulesError("The source does not compile: it is nested too deeply or is not text.") from None
    return Program(hooks=_hooks_of(tree), code=_apply(source, _edits(tree)))


def _hooks_of(tree: ast.Module) -> frozenset[str]:
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    if "_Rules" not in classes:
        raise RulesError("The source must define `class _Rules(Rules):` at its top level.")
    lineage = [classes.pop("_Rules")]
    for cls in lineage:
        lineage += [classes.pop(base.id) for base in cls.bases if isinstance(base, ast.Name) and base.id in classes]
    used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    members = [node for cls in lineage for node in cls.body]
    methods = [node for node in members if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    for method in methods:
        _check_method(method, called=method.name in used)
    names = {method.name for method in methods}
    names |= {ast.unparse(node.targets[0]) for node in members if isinstance(node, ast.Assign)}
    return frozenset(names & HOOKS.keys())


def _check_method(method: ast.FunctionDef | ast.AsyncFunctionDef, *, called: bool) -> None:
    name, arguments = method.name, method.args
    if name in HOOKS:
        given, wanted = len(arguments.posonlyargs + arguments.args), HOOKS[name].count(",") + 1
        fits = given - len(arguments.defaults) <= wanted and (wanted <= given or arguments.vararg)
        if not fits or isinstance(method, ast.AsyncFunctionDef):
            raise RulesError(f"Line {method.lineno}: this hook must be `def {name}({HOOKS[name]})`.")
    elif name in _ENVIRONMENT_METHODS and not called:
        raise RulesError(
            f"Line {method.lineno}: rules cannot override `{name}`. The environment alone does that. "
            f"The hooks are {', '.join(HOOKS)}."
        )
    elif not name.startswith("_") and not called:
        nearest = difflib.get_close_matches(name, HOOKS, n=1, cutoff=0.4)
        advice = f"Did you mean `{nearest[0]}`?" if nearest else f"The hooks are {', '.join(HOOKS)}."
        raise RulesError(f"Line {method.lineno}: `{name}` is not a hook, and nothing calls it. {advice}")


_Position = tuple[int, int]
_Edit = tuple[_Position, _Position, str]


def _span(node: ast.stmt | ast.expr) -> tuple[_Position, _Position]:
    assert node.end_lineno is not None and node.end_col_offset is not None
    return (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)


def _edits(tree: ast.Module) -> list[_Edit]:
    edits: list[_Edit] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            edits.append((*_span(node), _import_statement(node)))
        elif isinstance(node, ast.ClassDef) and node.bases:
            edits += _super_calls(node)
        elif isinstance(node, ast.Call) and not node.args and not node.keywords and _name(node) in ("Random", "seed"):
            # Unseeded, it would draw on entropy that the episode's seed does not fix.
            edits.append((_span(node.func)[1], _span(node)[1], "(_fresh_seed())"))
    return edits


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _import_statement(node: ast.Import | ast.ImportFrom) -> str:
    statements = []
    for alias in node.names:
        module = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
        package = module.partition(".")[0]
        if package in MODULES:
            prefix = f"from {module} " if isinstance(node, ast.ImportFrom) else ""
            statements.append(f"{prefix}import {ast.unparse(alias)}")
        elif package == "envharness" and isinstance(node, ast.Import):
            statements.append(f"{alias.asname or package} = _envharness")
        elif package == "envharness" and alias.name in _PROVIDED:
            statements.append(f"{alias.asname or alias.name} = {alias.name}")
        elif package not in ("envharness", "__future__"):  # our other names can only serve as annotations
            raise RulesError(f"Line {node.lineno}: the sandbox has no module `{module}`. {DIALECT}")
    return "; ".join(statements) or "pass"


def _super_calls(cls: ast.ClassDef) -> list[_Edit]:
    """The dialect has no `super`, so `super().name(...)` becomes `Base.name(self, ...)`."""
    edits: list[_Edit] = []
    for method in cls.body:
        if not (isinstance(method, ast.FunctionDef) and method.args.args):
            continue
        for node in ast.walk(method):
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name)):
                    arguments = [method.args.args[0].arg, *map(ast.unparse, [*node.args, *node.keywords])]
                    edits.append((*_span(node), f"{ast.unparse(cls.bases[0])}.{name}({', '.join(arguments)})"))
    return edits


def _apply(source: str, edits: list[_Edit]) -> str:
    lines = source.encode().split(b"\n")  # the parser counts columns in bytes
    outermost: list[_Edit] = []
    for edit in sorted(edits):
        if not outermost or edit[0] >= outermost[-1][1]:
            outermost.append(edit)
    for (first, start), (last, end), text in reversed(outermost):
        joined = lines[first - 1][:start] + text.encode() + b" \\\n" * (last - first) + lines[last - 1][end:]
        if last > first and not lines[last - 1][end:].partition(b"#")[0].strip():
            joined = joined.replace(b" \\\n", b"\n")  # nothing is left to continue onto
        lines[first - 1 : last] = joined.split(b"\n")
    return b"\n".join(lines).decode()
