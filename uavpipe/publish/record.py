"""Reading a result folder's `run.json`, with nothing that is slow to import."""

import json
from pathlib import Path
from typing import Any

GEOPACKAGE, REPORT = "yield.gpkg", "report.html"
RECORD, LEDGER = "run.json", "tree_ids.json"


def read_record(out: Path) -> dict[str, Any]:
    """Return the folder's `run.json`, or nothing if it has no sound one."""
    try:
        return dict(json.loads((out / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
