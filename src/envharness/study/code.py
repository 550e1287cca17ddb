"""Telling whether the code behind a run's results has changed."""

import ast
import contextlib
import functools
import inspect
import itertools
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any

from envharness.core.data import content_id
from envharness.core.errors import Incomplete, InputError, describe
from envharness.core.registry import GivenObject, Registry
from envharness.models.protocol import ModelError
from envharness.rollout.session import Fault

REVISION = 1
"""Raise it when the engine, a layer or EnvRigger would play a stored study differently, unless a new study key keeps
the old way. A built-in bridge, policy, designer, objective, curriculum or learner raises its own `revision`."""
FAMILIES_REVISION = 3
"""The same for families and their variants, so that a study of single candidates can go on."""

OUR_OWN = "envharness's own"
_MOST_FILES = 2000
_SCALARS = (str, int, float, bool)
_imported: list[dict[Path, str]] = []


@dataclass(frozen=True)
class Code:
    """What one part of a study is made of."""

    digests: dict[str, str]
    """By a name that is the same wherever the project lies."""
    files: dict[Path, str] = field(default_factory=dict)


def code_of(registry: Registry[Any], name: str) -> Code:
    part = registry.find(name)
    while isinstance(part, functools.partial):
        part = part.func
    cls: Any = part if isinstance(part, type) or inspect.isroutine(part) else type(part)
    digests = {} if part is cls else {f"the attributes of {cls.__qualname__}": content_id(_scalars(part))}
    if cls.__module__.startswith("envharness."):
        return Code({**digests, f"{OUR_OWN} {cls.__qualname__}": str(getattr(cls, "revision", 1))})
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    # A script also holds the study, whose limits may change, so only the class counts.
    root, files = _with_its_imports(Path(file).absolute()) if file and cls.__module__ != "__main__" else (Path(), {})
    if isinstance(name, GivenObject) or not files:
        digests[f"the class {cls.__qualname__}"] = content_id(_methods(cls))
    if files not in _imported:
        _imported.append(files)
    return Code({**digests, **{str(path.relative_to(root)): digest for path, digest in files.items()}}, files)


def code_of_command(words: Sequence[str], folder: str | None) -> Code:
    """The files that it names in its own folder, and what those import. Programs from elsewhere are not the study's."""
    root = Path(folder or "").absolute()
    modules = [word.replace(".", "/") for flag, word in itertools.pairwise(words) if flag == "-m"]
    names = [*words, *(module + ending for module in modules for ending in (".py", "/__main__.py"))]
    named = [root / name for name in names if os.path.isfile(root / name)]  # noqa: PTH113 (Path's raises on a long name)
    files = {
        path: digest
        for file in named
        if file.suffix == ".py" or file.is_relative_to(root)
        for path, digest in _with_its_imports(file)[1].items()
    }
    return Code({os.path.relpath(path, root): digest for path, digest in files.items()}, files)


def _scalars(owner: Any) -> dict[str, Any]:
    named = getattr(owner, "__dict__", {}).items()
    return {name: value for name, value in named if isinstance(value, _SCALARS) and not name.startswith("__")}


def _methods(cls: Any) -> list[Any]:
    def instructions(value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.co_code.hex(), value.co_names, list(map(instructions, value.co_consts))
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    own = [base for base in getattr(cls, "__mro__", ()) if base.__module__ == cls.__module__]
    defined = [one for base in own for one in vars(base).values()] if own else [getattr(cls, "__func__", cls)]
    methods = list(map(inspect.unwrap, defined))
    functions = [[instructions(one.__code__), repr(one.__defaults__)] for one in methods if inspect.isfunction(one)]
    return [*map(_scalars, own), *functions]


def _digest(path: Path) -> str:
    """The same under any line endings, which a clone may change."""
    return content_id(path.read_text(encoding="latin-1")) if path.is_file() else ""


def _with_its_imports(file: Path) -> tuple[Path, dict[Path, str]]:
    """The file, and those of its own project that it imports at any depth."""
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    own = file.relative_to(root).parts[0] if root.name in ("site-packages", "dist-packages") else None
    found: dict[Path, str] = {}
    pending = [file]
    while pending and len(found) < _MOST_FILES:
        if (path := pending.pop()) not in found and path.is_file():
            found[path] = _digest(path)
            for module in _imports(path, root):
                parts = module.relative_to(root).parts if module.is_relative_to(root) else ()
                if parts and parts[0] != "envharness" and own in (None, parts[0]):
                    pending += [module.with_suffix(".py"), module / "__init__.py"]
    return root, found


def _imports(path: Path, root: Path) -> Iterator[Path]:
    with contextlib.suppress(SyntaxError, ValueError):  # importing it will say so
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (root.joinpath(*alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package = path.parents[node.level - 1] if 0 < node.level <= len(path.parents) else root
                module = package.joinpath(*(node.module or "").split("."))
                yield from (module, *(module / alias.name for alias in node.names))


def _edited(files: dict[Path, str]) -> list[Path]:
    return [path for path, digest in files.items() if _digest(path) != digest]


def forget_edited_modules() -> None:
    """So that a notebook's next study imports them anew, and its figures belong to the files as they are."""
    for files in list(filter(_edited, _imported)):
        _imported.remove(files)
        for name, module in list(sys.modules.items()):
            if inspect.ismodule(module) and Path(vars(module).get("__file__") or "") in files:
                del sys.modules[name]


def require_unedited(code: Code) -> None:
    for path in _edited(code.files):
        raise InputError(
            f"{path} was edited during the run, and a new worker would play the new code. Nothing is lost."
        )


@contextlib.contextmanager
def blaming_users_code(parts: Iterable[Code]) -> Iterator[None]:
    """An exception out of the user's designer, curriculum or learner becomes a message that names its line."""
    try:
        yield
    except (InputError, Incomplete, ModelError, Fault):
        raise
    except Exception as error:
        files = {str(path) for code in parts for path in code.files}
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if frame.filename in files:
                raise InputError(f"{frame.filename}, line {frame.lineno}: {describe(error)}") from error
        raise
