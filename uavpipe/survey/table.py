"""Tables as people save them: finding the header, naming columns loosely, and reading numbers."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from uavpipe.errors import InputError
from uavpipe.survey import workbook

# As `column_key` spells them. Each set is tried only if those before it are absent.
TREE_ID_KEYS = (
    {"treeid"},
    {"tree", "treeno", "treenr", "treenumber", "treenumbe", "treename", "树号", "树编号"},  # a Shapefile cuts names
    {"id", "name", "编号", "名称"},
)

MAX_FILE_MB = 512  # room for 30,000 crowns of 400 corners each, as text
MAX_ROWS = 2**20  # Excel's own, which it may save although they are empty
MAX_CELLS = 30_000_000  # a large farm has 30,000 trees

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50  # How far down the header is looked for.
_HEADER_CHARS = 2**16  # And how far across.
_MAX_CELL_CHARS = 2**24  # The csv module's own limit is too small for a detailed outline in WKT.

_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".et", ".numbers")

_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average", "合计", "总计", "平均"}
_UNIT = re.compile(r"[(\[]?(m|kg|°|deg|degrees|unit|units|-|)[)\]]?")

# What R, Excel, databases and people write for "no value".
NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}

# A number under each decimal mark. The other mark, a space or an apostrophe may group thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}

# Spreadsheets run a cell that starts like this. Apostrophes are included so that the guard can be undone exactly.
_FORMULA = re.compile(r"['\s]*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")


def guard_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. `read_table` takes it off again."""
    return f"'{text}" if _FORMULA.match(text) else text


def column_key(name: str) -> str:
    """Return a column's name without case, spaces or punctuation: `Tree ID` and `tree_id` are both `treeid`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text, empty where there is no value. `places` names each row for messages: `row 7`."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    places: list[str]
    delimiter: str = ","

    def error(self, row: int, message: str) -> InputError:
        """Return the error for the row of that index."""
        return InputError(f"{self.path}, {self.places[row]}: {message}")

    def find(self, keys: Collection[str]) -> int | None:
        """Return the column whose `column_key` is in `keys`, or None. Several that disagree are an error."""
        found = [index for index, name in enumerate(self.header) if column_key(name) in keys]
        filled = [index for index in found if any(self.texts(index))] or found
        if any(self.texts(index) != self.texts(filled[0]) for index in filled[1:]):
            names = " and ".join(repr(self.header[index]) for index in filled)
            raise InputError(
                f"{self.path}: the columns {names} could mean the same but differ; rename the one that is not meant"
            )
        return filled[0] if filled else None

    def find_first(self, choices: Iterable[Collection[str]]) -> int | None:
        """Return what `find` gives for the first set of keys that names a column."""
        return next((column for keys in choices if (column := self.find(keys)) is not None), None)

    def texts(self, column: int) -> list[str]:
        """Return the cells of a column."""
        return [row[column] for row in self.rows]

    def numbers(self, column: int, *, unit: str = "", whole: bool = False) -> NDArray[np.float64]:
        """Return a column as numbers, NaN where there is none. `unit` may follow a number, as in `2.5 m`.

        `1,234` and `1.234` are read with the decimal mark of the column's other cells, or refused if that is unclear.
        In a column of `whole` numbers they are thousands.
        """
        cells = self.texts(column)
        readings = [_readings(cell.removesuffix(unit).rstrip()) for cell in cells]
        marks = _decimal_marks(readings) or self._likely_marks()
        numbers = np.empty(len(cells))
        for row, (cell, reading) in enumerate(zip(cells, readings, strict=True)):
            values = set(reading.values())
            if whole and len(values) > 1:
                values = set(filter(float.is_integer, values))
            if len(values) > 1:
                values = {reading[mark] for mark in marks}
            if len(values) != 1:
                cause = "could hold decimals or thousands" if reading else "is not a number"
                raise self.error(row, f"{self.header[column]!r} is {cell!r}, which {cause}; write it like 1234.5")
            numbers[row] = values.pop()
        return numbers

    def _likely_marks(self) -> set[str]:
        """The decimal marks of the whole table; failing that, the usual one for its delimiter if it is in use."""
        readings = [_readings(cell) for row in self.rows for cell in row]
        if marks := _decimal_marks(readings):
            return marks
        with_commas = any("," in cell and _readings(cell) for row in self.rows for cell in row)
        if not with_commas:
            return {"."}
        return {","} if self.delimiter == ";" else {".", ","}


def _readings(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that gives it one."""
    text = unicodedata.normalize("NFKC", cell).lower().replace("\u2212", "-")
    if text in NO_VALUE:
        return dict.fromkeys(_NUMBER, math.nan)
    return {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def _decimal_marks(readings: Iterable[dict[str, float]]) -> set[str]:
    return {mark for reading in readings if len(reading) == 1 for mark in reading}


def read_whole(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_MB << 20:
        raise InputError(f"{path}: over the limit of {MAX_FILE_MB} MB; keep only this farm's rows")
    return path.read_bytes()


def check_table_size(path: Path, rows: int, columns: int) -> None:
    """Short rows are filled up, so a small file can make a large table."""
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        limit = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_CELLS:,} cells"
        raise InputError(f"{path}: over the limit of {limit}; delete the rows and columns that are not needed")


def decode(path: Path, data: bytes, encoding: str | None, flag: str = "--encoding") -> str:
    """Return the text of the file `path`: UTF-8 unless `encoding` says otherwise, without a byte-order mark."""
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"{path}: {flag} {encoding} is not known; use a name such as gbk or cp1252") from None
    except UnicodeError:
        raise encoding_error(path, encoding, flag) from None
    if "\0" in text:
        raise encoding_error(path, encoding, flag)
    return text.removeprefix("\ufeff")


