"""Counts, time and memory of `uavpipe run` on a rendered orthomosaic, at several window sizes.

The simulator renders nine trees from straight above. A larger mosaic repeats that patch, and so shows time and memory
at full size, but no more trees than those nine. It has none of the smears and seams of a mosaic made from photos.

    python benchmarks/mosaic.py FOLDER --side-px 40000 --model fast --workers 1
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import rasterio
import shapely
from rasterio import Affine
from scipy.spatial import KDTree

from uavpipe.flight.camera import Attitude, Camera, Floats, Lens
from uavpipe.flight.pixels import Pixels
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.simulate.orchard import Orchard, tree_parts
from uavpipe.simulate.render import render
from uavpipe.simulate.scene import Scene

TREES_ACROSS, SPACING_M, PIXEL_M, HEIGHT_CELL_M = 3, 3.0, 0.0015, 0.05
PATCH_M = TREES_ACROSS * SPACING_M
PATCH_PX = round(PATCH_M / PIXEL_M)
RANGE_M, FRUIT_LEVEL_M = 200.0, 1.5  # from so far, rays are parallel to within two degrees
CRS, WEST, NORTH, GROUND_M = "EPSG:32649", 707_000.0, 3_036_000.0, 142.0
TILE_PX = 512


def render_patch(seed: int) -> tuple[Pixels, Floats, pd.DataFrame]:
    """The picture, the heights above the ground, and the trees: x and y in metres from the top left, and truth."""
    size = {"rows": TREES_ACROSS, "trees_per_row": TREES_ACROSS, "spacing_m": SPACING_M}
    orchard = Orchard(Scene.model_validate(size | {"seed": seed, "heading_deg": 90, "slope_deg": 0}))
    middle_m = orchard.ground_m(TREES_ACROSS // 2, TREES_ACROSS // 2)
    lens = Lens(PATCH_PX, PATCH_PX, RANGE_M / PIXEL_M, (PATCH_PX / 2, PATCH_PX / 2))
    camera = Camera(lens, np.add(middle_m, (0, 0, RANGE_M + FRUIT_LEVEL_M)), Attitude(0, -90, 0))
    picture, rows = render(orchard, camera, np.random.default_rng(seed)), []
    heights_m = np.zeros((round(PATCH_M / HEIGHT_CELL_M),) * 2)
    for plot in orchard.planted:
        parts = tree_parts(orchard, plot)
        places_m = camera.world_to_pixel(parts.centre_m) * PIXEL_M
        column, row = (places_m // HEIGHT_CELL_M).astype(int).clip(0, len(heights_m) - 1).T
        np.maximum.at(heights_m, (row, column), parts.centre_m[:, 2] - middle_m[2])
        fruit = parts[np.isin(parts.fruit_id, picture.seen.fruit.fruit_id)]
        sizes_m = np.linalg.norm(fruit.along_m, axis=1) + np.linalg.norm(fruit.across_m, axis=1)
        rows.append([*places_m.mean(axis=0), len(fruit), np.count_nonzero(parts.fruit_id), 1000 * sizes_m.mean()])
    closed_m = np.asarray(cv2.morphologyEx(heights_m, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)), float)
    return picture.image_rgb, closed_m, pd.DataFrame(rows, columns=["x", "y", "in_view", "on_tree", "diameter_mm"])


def build(folder: Path, side_px: int, seed: int) -> None:
    """Write ortho.tif, dsm.tif, and last, trees.geojson with the truth."""
    image_rgb, heights_m, trees = render_patch(seed)
    folder.mkdir(parents=True, exist_ok=True)
    layout = {"driver": "GTiff", "crs": CRS, "tiled": True, "blockxsize": TILE_PX, "blockysize": TILE_PX}
    grid = {"width": side_px, "height": side_px, "transform": Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, NORTH)}
    packing = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90, "bigtiff": "if_safer"}
    with (
        rasterio.Env(GDAL_CACHEMAX=64 << 20),
        rasterio.open(folder / "ortho.tif", "w", count=3, dtype="uint8", **layout, **grid, **packing) as tiff,
    ):
        for top in range(0, side_px, TILE_PX):
            rows = np.arange(top, min(top + TILE_PX, side_px))
            band_rgb = np.tile(image_rgb[rows % PATCH_PX], (1, -(-side_px // PATCH_PX), 1))[:, :side_px]
            tiff.write(band_rgb.transpose(2, 0, 1), window=((top, top + len(rows)), (0, side_px)))
    side_m, repeats = side_px * PIXEL_M, -(-side_px // PATCH_PX)
    cells = round(side_m / HEIGHT_CELL_M)
    grid = {"width": cells, "height": cells, "transform": Affine(HEIGHT_CELL_M, 0, WEST, 0, -HEIGHT_CELL_M, NORTH)}
    with rasterio.open(folder / "dsm.tif", "w", count=1, dtype="float32", **layout, **grid) as tiff:
        tiff.write(GROUND_M + np.tile(heights_m, (repeats, repeats))[:cells, :cells], 1)
    steps = product(np.arange(repeats) * PATCH_M, repeat=2)
    trees = pd.concat([trees.assign(x=trees.x + x, y=trees.y + y) for x, y in steps]).query(f"x < {side_m} > y")
    points = shapely.points(WEST + trees.pop("x"), NORTH - trees.pop("y"))
    trees = trees.assign(tree_id=[f"A{number}" for number in range(len(trees))])
    gpd.GeoDataFrame(trees, geometry=points, crs=CRS).to_file(folder / "trees.geojson")


def watched(command: list[str]) -> dict[str, object]:
    """Run it, and give its times and the peak memory of its processes. CPU time is as of their last sight."""
    start, client = time.monotonic(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    peaks_mb, cpu_s = dict[int, float](), dict[int, float]()
    while client.poll() is None:
        with suppress(psutil.Error, OSError):
            for process in [client, *client.children(recursive=True)]:
                peaks_mb[process.pid] = max(peaks_mb.get(process.pid, 0), _peak_bytes(process) / 1e6)
                cpu_s[process.pid] = sum(process.cpu_times()[:2])
        time.sleep(0.2)
    if client.returncode:
        sys.exit(f"uavpipe ended with {client.returncode}")
    return {
        "Seconds": round(time.monotonic() - start),
        "CPU seconds": round(sum(cpu_s.values())),
        "Client, MB": round(peaks_mb.pop(client.pid)),
        "Other processes, MB": ", ".join(f"{mb:.0f}" for mb in sorted(peaks_mb.values(), reverse=True)),
    }


def _peak_bytes(process: psutil.Process) -> int:
    """Linux keeps the peak. Elsewhere it is sampled."""
    if sys.platform != "linux":
        return int(process.memory_info().rss)
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return max((1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")), default=0)


def scored(trees: gpd.GeoDataFrame, truth: gpd.GeoDataFrame) -> dict[str, object]:
    """A true tree takes the crown whose middle is within a third of the spacing. One without counts as 0."""
    places_m = [shapely.get_coordinates(table.to_crs(CRS).centroid) for table in (trees, truth)]
    _, rows = KDTree(places_m[0]).query(places_m[1], distance_upper_bound=SPACING_M / 3)
    found = trees.reindex(rows)
    counts = found.fruit_count.fillna(0).to_numpy()
    return {
        "Crowns": len(trees),
        "Trees found": f"{(rows < len(trees)).sum()} of {len(truth)}",
        "Fruit": int(trees.fruit_count.sum()),
        "In view": truth.in_view.sum(),
        "Count error": round(np.abs(counts - truth.in_view).sum() / truth.in_view.sum(), 3),
        "Diameter error, mm": round(np.nanmean(found.mean_diameter_mm.to_numpy() - truth.diameter_mm), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the mosaic, which is built if it is not there, and the results")
    parser.add_argument("--side-px", type=int, default=PATCH_PX, help="best in steps of 2000 (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--windows", type=int, nargs="*", default=[4096, 8192], help="(default: %(default)s)")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--workers", default="1")
    parser.add_argument("--heights", action="store_true", help="take crowns from the surface model")
    arguments, rows, layers = parser.parse_args(), [], []
    if not ((folder := arguments.folder) / "trees.geojson").exists():
        build(folder, arguments.side_px, arguments.seed)
    truth = gpd.read_file(folder / "trees.geojson")
    print(f"{len(truth)} trees, with {truth.in_view.sum() / truth.on_tree.sum():.0%} of their fruit in view")
    for window_px in arguments.windows:
        shutil.rmtree(out := folder / f"result-{window_px}", ignore_errors=True)
        flags = ["--out", out, "--window-px", window_px, "--model", arguments.model, "--workers", arguments.workers]
        flags += ["--heights", folder / "dsm.tif"] * arguments.heights
        costs = watched([sys.executable, "-m", "uavpipe", "run", *map(str, [folder / "ortho.tif", *flags])])
        layers.append([gpd.read_file(out / "yield.gpkg", layer=name) for name in ("trees", "fruit", "detections")])
        same = all(own.equals(first) for own, first in zip(layers[-1], layers[0], strict=True))
        rows.append({"Window": window_px} | scored(layers[-1][0], truth) | costs | {"Layers as the first's": same})
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)] if rows else []:
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
