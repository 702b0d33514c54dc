"""The sheets of an Excel workbook, as rows of text."""

import re
import warnings
import zipfile
import zlib
from contextlib import closing
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

from uavpipe.archives import check_members
from uavpipe.errors import InputError

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_MB, MAX_CELLS = 100, 5_000_000  # 30,000 trees with 30 columns take a third and a fifth of these
_AS_CSV = "save the one sheet as CSV"
_DAMAGED = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError, ValueError, TypeError, OSError)


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The visible sheets by name, from their first row on. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook  # a fifth of a second

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that openpyxl leaves out
        try:
            check_members(path, zipfile.ZipFile(file).infolist(), MAX_UNPACKED_MB, _AS_CSV)
            sheets, cells, letters = dict[str, list[list[str]]](), 0, 0
            with closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
                for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                    sheet.reset_dimensions()  # some programs state a wrong size, and rows would be lost
                    rows = sheets[sheet.title] = []
                    for row in sheet.iter_rows(values_only=True):
                        if (cells := cells + 1 + len(row)) > MAX_CELLS:
                            raise InputError(f"{path}: over {MAX_CELLS:,} cells; {_AS_CSV}")
                        rows.append([_text(value) for value in row])
                        # A text is stored once, however many cells hold it.
                        if (letters := letters + sum(map(len, rows[-1]))) > MAX_UNPACKED_MB << 20:
                            raise InputError(f"{path}: over {MAX_UNPACKED_MB} MB of text; {_AS_CSV}")
            return sheets
        except InputError:
            raise
        except _DAMAGED as error:
            cause = " ".join(str(error.__cause__ or error).split())[:120]  # openpyxl's own is three lines of advice
            raise InputError(
                f"{path}: not a readable Excel workbook ({cause}); save it again as .xlsx or CSV, without a password"
            ) from error


def _text(value: object) -> str:
    if isinstance(value, float):
        # Excel shows 15 digits. A fourth decimal keeps 1.234 from being read as thousands.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", f"{value:.15g}")
    if isinstance(value, datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
