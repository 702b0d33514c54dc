"""The harvest table: what a few trees really bore."""

import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from uavpipe.errors import InputError, no_such_file
from uavpipe.flight.camera import Floats
from uavpipe.survey.edits import is_result
from uavpipe.survey.numbering import by_loose_spelling, loosely
from uavpipe.survey.spoiled import AS_DATE, DATE, loss_in
from uavpipe.survey.table import TREE_ID_KEYS, Table, column_key, read_table

MAX_TABLE_MB = 50
MAX_FRUIT, MAX_KG = 1e6, 2000.0  # on one tree. More kilograms than that are grams

# Column names, as `column_key` spells them. Each set is tried only if those before it are absent.
_FRUIT_KEYS = (
    {"fruit"},
    {"fruits", "count", "handcount", "fieldcount", "totalfruit", "fruitnumber", "numberoffruit", "numberoffruits"}
    | {"nooffruit", "nooffruits", "totalfruits", "fruitpertree", "fruitspertree"}
    | {"果数", "果实数", "果实数量", "果数个", "个数", "数量", "挂果数", "结果数", "单株果数", "单株果数个"},
)
_FRUIT_WEIGHTS = ("fruit", "fruitweight", "果重", "鲜果重")  # in grams, these are as often those of a single fruit
_WEIGHTS = ("", "weight", "mass", "harvest", "yield", "freshweight", "重量", "产量", *_FRUIT_WEIGHTS)
_KG_IN = {"kg": 1.0, "kgs": 1.0, "公斤": 1.0, "千克": 1.0, "g": 0.001, "克": 0.001, "斤": 0.5, "lb": 0.45359237}
_KG_BY_KEY = {
    whole + weight + unit + each: kg
    for whole, weight, each in product(("", "total", "net", "单株", "总"), _WEIGHTS, ("", "tree", "pertree", "株"))
    for unit, kg in _KG_IN.items()
    if whole or each or weight not in _FRUIT_WEIGHTS or kg != _KG_IN["g"]
}
_WEIGHT_UNIT = re.compile(r"(?<![a-z])(kgs?|kilos?|(kilo)?grams?|g|lbs?)(?![a-z])|[斤克]", re.I)
# In a copy of trees.csv that the harvest was typed into, these are uavpipe's own figures.
_OWN_FRUIT_KEYS, _OWN_KG_KEYS = ({"fruittotal"}, {"fruitcount"}), {"yieldkg"}
_HEADER_KEYS = set().union(*TREE_ID_KEYS, *_FRUIT_KEYS, *_OWN_FRUIT_KEYS, _KG_BY_KEY)
_DATE = re.compile(rf"{DATE}|\d\d?-[a-z]{{3}}|[a-z]{{3}}-\d\d", re.I)  # wider, as only unknown ids are tried


def read_harvest(path: Path, *, encoding: str | None = None, encoding_flag: str = "--encoding") -> pd.DataFrame:
    """Rows of `tree_id`, `fruit` and `kg` (NaN if not given, but never both), and `place`, such as `row 7`.

    `attrs["source"]` is the file's name.
    """
    if not path.is_file():
        raise no_such_file(path, "give a harvest table with the columns tree_id, and fruit, kg or both")
    if path.stat().st_size > MAX_TABLE_MB * 2**20:
        raise InputError(f"{path}: larger than {MAX_TABLE_MB} MB; check that this is the harvest table")
    table = read_table(path, header_keys=_HEADER_KEYS, encoding=encoding, encoding_flag=encoding_flag)
    if (ids := table.find_first(TREE_ID_KEYS)) is None:
        raise InputError(f"{path}: no tree ids among the columns {table.header}; name the ids' column tree_id")
    columns = {"tree_id": table.texts(ids), "fruit": _fruit(table), "kg": _kg(table), "place": table.places}
    harvest = pd.DataFrame(columns).astype({"tree_id": "string"}).dropna(subset=["fruit", "kg"], how="all")
    if harvest.empty:
        raise InputError(
            f"{path}: no harvest found in the columns {table.header}; "
            "give each harvested tree's number of fruit under fruit, or their weight under kg"
        )
    for row in harvest.index[harvest.tree_id == ""]:
        raise table.error(row, "a harvest has no tree id; give it one, or delete the row")
    harvest.attrs["source"] = path.name
    return _each_tree_once(harvest.reset_index(drop=True))


