"""Filling the templates in `page/`."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import jinja2
import pandas as pd

from uavpipe.count.calibration.summary import Summary
from uavpipe.count.estimation.summary import Estimation
from uavpipe.count.farm.flights import Flight
from uavpipe.count.ground.plots import MU_PER_HA
from uavpipe.count.layers import Layers
from uavpipe.publish import schema
from uavpipe.publish.portraits import Portrait
from uavpipe.publish.report import charts, figures, words
from uavpipe.publish.report.atlas import atlas, card_columns
from uavpipe.publish.report.colouring import colourings
from uavpipe.publish.report.pictures import picture_batches
from uavpipe.publish.report.privacy import file_name, without_folders
from uavpipe.storage import replacing

STYLES = ("text.css", "map.css", "print.css")
NOTES = ("notes", "calibration_notes")
SCRIPTS = ("language.js", "shapes.js", "map.js", "gestures.js", "card.js", "main.js")


def write_report(
    path: Path,
    layers: Layers,
    record: Mapping[str, Any],
    *,
    portraits: Mapping[str, Portrait],
    backdrop: Path | None,
    language: Literal["en", "zh"] | None,
) -> None:
    """Write the report, whole or not at all.

    `record` is the content of `run.json`, and may lack any key. `portraits` are by tree id, and `backdrop` is an RGB
    GeoTIFF. The report holds both languages, and opens in `language`, or else in the browser's.
    """
    trees, blocks = schema.attributes("trees", layers.trees), schema.attributes("blocks", layers.blocks)
    summary = Summary.model_validate(record["calibration"]) if record.get("calibration") else None
    fruit = layers.fruit.reindex(columns=["tree_id", "class", "diameter_mm"])
    source = "video" if record.get("videos") else "mosaic" if record.get("orthomosaic") else "photos"
    ways = colourings(trees)
    data = atlas(layers, trees, blocks, ways, backdrop)
    page = _template().generate(
        language=language,
        source=source,
        say=partial(words.say_about, source),
        summary=summary,
        estimation=Estimation.model_validate(record["estimation"]) if record.get("estimation") else None,
        answer=figures.answer(trees, blocks, summary),
        treeless=int(fruit.tree_id.isna().sum()),
        trees=trees,
        blocks=blocks,
        zones=schema.attributes("zones", layers.zones),
        sizes=charts.size_chart(fruit.diameter_mm),
        classes=fruit["class"].value_counts(),
        colourings=ways,
        card_columns=[name for name in card_columns(trees) if (name, source) != ("photos", "mosaic")],
        data=data,
        picture_batches=picture_batches(layers, data["ids"], portraits),
        **_about_flight(layers, record),
    )
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(page)


def _about_flight(layers: Layers, record: Mapping[str, Any]) -> dict[str, Any]:
    """All that the page gets of the record's text, which holds paths."""
    photos = schema.attributes("photos", layers.photos)
    skipped = photos.status.eq("skipped").fillna(False)
    imported = (record.get("settings") or {}).get("detections")
    return {
        "name": file_name(record.get("flight") or ""),
        "taken": figures.days(record.get("taken")),
        "made": figures.days([record.get("started")]),
        "version": (record.get("versions") or {}).get("uavpipe", ""),
        "model": file_name((record.get("model") or {}).get("source") or ""),
        "model_unchecked": record.get("model_checked") is False and not imported,
        "photos": photos,
        "photos_mapped": int(photos.pose_source.fillna("none").ne("none").sum()),
        "photos_skipped": int(skipped.sum()),
        "skipped": figures.reasons(photos[skipped], record),
        "remarks": figures.reasons(photos[~skipped], record),
        "flights": [Flight.model_validate(flight) for flight in record.get("flights") or []],
        "checked": record.get("flaws") is not None,
        "flaws": figures.flaws(record),
        **{key: [without_folders(note, record) for note in record.get(key) or []] for key in NOTES},
    }


@cache
def _template() -> jinja2.Template:
    return page_environment(STYLES, SCRIPTS).get_template("report.html")


def page_environment(styles: tuple[str, ...], scripts: tuple[str, ...], more_style: str = "") -> jinja2.Environment:
    """For a page in the report's look, with these files of `page/`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"number": words.number, "rough": words.rough, "file_name": file_name}
    environment.tests["known"] = pd.notna
    style, script = _joined(styles) + more_style, _joined(scripts)
    # Only this style and this script may run, and nothing may be fetched.
    policy = (
        f"default-src 'none'; img-src data:; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    environment.globals |= {"style": style, "script": script, "policy": policy, "MU_PER_HA": MU_PER_HA}
    environment.globals |= {"say": words.say, "both": words.both, "term": words.term, "span": words.span}
    environment.globals |= {"vocabulary": words.vocabulary(), "fit_ticks": charts.fit_ticks}
    return environment


def _joined(names: tuple[str, ...]) -> str:
    return "\n".join((files(__package__) / "page" / name).read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
