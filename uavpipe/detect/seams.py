"""One box for each fruit, within a tile and across tiles."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from uavpipe.boxes import Boxes
from uavpipe.settings.design import Nms

SAME_FRUIT_IOU = 0.5  # a half-hidden neighbour overlaps less than this
EDGE_PX = 6  # the box of a fruit that a tile cuts ends about this near to the cut


def suppress(boxes: Boxes, nms: Nms = "iou") -> Boxes:
    """The best box of each fruit, whatever its class, best first. No box is altered, and there is no cap."""
    return boxes[best_rows(boxes, nms)]


def best_rows(boxes: Boxes, nms: Nms) -> NDArray[np.intp]:
    """Greedy suppression, as rounds over the overlapping pairs (Zheng et al. 2021).

    OpenCV's and torchvision's compare every pair, which takes a third as long as the `fast` network.
    """
    order = np.argsort(-boxes.score, kind="stable")
    better, worse = np.sort(_same_fruit(boxes[order], nms), axis=0)
    kept = np.ones(len(order), bool)
    while not np.array_equal(kept, left := np.bincount(worse[kept[better]], minlength=len(order)) == 0):
        kept = left
    return order[kept]


def diou(first: Boxes, second: Boxes) -> NDArray[np.float32]:
    """Row by row: IoU less the centres' squared distance over the squared diagonal round both (Zheng et al. 2020)."""
    both = np.maximum(first.xyxy, second.xyxy)[:, 2:] - np.minimum(first.xyxy, second.xyxy)[:, :2]
    apart = np.square(first.centre_xy - second.centre_xy).sum(axis=1) / np.square(both).sum(axis=1)
    return np.asarray(first.iou(second) - apart)


def _same_fruit(boxes: Boxes, nms: Nms) -> NDArray[np.intp]:
    """2 by P rows. Boxes that overlap by more than half hold each other's centres, so few need be compared."""
    order = np.argsort(boxes.centre_xy[:, 0])
    boxes, rows = boxes[order], np.arange(len(order))
    (x, y), half_height = boxes.centre_xy.T.copy(), boxes.extent_xy[:, 1] / 2
    counts = (np.searchsorted(x, boxes.xyxy[:, 2]) - rows - 1).clip(0)
    second = np.arange(counts.sum()) + np.repeat(rows + 1 + counts - np.cumsum(counts), counts)
    near = np.abs(y[second] - np.repeat(y, counts)) < np.repeat(half_height, counts)
    pairs = np.stack([np.repeat(rows, counts)[near], second[near]])
    overlap = diou if nms == "diou" else Boxes.iou
    return np.asarray(order[pairs[:, overlap(boxes[pairs[0]], boxes[pairs[1]]) > SAME_FRUIT_IOU]])


def overlap_for(largest_fruit_px: float) -> int:
    """The overlap at which a fruit of that size is always clear of the edges of some tile."""
    return round(largest_fruit_px) + 2 * EDGE_PX + 2


def merge_tiles(
    found: Sequence[Boxes],
    tiles_xyxy: NDArray[np.int64],
    width: int,
    height: int,
    nms: Nms = "iou",
    edge_px: float = EDGE_PX,
) -> Boxes:
    """The picture's boxes from each tile's own, which are given in the tile's pixels."""
    alone, shared = [], []
    for boxes, tile in zip(found, tiles_xyxy, strict=True):
        placed = boxes.shifted(tile[0], tile[1]).clipped(width, height)
        whole = placed[~_at_inner_edge(placed, tile, width, height, edge_px)]
        touching = ((tiles_xyxy[:, :2] <= tile[2:]) & (tiles_xyxy[:, 2:] >= tile[:2])).all(axis=1)
        neighbours = tiles_xyxy[touching & (tiles_xyxy != tile).any(axis=1)]
        inside = (whole.xyxy[:, None, :2] < neighbours[:, 2:]) & (whole.xyxy[:, None, 2:] > neighbours[:, :2])
        in_overlap = inside.all(axis=2).any(axis=1)
        alone.append(whole[~in_overlap])
        shared.append(whole[in_overlap])
    return Boxes.join([*alone, suppress(Boxes.join(shared), nms)])


def _at_inner_edge(
    boxes: Boxes, tile_xyxy: NDArray[np.int64], width: int, height: int, edge_px: float
) -> NDArray[np.bool_]:
    gaps = (boxes.xyxy - tile_xyxy) * (1, 1, -1, -1)
    return np.asarray(((gaps < edge_px) & (tile_xyxy != (0, 0, width, height))).any(axis=1))
