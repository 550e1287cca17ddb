"""From a name (`household`, `module:Class`, `file.py:Class`) to a class, and back."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar, cast

from envharness.core.data import content_id
from envharness.core.env import ActionableEnv, EnvHarness
from envharness.core.errors import InputError, describe, suggestion

Base = TypeVar("Base")
Class = TypeVar("Class", bound=type)

_FILE_MODULE = "envharness_file_"


def _import_file(path: Path) -> ModuleType:
    name = _FILE_MODULE + content_id(str(path))
    if name not in sys.modules:
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # the file may import its neighbours
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def import_object(reference: str) -> Any:
    """The object that `module:Name` or `file.py:Name` names."""
    where, _, name = reference.rpartition(":")
    try:
        found: Any = _import_file(Path(where).resolve()) if where.endswith(".py") else importlib.import_module(where)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot import {where}: {describe(error)}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            classes = [key for key, value in vars(found).items() if isinstance(value, type)]
            raise InputError(f"{where} defines no '{name}'. {suggestion(part, classes)}")
        found = getattr(found, part)
    return found


class Registry(Generic[Base]):
    """Names come from a decorator, a module of that name in `package`, or an entry point in the group `package`."""

    def __init__(self, kind: str, base: type, package: str) -> None:
        self._kind, self._base, self._package = kind, base, package
        self._classes: dict[str, type[Base]] = {}

    def register(self, name: str) -> Callable[[Class], Class]:
        def decorate(cls: Class) -> Class:
            self._classes[name] = cls
            return cls

        return decorate

    def names(self) -> list[str]:
        registered = [name for name in self._classes if ":" not in name]
        return sorted({*registered, *self._built_in(), *self._entry_points()})

    def resolve(self, name: str) -> type[Base]:
        if name in self._classes:
            return self._classes[name]
        if ":" in name:
            found = import_object(name)
        elif name in self._built_in():
            importlib.import_module(f"{self._package}.{name}")
            return self._classes[name]
        elif name in (entry_points := self._entry_points()):
            found = self._classes[name] = import_object(entry_points[name])
        else:
            raise InputError(
                f"There is no {self._kind} '{name}'. {suggestion(name, self.names())} "
                "Name your own as module:Class or file.py:Class."
            )
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise InputError(f"{name} is not a subclass of {self._base.__name__}.")
        return cast(type[Base], found)

    def name_of(self, cls: type[Base]) -> str:
        """The name to save: the registered one, else one by which another process can import the class."""
        name = next((name for name, known in self._classes.items() if known is cls), None)
        if name is None or cls.__module__.startswith(_FILE_MODULE):
            module = sys.modules.get(cls.__module__)
            from_file = cls.__module__ == "__main__" or cls.__module__.startswith(_FILE_MODULE)
            where = (from_file and getattr(module, "__file__", None)) or cls.__module__
            name = f"{where}:{cls.__qualname__}"
            self._classes[name] = cls  # a class defined in a function or notebook still loads in this process
        return name

    def _built_in(self) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return [module.name for module in modules if not module.name.startswith("_")]

    def _entry_points(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {entry.name: entry.value for entry in entry_points(group=self._package)}


bridges: Registry[ActionableEnv] = Registry("environment", ActionableEnv, "envharness.bridges")
layers: Registry[EnvHarness] = Registry("layer", EnvHarness, "envharness.layers")

register_env = bridges.register
register_harness = layers.register
