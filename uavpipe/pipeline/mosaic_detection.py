"""The detection stage for an orthomosaic."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from uavpipe.boxes import Boxes
from uavpipe.detect.mosaics import PHOTO_PX, Tiles, group_tiles, merge_mosaic, mosaic_tiles, window_of
from uavpipe.detect.scale import scale_for
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.orthomosaic.image import Corners, Piece
from uavpipe.flight.photo import Photo
from uavpipe.pipeline import tasks
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.detection import PROBED_AT_MOST, DetectionStage
from uavpipe.settings import SMALLEST_FRUIT_PX, TYPICAL_FRUIT_MM, RunSettings
from uavpipe.survey.orthomosaic.crowns import foliage_share
from uavpipe.survey.orthomosaic.overview import Overview, grid_over
from uavpipe.survey.work import Arrays
from uavpipe.weights import Model

CANDIDATES = 128  # pieces, spread over the mosaic, of which the leafiest are probed


class MosaicStage(DetectionStage):
    """Run it on the one mosaic. That has no entry in `boxes` if it is too coarse to show fruit."""

    searched, unit = "part of the mosaic", "windows"

    def __init__(self, model: Model, settings: RunSettings, cluster: Cluster, cache: Cache, overview: Overview) -> None:
        super().__init__(model, settings, cluster, cache)
        self.unsearched: dict[Corners, str] = {}  # windows that failed, with the reason
        self._overview, self._window_px = overview, settings.window_px

    def _search(self, photos: Sequence[Photo]) -> None:
        mosaic, settings = self._overview.mosaic, self.settings
        expected_px = (settings.fruit_mm or TYPICAL_FRUIT_MM) / 1000 / mosaic.pixel_m
        if expected_px < SMALLEST_FRUIT_PX and not (settings.scale or settings.fruit_px):
            return
        pieces = self._pieces()
        scale = self._fixed_scale(pieces) or self._probe(pieces) or scale_for(expected_px, self._model_px)
        tiles = mosaic_tiles(mosaic, scale, self._model_px)
        self.found.boxes[mosaic.name] = merge_mosaic(
            mosaic, self._in_tiles(tiles, scale), tiles, scale, self.model.card.design.nms
        )
        self.found.scales[round(scale, 4)] += 1

    def _pieces(self) -> list[Piece]:
        overview, mosaic = self._overview, self._overview.mosaic
        sides = (-(-side // -(-side // PHOTO_PX)) for side in (mosaic.width, mosaic.height))
        shown = [each for each in grid_over(mosaic, *sides) if overview.shown[overview.cells(each)].any()]
        spread = [shown[row] for row in np.unique(np.linspace(0, len(shown) - 1, CANDIDATES, dtype=int))]
        if len(spread) > 1:
            shares = np.array([foliage_share(overview, corners) for corners in spread])
            leafiest = np.argsort(-shares, kind="stable")[:PROBED_AT_MOST]
            spread = [spread[row] for row in leafiest if shares[row] >= shares.max() / 2]
        return [Piece.of(mosaic, corners) for corners in spread]

    def _in_tiles(self, tiles: Tiles, scale: float) -> list[Boxes]:
        mosaic, found = self._overview.mosaic, [Boxes.of()] * len(tiles)
        windows, sent = group_tiles(mosaic, tiles, self._window_px), set()

        def send(number: int) -> tuple[object, Tiles]:
            sent.add(number)
            return mosaic, tiles[windows[number]]

        options = self._with_model_px({"scale": scale, "skip_bare": self.settings.skip_bare})
        keys = [(*key, tiles[rows].tolist()) for key in [self._key(options, mosaic.key)] for rows in windows]
        results = self._work.cached("Finding fruit", partial(tasks.detect_window, **options), keys, send)
        for rows, result in zip(windows, results, strict=True):
            if isinstance(result, PhotoError):
                self.unsearched[window_of(tiles[rows])] = str(result)
                continue
            for row, boxes in zip(rows, _by_tile(result), strict=True):
                found[row] = boxes
        if len(self.unsearched) == len(windows):
            raise InputError(f"{mosaic.path}: no part can be searched: {min(self.unsearched.values())}")
        self.found.cached = int(not sent)
        return found


def _by_tile(result: Arrays) -> list[Boxes]:
    boxes, ends = Boxes(result["xyxy"], result["score"], result["class_id"]), np.cumsum(result["counts"])
    return [boxes[start:end] for start, end in zip(ends - result["counts"], ends, strict=True)]
