"""Precision and recall of the crowns found in an orthomosaic's picture, against boxes that people drew.

The table has xmin, ymin, xmax and ymax in the mosaic's pixels, as DeepForest writes them.

    python benchmarks/mosaic_crowns.py OSBS_029.tif OSBS_029.csv
"""

import argparse
from pathlib import Path

import pandas as pd
import shapely
from scipy.optimize import linear_sum_assignment

from uavpipe.boxes import Boxes
from uavpipe.flight.orthomosaic.header import read_orthomosaic
from uavpipe.settings import RunSettings
from uavpipe.survey.orthomosaic.crowns import find_mosaic_crowns
from uavpipe.survey.orthomosaic.ground import Ground
from uavpipe.survey.orthomosaic.overview import look_over
from uavpipe.survey.work import InProcess

SAME_CROWN_IOU = 0.4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mosaic", type=Path)
    parser.add_argument("boxes", type=Path)
    arguments, work = parser.parse_args(), InProcess()
    ground = Ground(read_orthomosaic(arguments.mosaic, arguments.mosaic.name))
    overview = look_over(ground.mosaic, RunSettings.model_fields["window_px"].default, work)
    crowns = find_mosaic_crowns(overview, ground, None, Boxes.of(), work).outlines
    found = shapely.envelope(shapely.transform(crowns, ground.to_pixels))[:, None]
    drawn = shapely.box(*pd.read_csv(arguments.boxes)[["xmin", "ymin", "xmax", "ymax"]].to_numpy().T)
    same = shapely.area(shapely.intersection(found, drawn)) >= SAME_CROWN_IOU * shapely.area(
        shapely.union(found, drawn)
    )
    matched = same[linear_sum_assignment(same, maximize=True)].sum()
    print(f"{len(found)} crowns for {len(drawn)}, of which {matched} match")
    print(f"Precision {matched / max(len(found), 1):.2f}, recall {matched / len(drawn):.2f}")


if __name__ == "__main__":
    main()
