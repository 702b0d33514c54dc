"""The whole of `uavpipe run`, from start-up to report, against stock SAHI's detection alone.

python benchmarks/flight.py FLIGHT [--a-photos 0]

FLIGHT is a rendered one, with photos/, trees.geojson and truth/trees.csv. Each model starts with an empty result
folder. What a machine does only once for a model, converting it, is done before the clock starts.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
from stock_sahi import time_stock
from timing import describe, new_parser, own_process, spread

from uavpipe.detect.detector import load_detector
from uavpipe.flight.folder import read_flight
from uavpipe.weights import Model, find_model

HEADS = ("", "Seconds", "Times (a)", "Seconds by stage", "Photos detected", "Cache entries written", "Fruit counted")


def convert(model: Model, device: str) -> None:
    load_detector(model, device, 1)


def written_ns(cache: Path) -> set[tuple[str, str, int]]:
    """The stage, name and time of writing of each entry."""
    return {(path.parent.name, path.name, path.stat().st_mtime_ns) for path in cache.glob("*/*")}


def time_run(photos: Path, out: Path, options: list[str | Path], stock_s: float) -> list[str]:
    """A row of the table, from the clock, run.json and the cache."""
    before, start = written_ns(out / "cache"), time.perf_counter()
    command = [sys.executable, "-m", "uavpipe", "run", photos, "--out", out, *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    record = json.loads((out / "run.json").read_text("utf-8"))
    written = Counter(stage for stage, _, _ in sorted(written_ns(out / "cache") - before))
    return [
        f"{seconds:.1f}",
        f"{stock_s / seconds:.2f}",
        ", ".join(f"{stage} {stage_s:.1f}" for stage, stage_s in record["seconds"].items() if stage != "total"),
        str(record["photos"]["searched"] - record["photos"]["cached"]),
        ", ".join(f"{stage} {count}" for stage, count in written.items()) or "none",
        f"{pd.read_csv(out / 'trees.csv').fruit_count.sum():.0f}",
    ]


def main() -> None:
    parser = new_parser(__doc__, stock_photos=4)
    parser.add_argument("flight", type=Path)
    parser.add_argument("--fast", default="fast", help="the second model, or '' for none (default: %(default)s)")
    parser.add_argument("--score", default="0.4", help="the threshold of the last re-run (default: %(default)s)")
    parser.add_argument("--keep", type=Path, help="a folder for each row's GeoPackage, to score them")
    args = parser.parse_args()
    folder, models = args.flight / "photos", [find_model(name) for name in (args.model, args.fast) if name]
    photos, seen = read_flight(folder).photos, pd.read_csv(args.flight / "truth/trees.csv").fruit_seen.sum()
    print(f"{describe(photos)}, {seen} fruit in sight\n", flush=True)

    stock = time_stock(spread(photos, args.a_photos), models[0], args.device, args.a_batch)
    stock_s = stock.photo_s * len(photos)
    print(f"(a) stock SAHI: {stock.photo_s:.3g} s a photo; {stock.setup}\n")
    print("|", " | ".join(HEADS), "|\n" + "|---" * len(HEADS) + "|")
    scaled = f", scaled from {len(stock.boxes)} photos" if len(stock.boxes) < len(photos) else ""
    print(f"| (a), detection alone{scaled} | {stock_s:.1f} | 1.00 | | | | |", flush=True)

    trees = ["--trees", args.flight / "trees.geojson"]
    again = {"again, with a tree map": trees, f"again, with --score {args.score}": [*trees, "--score", args.score]}
    for model, reruns in zip(models, (again, {}), strict=False):
        with own_process() as process:
            process.submit(convert, model, args.device).result()
        with tempfile.TemporaryDirectory() as out:
            for number, (name, options) in enumerate({model.path.stem: [], **reruns}.items(), 1):
                cells = time_run(
                    folder, Path(out), ["--model", model.source, "--device", args.device, *options], stock_s
                )
                print("|", " | ".join([name, *cells]), "|", flush=True)
                if args.keep:
                    args.keep.mkdir(parents=True, exist_ok=True)
                    shutil.copy(Path(out) / "yield.gpkg", args.keep / f"{model.path.stem}-{number}.gpkg")


if __name__ == "__main__":
    main()
