"""The report's words and numbers. Both languages go into the page, and its style sheet hides one."""

from functools import cache
from importlib.resources import files
from math import floor, log10

import pandas as pd
import yaml
from markupsafe import Markup, escape

UNKNOWN, TO = "\N{EM DASH}", "\N{EN DASH}"
ESTIMATE_DIGITS = 3  # no calibration is good to a part in a thousand


@cache
def vocabulary() -> dict[str, dict[str, str]]:
    return dict(yaml.safe_load((files(__package__) / "words.yaml").read_text(encoding="utf-8")))


def both(en: str, zh: str) -> Markup:
    return Markup('<span lang="en">{}</span><span lang="zh">{}</span>').format(en, zh)


def say(key: str, **values: object) -> Markup:
    """The words of `key`, with the values escaped and filled in."""
    return both(**{language: escape(text).format(**values) for language, text in vocabulary()[key].items()})


def say_about(source: str, key: str, /, **values: object) -> Markup:
    """As `say`, but in the words for a `video` or a `mosaic`, where the key has them."""
    return say(own if (own := f"{key}_of_{source}") in vocabulary() else key, **values)


def term(column: str, value: str) -> Markup:
    """One of a column's fixed values, such as a zone. One that has no translation stands as it is."""
    return say(f"{column}.{value}") if f"{column}.{value}" in vocabulary() else escape(value)


def number(value: float | None, decimals: int = 0) -> str:
    return UNKNOWN if value is None or pd.isna(value) else f"{round(value, decimals):,.{max(decimals, 0)}f}"


def rough(value: float | None, like: float | None = None, *, whole: bool = False) -> str:
    """An estimate, without digits that mean nothing. It is rounded at the same place as `like`, if that is given."""
    size = value if like is None else like
    decimals = 0 if size is None or pd.isna(size) or size <= 0 else ESTIMATE_DIGITS - 1 - floor(log10(size))
    return number(value, min(decimals, 0 if whole else ESTIMATE_DIGITS))


def span(value: float, low: float, high: float, *, whole: bool = False) -> str:
    """The interval of an estimate, or nothing if it has none, as a harvested tree has not."""
    if pd.isna(low) or pd.isna(high) or low == high:
        return ""
    return TO.join(rough(end, value or high, whole=whole) for end in (low, high))