def encoding_error(path: Path, encoding: str | None, flag: str = "--encoding") -> InputError:
    """Return the error for text that is not in the encoding that it was read in."""
    return InputError(
        f"{path}: the text is not {encoding or 'UTF-8'}; save it as UTF-8, or name its encoding with {flag} "
        "(gbk from Chinese Windows, cp1252 from Western Windows, utf-16 for Unicode text)"
    )


def read_table(
    path: Path, *, header_keys: Collection[str], encoding: str | None = None, encoding_flag: str = "--encoding"
) -> Table:
    """Read delimited text or a workbook, less titles, blank rows, `#` comments, repeated headers, units and totals.

    The header is the row near the top, and the delimiter or sheet the one, that gives most names in `header_keys`
    (as `column_key` spells them). Rows are numbered as a spreadsheet shows them.
    """
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: this kind of workbook cannot be read; save it as .xlsx or CSV")
    try:
        if path.suffix.lower() in workbook.SUFFIXES:
            return _read_sheet(path, header_keys)
        text = decode(path, read_whole(path), encoding, encoding_flag)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from error
    lines = list(islice(io.StringIO(text, newline=""), MAX_ROWS + 1))
    check_table_size(path, len(lines), 1)
    tops = {
        (row, mark): line[:_HEADER_CHARS].split(mark)
        for row, line in enumerate(lines[:_TITLE_ROWS])
        for mark in _DELIMITERS
    }
    start, delimiter = _headers(path, tops, header_keys)[0]
    check_table_size(path, 1, text.count(delimiter))  # before they are split
    return _table(path, _records(path, lines, start, delimiter), delimiter)


def _read_sheet(path: Path, keys: Collection[str]) -> Table:
    sheets = workbook.read_sheets(path)
    tops = {(row, name): cells for name, rows in sheets.items() for row, cells in enumerate(rows[:_TITLE_ROWS])}
    starts = {name: row for row, name in reversed(_headers(path, tops, keys))}
    if len(starts) > 1:
        names = " and ".join(map(repr, sorted(starts)))
        raise InputError(f"{path}: the sheets {names} could each be meant; hide or delete all but one")
    [(name, start)] = starts.items()
    rows = [[_cell(cell) for cell in cells] for cells in sheets[name][start:]]
    left = next(index for index, cell in enumerate(rows[0]) if cell)
    # Cells beside the table are remarks: unlike in text, they cannot be a value that was split.
    return _table(path, list(enumerate((cells[left : len(rows[0])] for cells in rows), start + 1)), ",")


def _table(path: Path, numbered: list[tuple[int, list[str]]], delimiter: str) -> Table:
    (_, header), *records = numbered
    header[0] = header[0].lstrip("# ")
    check_table_size(path, len(records), len(header))
    rows, places = [], []
    for number, cells in records:
        if cells == header or not _holds_data(cells):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, row {number}: {len(cells)} cells under {len(header)} column names; "
                f"put quotes around cells that hold {delimiter!r}"
            )
        rows.append((cells + [""] * len(header))[: len(header)])
        places.append(f"row {number}")
    return Table(path, header, rows, places, delimiter)


def _holds_data(cells: list[str]) -> bool:
    if all(map(_UNIT.fullmatch, cells)):
        return False
    is_comment = cells[0].startswith("#") and not any(cells[1:])
    return not is_comment and column_key(cells[0]) not in _TOTALS


def _headers(path: Path, tops: dict[tuple[int, str], list[str]], keys: Collection[str]) -> Sequence[tuple[int, str]]:
    """The places of the rows with the most known names, in the order given."""
    known = {place: len(set(map(column_key, names)).intersection(keys)) for place, names in tops.items()}
    if not any(known.values()):
        raise InputError(
            f"{path}: no header row found; name the columns, such as tree_id or block, "
            "and separate them with commas, semicolons or tabs"
        )
    most = max(known.values())
    return [place for place, count in known.items() if count == most]


def _records(path: Path, lines: list[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARS))
    records: list[tuple[int, list[str]]] = []
    # A quote that is never closed would swallow every later row unnoticed, and then swallows this last one too.
    end = "\0end"
    try:
        for cells in csv.reader([*lines[start:], "\n", end], delimiter=delimiter, skipinitialspace=True):
            records.append((start + len(records) + 1, [_cell(cell) for cell in cells]))
    except csv.Error as error:
        raise InputError(f"{path}, row {start + len(records) + 1}: {error}; save the table again as CSV") from error
    number, cells = records.pop()
    if cells != [end]:
        raise InputError(f"{path}, row {number}: a quote is opened and never closed; close or remove it")
    return records


def _cell(text: str) -> str:
    text = text.strip().strip("\u200b\ufeff")
    if wrapped := re.fullmatch(r'="([^"]*)"', text):  # How exports keep Excel from turning 007 into 7.
        return wrapped[1]
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text
