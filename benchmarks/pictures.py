"""The cost of the mosaic and the portraits, on one thread.

python benchmarks/pictures.py FLIGHT [--copies N]    FLIGHT holds photos/, detections/ and trees.geojson

With --copies, the mapped flight is laid side by side so many times, to stand for a large one.
"""

import argparse
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.known import read_inputs
from uavpipe.pipeline.label_files import import_detections
from uavpipe.pipeline.mapping import Mapped, map_flight
from uavpipe.pipeline.pictures import take_pictures
from uavpipe.pipeline.work import ClusterWork, ThreadWork
from uavpipe.publish.mosaic import write_mosaic
from uavpipe.publish.portraits import write_portraits
from uavpipe.settings import RunSettings, settle


def mapped_flight(flight: Path, out: Path) -> Mapped:
    settings = settle(RunSettings, None, {"trees": flight / "trees.geojson", "detections": flight / "detections"})
    with Cluster(settings, geometry=True) as cluster:
        flown, known, _ = read_inputs(flight / "photos", out, settings, cluster)
        found = import_detections(flight / "detections", flown, settings.score)
        work, classes = ClusterWork(cluster, Cache(out / "cache")), list(found.classes)
        return map_flight(flown.photos, found.fruit, skipped=[], classes=classes, known=known, crs=None, work=work)


def side_by_side(mapped: Mapped, copies: int) -> Mapped:
    """Each copy has its own digests, so none is spared a decoding. The layers' shapes are not needed, nor moved."""
    layers, vantages, trees, fruit, boxes = mapped.layers, [], [], [], []
    spans_m = np.ptp([vantage.view.aim_m for vantage in mapped.vantages], axis=0)
    for copy in range(copies):
        shift_m, first_id = spans_m * divmod(copy, math.isqrt(copies)), copy * len(layers.fruit)
        for vantage in mapped.vantages:
            view, photo = vantage.view.shifted(shift_m), vantage.photo
            shot = replace(view.shot, photo=replace(photo, name=f"{copy}/{photo.name}", digest=f"{copy}{photo.digest}"))
            solids = replace(vantage.solids, centres_m=vantage.solids.centres_m + np.append(shift_m, 0))
            rows = np.where(vantage.trees < 0, -1, vantage.trees + copy * len(layers.trees))
            vantages.append(replace(vantage, view=replace(view, shot=shot), solids=solids, trees=rows))
        trees.append(layers.trees.assign(tree_id=f"{copy}/" + layers.trees.tree_id))
        own = layers.fruit
        fruit.append(own.assign(tree_id=f"{copy}/" + own.tree_id, fruit_id=own.fruit_id + first_id))
        own = layers.detections
        boxes.append(own.assign(photo=f"{copy}/" + own.photo, fruit_id=own.fruit_id + first_id))
    tables = [pd.concat(parts, ignore_index=True) for parts in (trees, fruit, boxes)]
    layers = replace(layers, trees=tables[0], fruit=tables[1], detections=tables[2])
    return replace(mapped, layers=layers, vantages=vantages)


def measure(mapped: Mapped, out: Path) -> None:
    print(f"{len(mapped.vantages):,} photos, {len(mapped.layers.trees):,} trees")
    for label in ("first run", "from the cache"):
        start_s = time.process_time()
        taken = take_pictures(mapped, ThreadWork(Cache(out / "cache"), threads=1))
        write_portraits(out / "tree_photos.zip", taken.portraits)
        if taken.mosaic:
            write_mosaic(out / "mosaic.tif", taken.mosaic)
        print(f"{label}: {time.process_time() - start_s:.1f} s of CPU")
    print(", ".join(f"{path.name} {path.stat().st_size / 1e6:.1f} MB" for path in sorted(out.glob("*.*"))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("flight", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(side_by_side(mapped_flight(arguments.flight, Path(folder)), arguments.copies), Path(folder))
