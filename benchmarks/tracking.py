"""Counts and IDF1 of the default tracker beside DeepSORT and ByteTrack, from MOT text with its ids removed.

python -m benchmarks.tracking FOLDER...    each holds gt.txt and pred_botsort.txt, as GrapeMOTS' sequences do
python -m benchmarks.tracking --pair TRUTH BOXES
python -m benchmarks.tracking --scaling    CPU time by frames, and by boxes a frame
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from supervision import box_iou_batch
from trackers.eval import compute_identity_metrics

from tests.count.films import film, hedge, passing
from uavpipe.boxes import Boxes
from uavpipe.count.tracking.following import follow, number_fruit
from uavpipe.count.tracking.joining import join
from uavpipe.count.tracking.linking import link
from uavpipe.count.tracking.mot import MotText, read_mot
from uavpipe.count.tracking.published import byte_track, deep_sort
from uavpipe.count.tracking.sightings import UNCOUNTED, Ints, Sightings
from uavpipe.count.tracking.view import View


def linked_by_byte_track(sightings: Sightings) -> Ints:
    """The default, but with the library's association, on boxes less the affine motion that our own links show."""
    view, steadied = View.of(sightings), sightings.boxes.xyxy.copy()
    ours, centres = link(sightings, view), np.column_stack([sightings.boxes.centre_xy, np.ones(len(sightings))])
    to_first, last = np.eye(3), np.empty(0, np.int64)
    for _, rows in sightings.by_frame():
        _, now, before = np.intersect1d(ours[rows], ours[last], return_indices=True)
        if len(now) >= 8:
            to_first = np.linalg.lstsq(centres[rows[now]], centres[last[before]])[0] @ to_first
        elif len(now):
            to_first[2] += np.median(centres[last[before]] - centres[rows[now]], axis=0) @ to_first
        steadied[rows] += np.tile((centres[rows] @ to_first - centres[rows])[:, :2], 2)
        last = rows
    theirs = byte_track(Sightings(sightings.frame, Boxes.of(steadied)))
    # A box that it leaves without an id is a tracklet of its own, which may still be joined.
    theirs = np.where(theirs == UNCOUNTED, -1 - np.arange(len(theirs)), theirs)
    _, first, tracklets = np.unique(theirs, return_index=True, return_inverse=True)
    tracklets = np.argsort(np.argsort(sightings.frame[first], kind="stable"))[tracklets]
    return number_fruit(sightings, join(sightings, tracklets, view)[tracklets])


TRACKERS: dict[str, Callable[[Sightings], Ints]] = {
    "default": follow,
    "deepsort": deep_sort,
    "bytetrack": byte_track,
    "bytetrack-links": linked_by_byte_track,
}


def describe(truth: MotText, sightings: Sightings, ids: Ints) -> str:
    """The count, its error, and IDF1 at an IoU of 0.5 over the boxes that tracks.txt would hold."""
    sightings, ids = sightings[ids != UNCOUNTED], ids[ids != UNCOUNTED]
    true, found, none = dict(truth.sightings.by_frame()), dict(sightings.by_frame()), np.empty(0, np.int64)
    frames = [(true.get(number, none), found.get(number, none)) for number in sorted({*true, *found})]
    overlaps = [box_iou_batch(truth.sightings.boxes.xyxy[own], sightings.boxes.xyxy[theirs]) for own, theirs in frames]
    scores = compute_identity_metrics([truth.ids[own] for own, _ in frames], [ids[its] for _, its in frames], overlaps)
    count = len(np.unique(ids))
    return f"{count} ({count / len(np.unique(truth.ids)) - 1:+.0%}), {scores['IDF1']:.3f}"


def compare(pairs: list[tuple[Path, Path]], trackers: list[str]) -> None:
    print("| Boxes | True | " + " | ".join(trackers) + " | The file's own ids |\n|" + "---|" * (len(trackers) + 3))
    for truth_path, path in pairs:
        truth, given = read_mot(truth_path), read_mot(path)
        shuffled = given.sightings[np.random.default_rng(0).permutation(len(given.sightings))]
        cells = [describe(truth, shuffled, TRACKERS[name](shuffled)) for name in trackers]
        own = describe(truth, given.sightings, given.ids) if path != truth_path and given.ids.max() > 0 else ""
        print("|", " | ".join([f"{path.parent.name}/{path.name}", str(len(np.unique(truth.ids))), *cells, own]), "|")


def scale() -> None:
    print("| Frames | Boxes a frame | CPU ms a frame | Counted | True |\n|---|---|---|---|---|")
    for frames, fruit_per_m in ((200, 10), (2000, 10), (200, 100), (200, 400)):
        rng, length_m = np.random.default_rng(0), frames / 30
        fruit_m = hedge(rng, round(fruit_per_m * (length_m + 4)), length_m + 4)
        sightings, true = film(rng, fruit_m, passing(np.linspace(-length_m, length_m, frames) / 2), hidden=0.25)
        start_s = time.process_time()
        count = follow(sightings).max()
        each_ms = 1000 * (time.process_time() - start_s) / frames
        print(f"| {frames} | {len(sightings) / frames:.0f} | {each_ms:.1f} | {count} | {len(np.unique(true))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--pair", nargs=2, type=Path, action="append", default=[], metavar=("TRUTH", "BOXES"))
    parser.add_argument("--trackers", nargs="+", choices=TRACKERS, default=list(TRACKERS))
    parser.add_argument("--scaling", action="store_true")
    given = parser.parse_args()
    pairs = [(folder / "gt.txt", folder / name) for name in ("gt.txt", "pred_botsort.txt") for folder in given.folders]
    if pairs := pairs + given.pair:
        compare(pairs, given.trackers)
    if given.scaling:
        scale()


if __name__ == "__main__":
    main()
