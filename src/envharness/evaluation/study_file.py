"""Reading a study file."""

import os
import types
import typing
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from envharness.core.errors import InputError, suggestion
from envharness.core.files import read_text
from envharness.evaluation.settings import Study

MAX_STUDY_BYTES = 16 * 2**20
_MAX_VALUES = 3_000_000
_MAX_DEPTH = 50
_FILE_KEYS = (("policy", "weights"), ("policy", "skills"), ("designer", "candidates"))
_CLASS_KEYS = (("env", "name"), ("policy", "model"), ("objective", "name"))


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would silently keep the last of two equal keys."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Dates stay text, so that options are JSON data.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        data = yaml.load(read_text(path, MAX_STUDY_BYTES), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabs = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{path}{line}: this is not valid YAML: {error.problem}.{tabs}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} must hold keys and values, such as `env: household`. `envharness init` writes one.")
    _refuse_blowup(path, data)
    return data


def _refuse_blowup(path: Path, data: Any) -> None:
    """Aliases can make a small file stand for an endless structure."""
    level, values = [data], 0
    for _ in range(_MAX_DEPTH):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        values += sum(map(len, groups))
        if not groups or values > _MAX_VALUES:
            break
        level = [item for group in groups for item in group]
    if groups:
        raise InputError(f"{path} is nested over {_MAX_DEPTH} deep, or stands for over {_MAX_VALUES:,} values.")


def load_study(path: str | os.PathLike[str]) -> Study:
    """A study, with its paths taken as relative to the file. Raises `InputError`."""
    path = Path(path)
    data = parse_study(read_yaml(path), str(path)).model_dump(by_alias=True)
    folder = path.resolve().parent

    def located(name: str) -> str:
        return os.path.normpath(folder / Path(name).expanduser())

    comparison = data["comparison"]
    sections = [data, {"policy": comparison["tested"]}] if comparison["tested"] else [data]
    for owner in sections:
        for section, key in _FILE_KEYS:
            if name := owner.get(section, {}).get(key):
                owner[section][key] = located(name)
        for section, key in _CLASS_KEYS:
            file, _, name = (owner.get(section, {}).get(key) or "").rpartition(":")
            if file.endswith(".py"):
                owner[section][key] = f"{located(file)}:{name}"
    comparison["outside"] = {arm: located(name) for arm, name in comparison["outside"].items()}
    for key, value in data["env"]["options"].items():
        if isinstance(value, str) and (key == "data" or value.startswith(("./", "../", "~/"))):
            data["env"]["options"][key] = located(value)
    return parse_study(data, str(path))


def parse_study(data: dict[str, Any], source: str = "The study") -> Study:
    try:
        return Study.model_validate(data)
    except ValidationError as error:
        problems = dict(map(_explained, reversed(error.errors())))  # one for each key, though a union reports several
        listed = [f"{key}: {problem}" for key, problem in reversed(problems.items())]
        raise InputError(f"{source}: " + "\n".join(listed[:10])) from None


def _explained(error: ErrorDetails) -> tuple[str, str]:
    section: type[BaseModel] | None = Study
    keys: list[str] = []
    for part in map(str, error["loc"]):
        if section is None:
            break
        keys.append(part)
        fields = {field.alias or name: field for name, field in section.model_fields.items()}
        if part not in fields:
            return ".".join(keys), f"unknown key. {suggestion(part, fields)}"
        section = _section_in(fields[part].annotation)
    if keys[:1] == ["tasks"] and len(keys) == 2 and keys[1] != "leave_out":
        return ".".join(keys), "must be a count (at most 1,000,000), a list of ids, or `all`."
    if error["type"] == "model_type":
        return ".".join(keys), "must hold keys and values."
    if keys == ["env"] and error["type"] == "missing":
        return "env", "is required, as in `env: {name: household}`."
    return ".".join(keys), f"{error['msg'].removeprefix('Value error, ')}."


def _section_in(annotation: Any) -> type[BaseModel] | None:
    options = typing.get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)
    return next((option for option in options if isinstance(option, type) and issubclass(option, BaseModel)), None)