def _fruit(table: Table) -> Floats:
    column = table.find_first(_FRUIT_KEYS if is_result(table) else _FRUIT_KEYS + _OWN_FRUIT_KEYS)
    if column is None:
        return np.full(len(table.rows), np.nan)
    return _within(table, column, table.numbers(column, unit="个", whole=True), MAX_FRUIT, "correct it")


def _kg(table: Table) -> Floats:
    column = table.find_first([{"kg"}, set(_KG_BY_KEY) - (_OWN_KG_KEYS if is_result(table) else set())])
    if column is None:
        if (bare := table.find(set(_WEIGHTS) - {"", "fruit"})) is not None and any(table.texts(bare)):
            raise InputError(f"{table.path}: the column {table.header[bare]!r} has no unit; name it kg, or g, lb or 斤")
        for index, name in enumerate([] if is_result(table) else table.header):
            if _WEIGHT_UNIT.search(name) and any(table.texts(index)):
                raise InputError(
                    f"{table.path}: the column {name!r} may not be the weight of each tree's whole crop; "
                    "if it is, name it kg, or g, lb or 斤, and else delete it"
                )
        return np.full(len(table.rows), np.nan)
    kg_each = _KG_BY_KEY[column_key(table.header[column])]
    kg = table.numbers(column, unit="kg" if kg_each == 1 else "", whole=kg_each == _KG_IN["g"]) * kg_each
    return _within(table, column, kg, MAX_KG, "correct it, or name the column g if it holds grams")


def _within(table: Table, column: int, values: Floats, most: float, remedy: str) -> Floats:
    for row in np.flatnonzero((values < 0) | (values > most)).tolist():
        raise table.error(row, f"{table.header[column]!r} is {table.rows[row][column]}, which no tree bears; {remedy}")
    return values


def _each_tree_once(harvest: pd.DataFrame) -> pd.DataFrame:
    for tree_id in harvest.tree_id[harvest.tree_id.duplicated()]:
        first, second = harvest.place[harvest.tree_id == tree_id][:2]
        raise InputError(
            f"{harvest.attrs['source']}, {second}: the tree {tree_id!r} is also in {first}; "
            "add its pickings up in one row, or delete the repeat"
        )
    return harvest


def with_ids_of(harvest: pd.DataFrame, tree_ids: Iterable[str]) -> pd.DataFrame:
    """The harvest with its ids spelled as the result's: `7` is `007`, and `r1-t3` is `R01-T03`. Others stay."""
    known = set(tree_ids)
    alike, spelled = by_loose_spelling(known), []
    for tree_id, place in zip(harvest.tree_id, harvest.place, strict=True):
        text = tree_id if tree_id in known else tree_id.removeprefix("#")
        found = [text] if text in known else alike.get(loosely(text), [])
        where = f"{harvest.attrs['source']}, {place}: the id {tree_id!r}"
        if re.fullmatch(r"\d+\.\d", tree_id) and {tree_id, f"{tree_id}0"} <= known:
            raise InputError(f"{where} may be what Excel made of {tree_id}0; type it as #{tree_id} or #{tree_id}0")
        if len(found) > 1:
            raise InputError(f"{where} could be {found[0]!r} or {found[1]!r}; spell it as in trees.csv")
        if not found and _DATE.fullmatch(tree_id) and any(re.fullmatch(r"\d+[-/.]\d+", each) for each in known):
            raise InputError(f"{where} {AS_DATE}")
        if not found and (loss := loss_in(tree_id)):
            raise InputError(f"{where} {loss}")
        spelled.append(found[0] if found else tree_id)
    return _each_tree_once(harvest.assign(tree_id=pd.array(spelled, "string")))
