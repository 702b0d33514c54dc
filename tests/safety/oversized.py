"""Files past a limit. `python -m tests.safety.oversized FOLDER` reads each under a cap, and prints the answers."""

import io
import json
import os
import resource
import struct
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import psutil
import rasterio
import simplejpeg

from tests.flight.mosaics import UTM, grid
from uavpipe.count.calibration.stored import read_calibration
from uavpipe.count.harvest import read_harvest
from uavpipe.count.tracking.mot import read_mot
from uavpipe.detect.yolo.checkpoint import reading_checkpoint
from uavpipe.errors import InputError
from uavpipe.flight.marks import read_marks
from uavpipe.flight.orthomosaic.header import read_orthomosaic
from uavpipe.flight.pixels import read_rgb
from uavpipe.flight.telemetry import read_srt
from uavpipe.labels import read_class_names, read_labels
from uavpipe.survey.imported.geo import read_geo
from uavpipe.survey.imported.sources import read_blocks
from uavpipe.survey.inventory import read_trees
from uavpipe.train.curating.sources import _unpack
from uavpipe.train.datasets import read_dataset
from uavpipe.train.formats.reading import read_sheets

CAP_MB, CAP_S = 500, 20  # beyond what the libraries take once loaded, and of CPU time


def text(*parts):
    """Each part is a text and its number of repeats."""
    return lambda path: path.write_text("".join(part * times for part, times in parts))


def hollow(size_mb):
    def write(path):
        path.touch()
        os.truncate(path, (size_mb << 20) + 1)

    return write


def jpeg(path):
    data = bytearray(simplejpeg.encode_jpeg(np.zeros((8, 8, 3), np.uint8)))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60_000, 60_000)
    path.write_bytes(data)


def png(path):
    chunks = (b"IHDR" + struct.pack(">II5B", 60_000, 60_000, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(b""), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def tiff(side_px, tile_px):
    tiles = {"tiled": True, "blockxsize": tile_px, "blockysize": tile_px, "sparse_ok": True, "compress": "deflate"}
    return lambda path: rasterio.open(
        path, "w", "GTiff", side_px, side_px, 3, UTM, grid(0.01), "uint8", **tiles
    ).close()


def packed(name, data=b"", stated_mb=0, method=zipfile.ZIP_DEFLATED):
    def write(path):
        with zipfile.ZipFile(path, "w", method) as archive:
            archive.writestr(name, data)
            archive.getinfo(name).file_size += stated_mb << 20

    return write


def workbook(rows, shared=""):
    """With these rows as XML, and one text that cells may share."""
    book = openpyxl.Workbook()
    book.save(saved := io.BytesIO())
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"

    def write(path):
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as archive:
            parts = {name: source.read(name).decode() for name in source.namelist()}
            parts["xl/worksheets/sheet1.xml"] = f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>"
            parts["texts.xml"] = f"<sst {main}><si><t>{shared}</t></si></sst>"
            listed = f'<Override PartName="/texts.xml" ContentType="{kind}"/><Override'
            parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("<Override", listed, 1)
            for name, data in parts.items():
                archive.writestr(name, data)

    return write


def aliases(level):
    lines = [f"a{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12)]
    return text(("\n".join(["a0: &a0 {b: c}", *lines, "train: *a11"]), 1))


def unlike_features(path):
    features = [{"properties": {f"column {number}": 1}} for number in range(30_000)]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def many_shapes(path):
    annotations = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1]}] * 200_001
    images, categories = [{"id": 1, "file_name": "a.jpg"}], [{"id": 1, "name": "a"}]
    path.write_text(json.dumps({"images": images, "categories": categories, "annotations": annotations}))


def labels(path):
    read_labels(path, 4000, 3000)


def sheets(path):
    read_sheets(path, ())


def poses(path):
    read_blocks(path, [path])


def mosaic(path):
    read_orthomosaic(path, path.name)


def checkpoint(path):
    with reading_checkpoint(path):
        pass


