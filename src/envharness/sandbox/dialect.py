"""The interpreter's Python: what it lacks, and how ordinary source is rewritten to fit."""

import ast
from typing import NoReturn

from envharness.core.errors import RulesError

MODULES = (
    *("re", "json", "math", "random", "collections", "itertools", "functools", "copy", "dataclasses", "typing"),
    *("datetime", "time", "statistics", "hashlib", "base64", "unicodedata"),
)
DIALECT = (
    f"Rules run in a restricted Python. They may import only: {', '.join(MODULES)}. "
    "There is no `del`, `yield`, `async`, @property, @classmethod, nested class or subclassing of built-in types, "
    "no shlex, textwrap, string or ast, and no file, environment variable, network or process."
)
_PROVIDED = ("Action", "Blocked", "Observation", "EnvResponse", "Rules", "Contract")
_ONLY_ANNOTATIONS = ("envharness", "__future__", "typing_extensions", "collections.abc")
_UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.Delete: "`del` (use .pop())",
    ast.Yield: "`yield` (return a list)",
    ast.YieldFrom: "`yield` (return a list)",
    ast.AsyncFunctionDef: "`async`",
    ast.Await: "`await`",
}
_TAKE_A_MAPPING = ("dict", "len", "dumps")


def rewrite(tree: ast.Module) -> ast.Module:
    """Edits the tree in place. Statements keep their line numbers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr) and type(node) in _UNSUPPORTED:
            _refuse(node, _UNSUPPORTED[type(node)])
    return ast.fix_missing_locations(ast.Module(_Rewriter(tree).visit(tree).body, []))


def _refuse(node: ast.stmt | ast.expr, what: str) -> NoReturn:
    raise RulesError(f"The sandbox does not support {what}, at line {node.lineno}. {DIALECT}")


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _name(node: ast.expr) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._classes = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        self._class: ast.ClassDef | None = None
        self._self = "self"
        self._static: set[str] = set()
        for cls in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
            for method in (node for node in cls.body if isinstance(node, ast.FunctionDef)):
                self._undecorate(method)

    def _undecorate(self, method: ast.FunctionDef) -> None:
        for decorator in method.decorator_list:
            if _name(decorator) == "staticmethod":
                self._static.add(method.name)
                (method.args.posonlyargs or method.args.args).insert(0, ast.arg("_instance"))
            elif _name(decorator) != "override":
                _refuse(decorator, f"the method decorator @{ast.unparse(decorator)}")
        method.decorator_list = []

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        statements = []
        for alias in node.names:
            module = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
            package = module.partition(".")[0]
            if package == "envharness" and isinstance(node, ast.Import):
                statements.append(f"{alias.asname or package} = _envharness")
            elif package == "envharness" and alias.name in _PROVIDED:
                statements.append(f"{alias.asname or alias.name} = {alias.name}")
            elif {package, module} & {*_ONLY_ANNOTATIONS} or (module, alias.name) == ("typing", "override"):
                continue  # annotations are never evaluated
            elif module in MODULES:
                prefix = f"from {module} " if isinstance(node, ast.ImportFrom) else ""
                statements.append(f"{prefix}import {ast.unparse(alias)}")
            else:
                _refuse(node, f"the module `{module}`")
        return [ast.copy_location(new, node) for new in ast.parse("\n".join(statements) or "pass").body]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        return self.visit_Import(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        outer, self._class = self._class, node
        for position, member in enumerate(node.body):
            if isinstance(member, ast.FunctionDef) and (given := member.args.posonlyargs + member.args.args):
                self._self = given[0].arg
            elif isinstance(member, ast.ClassDef):
                _refuse(member, "a class inside a class")
            elif not isinstance(member, ast.FunctionDef | ast.Assign | ast.AnnAssign | ast.Expr | ast.Pass):
                _refuse(member, "anything but methods and assignments in the body of a class")
            node.body[position] = self.visit(member)
        self._class = outer
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        """The interpreter makes it a list, which `next` would refuse."""
        self.generic_visit(node)
        return _call("_iter", node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        return _call("vars", node.value) if node.attr == "__dict__" and isinstance(node.ctx, ast.Load) else node

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        self.generic_visit(node)
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [value if key else _call("_unwrapped", value) for key, value in pairs]
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name, bare = _name(node.func), not node.keywords and [*map(ast.unparse, node.args[:2])] in ([], ["None"])
        match node.func:
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))) if self._class:
                node.func.value = self._class.bases[0] if self._class.bases else ast.Name("Rules", ast.Load())
                node.args.insert(0, ast.Name(self._self, ast.Load()))
            case ast.Attribute(value=ast.Name(id=owner)) if owner in self._classes and name in self._static:
                node.args.insert(0, ast.Constant(None))
            case _ if name in ("Random", "seed") and bare:
                node.args = [_call("_fresh_seed")]  # else it would draw on entropy that the episode's seed does not fix
            case _ if name.removesuffix("_ns") in ("process_time", "thread_time") and bare:
                return ast.Constant(0)  # like the other clocks it stands still; only the host may read it
            case ast.Attribute(value=owner_of_sub, attr="sub"):
                node.func, node.args = ast.Name("_sub", ast.Load()), [owner_of_sub, *node.args]
            case _ if name in _TAKE_A_MAPPING and node.args and isinstance(node.args[0], ast.Name):
                node.args[0] = _call("_unwrapped", node.args[0])
        return node
