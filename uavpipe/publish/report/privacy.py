"""A report is passed around, so the folders of the machine, which name its users, stay out of it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

_HOMES = ("home", "users")
_ROOT = r"""(?<![^\s"'`(=])(?:[~.]*/|[A-Za-z]:[\\/]|\.*\\)(?=\S)"""
# Folder names hold spaces and stops, so a path is taken to run to the last slash before the next one starts.
_FOLDERS = re.compile(rf"{_ROOT}(?:(?:(?!{_ROOT}).)*(?!{_ROOT})[\\/])?")
_HOME = re.compile(rf"""([\\/](?:{"|".join(_HOMES)})[\\/])[^\\/\s]+""", re.IGNORECASE)


def file_name(path: str) -> str:
    """The last part of a path of any system, or nothing if that is a user's name."""
    parts = PureWindowsPath(path)
    return "" if parts.parent.name.lower() in _HOMES else parts.name


def without_folders(text: str, record: Mapping[str, Any]) -> str:
    """The text with each path cut down to its last part."""
    known = _paths([record.get("flight"), record.get("settings"), (record.get("model") or {}).get("source")])
    for path in sorted(set(known), key=lambda path: (-len(path), path)):
        text = text.replace(path, file_name(path) or "~")
    return _FOLDERS.sub("", _HOME.sub(r"\1~", text))


def _paths(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _paths(part)
    elif isinstance(value, str) and len(PureWindowsPath(value).parts) > 1:
        yield value