# By the file's name: how it is made, how it is read, and what the refusal says.
CASES = {
    "pixels.jpg": (jpeg, read_rgb, "300 megapixels"),
    "pixels.png": (png, read_rgb, "300 megapixels"),
    "pixels.tif": (tiff(60_000, 1024), read_rgb, "300 megapixels"),
    "tile.tif": (tiff(100, 24_576), read_rgb, "tiles or bands"),
    "bytes.jpg": (hollow(2048), read_rgb, "2 GiB"),
    "mosaic.tif": (tiff(400_000, 4096), mosaic, "100 gigapixels"),
    "mosaic-tile.tif": (tiff(100, 24_576), mosaic, "256 MB"),
    "bytes.txt": (hollow(32), labels, "32 MB"),
    "classes.txt": (hollow(32), read_class_names, "32 MB"),
    "boxes.txt": (text(("0 .5 .5 0 0\n", 200_001)), labels, "200,000 boxes"),
    "stacked.txt": (text(("0 .5 .5 .1 .1\n", 20_000)), labels, "10,000,000 pairs"),
    "boxes.json": (many_shapes, sheets, "200,000 boxes"),
    "bytes.json": (hollow(256), sheets, "256 MB"),
    "tags.xml": (text(("<annotation>", 1), ("<a/>", 10_000_000), ("</annotation>", 1)), sheets, "10,000,000 XML tags"),
    "deep.kml": (text(("<Placemark>", 50_000), ("</Placemark>", 50_000)), read_trees, "nested deeper"),
    **{f"bytes.{suffix}": (hollow(512), read_trees, "512 MB") for suffix in ("csv", "geojson", "kml", "shp")},
    "rows.csv": (text(("tree_id,lon,lat\n", 1), ("\n", 20_000_000)), read_trees, "1,048,576 rows"),
    "wide.csv": (text(("tree_id,lon,lat", 1), (",a", 30_000), ("\n1", 30_000)), read_trees, "30,000,000 cells"),
    "commas.csv": (text(("tree_id,lon,lat\n", 1), (",", 30_000_001)), read_trees, "30,000,000 cells"),
    "wide.geojson": (unlike_features, read_trees, "30,000,000 cells"),
    "harvest.csv": (hollow(50), read_harvest, "50 MB"),
    "calibration.json": (hollow(50), read_calibration, "50 MB"),
    "packed.xlsx": (packed("a.xml", stated_mb=101), read_trees, "100 MB"),
    "cells.xlsx": (workbook('<row><c r="XFD1"><v>1</v></c></row>' * 1000), read_trees, "5,000,000 cells"),
    "shared.xlsx": (workbook('<row><c t="s"><v>0</v></c></row>' * 9000, "a" * 10**6), read_trees, "100 MB of text"),
    "packed.kmz": (packed("doc.kml", stated_mb=513), read_trees, "512 MB"),
    "bzip2.kmz": (packed("doc.kml", method=zipfile.ZIP_BZIP2), read_trees, "another method"),
    "dataset.zip": (packed("a.jpg", stated_mb=1025), lambda path: _unpack(path, path.parent), "unpacks to over"),
    "packed.pt": (packed("a/data.pkl", stated_mb=17), checkpoint, "16 MB"),
    "slots.pt": (packed("a/data.pkl", b"\x80\x02Nr\xff\xff\xff\x7f."), checkpoint, "more objects than it holds"),
    "bytes.yaml": (hollow(1), read_dataset, "256 kB"),
    "lists.yaml": (aliases("[{}]"), read_dataset, "aliases stand for"),
    "merges.yaml": (aliases("{{<<: [{}]}}"), read_dataset, "aliases stand for"),
    "cameras.xml": (hollow(256), poses, "256 MiB"),
    "reconstruction.json": (hollow(2048), poses, "2,048 MiB"),
    "geo.txt": (hollow(32), lambda path: read_geo(path, []), "32 MiB"),
    "marks.mrk": (hollow(16), read_marks, "16 MiB"),
    "bytes.srt": (hollow(1024), read_srt, "128 MiB"),
    "cues.srt": (text(("00:00:00,000 --> 00:00:00,033\n\n", 500_001)), read_srt, "500,000 cues"),
    "mot.txt": (hollow(256), read_mot, "256 MB"),
    "frame.txt": (text(("1,-1,10,10,20,20,1\n", 5001)), read_mot, "5,000 boxes"),
}


def answer(path, write, read):
    write(path)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (CAP_MB << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_S, CAP_S))
    try:
        read(path)
    except InputError as error:
        return str(error)
    return "it was read"


if __name__ == "__main__":
    for name, (write, read, _) in CASES.items():
        path = Path(sys.argv[1], name)
        if not os.fork():
            print(json.dumps([name, answer(path, write, read), round(sum(os.times()[:2]), 1)]), flush=True)
            os._exit(0)
        os.wait()
        path.unlink(missing_ok=True)
