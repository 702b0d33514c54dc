"""Reading users' YAML files: the config of any command, and a dataset's DATA.yaml."""

import os
import typing
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from uavpipe.errors import InputError, no_such_file

FORMAT_VERSION = 1  # rises when a key changes its meaning; a config without it is of format 1
VERSION_KEY = "format_version"
MAX_CONFIG_KB = 256
MODEL_ENDINGS = (".safetensors", ".pt", ".onnx", ".xml", "_openvino_model", "_openvino_model/")  # of a model's path
# What editors and keyboards put in, and the remedy.
SLIPS = {
    "\N{NO-BREAK SPACE}": "retype its non-breaking spaces",
    "\N{FULLWIDTH COLON}": "retype its full-width colons as `: `",
    "\t": "retype its tabs as spaces",
}
CURLY_QUOTES = tuple("\N{LEFT DOUBLE QUOTATION MARK}\N{LEFT SINGLE QUOTATION MARK}")


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, where PyYAML would let the last one win."""

    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases of aliases can stand for billions of values, which merging or printing them would spell out."""
        waiting: list[Any] = [node]
        room = 2 * MAX_CONFIG_KB * 1024
        while waiting:
            item = waiting.pop()
            parts = item if isinstance(item, tuple) else item.value
            if (room := room - max(len(parts), 1)) < 0:
                raise yaml.MarkedYAMLError(problem=f"its aliases stand for over {2 * MAX_CONFIG_KB} kB")
            waiting += [] if isinstance(parts, str) else parts
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    """Leaves values as typed, like flags. To YAML, a folder named 2026.10 is 2026.1, and 010 is 8."""


for _tag in ("bool", "int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_config(path: Path, kind: type[BaseModel]) -> dict[str, Any]:
    """Keys may be spelled like flags, in any letter case. Relative paths start from the config's folder."""
    values: dict[str, Any] = {}
    for key, value in read_yaml(path, _TextLoader).items():
        name = str(key).lower().lstrip("-").replace("-", "_")
        if name in values:
            raise InputError(f"{path}: {name} is given twice; keep one")
        values[name] = value
    _check_version(path, values.pop(VERSION_KEY, None))
    return {name: _option(path, name, value, kind) for name, value in values.items() if value is not None}


def _check_version(path: Path, version: object) -> None:
    if version is None or version in [str(known) for known in range(1, FORMAT_VERSION + 1)]:
        return
    if isinstance(version, str) and version.isdecimal() and version.strip("0"):
        raise InputError(f"{path}: its {VERSION_KEY} is that of a later release of uavpipe; upgrade uavpipe")
    raise InputError(f"{path}: its {VERSION_KEY} is not known; write {FORMAT_VERSION}, or leave it out")


def _option(path: Path, name: str, value: object, kind: type[BaseModel]) -> object:
    annotation = kind.model_fields[name].annotation if name in kind.model_fields else None
    takes_many = typing.get_origin(annotation) is tuple
    if takes_many and isinstance(value, list) and all(isinstance(each, str) for each in value):
        return value
    if not isinstance(value, str):
        raise InputError(f"{path}: {name} holds a list or a section; give one `option: value` a line")
    if any(letter < " " for letter in value.strip("\n")):  # "D:\trees\north.gpkg", as Explorer copies a path
        raise InputError(f"{path}: {name} has a backslash between double quotes, an escape to YAML; use single quotes")
    if value.startswith(CURLY_QUOTES):
        raise InputError(f"{path}: {name} is in curly quotes, which YAML takes for letters; leave them out")
    is_path = Path in (annotation, *typing.get_args(annotation)) or (
        name != "on_done" and value.lower().endswith(MODEL_ENDINGS)  # a command may end in a file's name
    )
    return str(path.parent / os.path.expanduser(value)) if is_path else value  # noqa: PTH111 - Path's raises for ~x


def read_yaml(path: Path, loader: type[_Loader] = _Loader) -> dict[Any, Any]:
    """The `key: value` pairs of a user's YAML file."""
    try:
        if path.stat().st_size > MAX_CONFIG_KB * 1024:
            raise InputError(f"{path}: larger than {MAX_CONFIG_KB} kB; check that this is the YAML file you meant")
        data = path.read_bytes()
        content = yaml.load(data, loader)
    except FileNotFoundError:
        raise no_such_file(path, "check the path") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        is_escape = "escape" in str(error.problem)
        remedy = "put a path with backslashes in single quotes" if is_escape else _remedy(data, "mend it")
        raise InputError(f"{path}{line}: not valid YAML ({error.problem}); {remedy}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: not valid YAML ({cause}); mend it and save as UTF-8") from None
    if not isinstance(content, dict | None):
        remedy = _remedy(data, "write one a line, with a space after the colon")
        raise InputError(f"{path}: no `key: value` lines found; {remedy}")
    return content or {}


def _remedy(data: bytes, otherwise: str) -> str:
    return next((remedy for slip, remedy in SLIPS.items() if slip.encode() in data), otherwise)
