"""Names of trees and blocks that a spreadsheet has changed beyond repair."""

import re

from uavpipe.survey.features import READERS
from uavpipe.survey.table import Table

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# `Mar-13` is not here, as a grower may have chosen it. Where Excel made it of 3-13, it also made `01-Mar`.
DATE = rf"\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[./]\d\d?[./](19|20)\d\d|\d\d?-{_MONTH}|\d\d\. [A-Z][a-zä]{{2}}|\d\d?月\d\d?日"
AS_DATE = "is a date, as Excel makes of an id such as 3-1; type it again in a Text cell"
_LOSSES = {
    r"\d([.,]\d+)?E\+\d\d": "is a rounded number, as Excel makes of a long id; type it again in a Text cell",
    r".*\?\?.*": "has lost letters, as when Excel saves plain CSV; type it again, and save as CSV UTF-8",
}


def loss_in(name: str) -> str:
    """The cause and the remedy if digits or letters are gone, and else nothing."""
    return next((loss for pattern, loss in _LOSSES.items() if re.fullmatch(pattern, name)), "")


def refuse_spoiled(table: Table, names: list[str]) -> None:
    """`names` has one for each row. Two blocks that both became `??` would otherwise be added up as one."""
    if table.path.suffix.lower() in READERS:  # no spreadsheet writes these
        return
    for row, name in enumerate(names):
        if loss := AS_DATE if re.fullmatch(DATE, name) else loss_in(name):
            raise table.error(row, f"{name!r} {loss}")
