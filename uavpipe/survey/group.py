"""Photos that share one position error, and the crowns that they show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from uavpipe.flight.camera import Camera, Floats
from uavpipe.survey.crowns import PLAIN_VIEW_MARGIN, Geometries, centres, find_crowns, radii
from uavpipe.survey.views import DOWN, STEEP_SINE, View

ROUNDNESS = 0.85  # of the usual radius over enclosing radius: half a crown, or two joined, have about 0.7
SOLVED_ERROR_M = 0.1  # of the middle of a crown that was found in heights
LOOSE_ERROR_M = 0.3  # of a crown placed by one photo's tags: GPS jitter, compass error and the lean of its silhouette


@dataclass(frozen=True, eq=False)
class Group:
    """A solved bundle, or one battery of loose views, in its own coordinates: the flight's frame, less GPS error."""

    cameras: dict[str, Camera]  # by photo name
    crowns: Geometries  # polygons; there may be none
    heights_m: Floats  # of each crown, NaN if unknown
    seen: shapely.Geometry  # where the middle of a tree would have been found, if there were one
    rtk: bool
    error_m: float  # of a crown's centre, along each axis
    pointed: dict[str, Floats] = field(default_factory=dict)  # the (east, north) of each tree_id that the user named
    battery: int | None = None  # groups of one battery have nearly the same error
    rounding_m: float = 0.0  # the error that a video's rounded positions add to that of GPS
    askew: bool = False  # its heading or its scale is so unsure that no shift can be trusted to lay it on a map

    @cached_property
    def centres_m(self) -> Floats:
        return centres(self.crowns)

    @cached_property
    def radii_m(self) -> Floats:
        return radii(self.crowns)

    @cached_property
    def sizes_m(self) -> Floats:
        """N by 2: each crown's radius and height."""
        return np.column_stack([self.radii_m, self.heights_m])

    @cached_property
    def is_whole(self) -> NDArray[np.bool_]:
        """Which crowns are about as round as most, and so neither cut short nor two trees."""
        roundness = self.radii_m / shapely.minimum_bounding_radius(self.crowns)
        return np.asarray(roundness >= ROUNDNESS * np.percentile(roundness, 75))

    @cached_property
    def extent(self) -> Geometries:
        """The parts of all that the group has to do with: what it saw, where it flew, and the trees named."""
        places_m = [camera.position_m[:2] for camera in self.cameras.values()] + list(self.pointed.values())
        shapely.prepare(self.seen)
        places = shapely.points(np.vstack([self.centres_m, *places_m]))
        return np.concatenate([shapely.get_parts(self.seen), places[~shapely.intersects(self.seen, places)]])

    @cached_property
    def hull(self) -> shapely.Geometry:
        return shapely.GeometryCollection(list(self.extent)).convex_hull

    def photo_of_one_tree(self) -> str | None:
        """The photo that has a crown most squarely in its middle."""
        if not self.cameras or not len(self.crowns):
            return min(self.cameras, default=None)
        names = sorted(self.cameras)
        places_m = np.array([self.cameras[name].position_m[:2] for name in names])
        aims = np.array([self.cameras[name].attitude.camera_to_world[:2, 2] for name in names])
        _, nearest = shapely.STRtree(shapely.points(self.centres_m)).query_nearest(
            shapely.points(places_m), all_matches=False
        )
        to_crown_m = self.centres_m[nearest] - places_m
        # A tilted camera should point at its nearest crown, and a downward one stand over it.
        misses_m = np.linalg.norm(to_crown_m - aims * np.linalg.norm(to_crown_m, axis=1, keepdims=True), axis=1)
        return names[int(misses_m.argmin())]


def mostly_rtk(views: Sequence[View]) -> bool:
    return 2 * sum(view.shot.photo.rtk for view in views) > len(views)


def group_of_views(views: Sequence[View], *, battery: int | None = None) -> Group:
    """One battery of loose views."""
    crowns = find_crowns(views)
    plain = [_plain_view(view) for view in views if view.sightings]
    return Group(
        cameras={view.shot.photo.name: view.camera for view in views},
        crowns=crowns,
        heights_m=np.full(len(crowns), np.nan),
        seen=shapely.union_all([*plain, *crowns]),
        rtk=mostly_rtk(views),
        error_m=LOOSE_ERROR_M,
        battery=battery,
    )


def _plain_view(view: View) -> shapely.Geometry:
    """Where a crown would stand well inside the picture, and be seen from above. Empty for a level photo."""
    lens = view.camera.lens
    shares = np.linspace(PLAIN_VIEW_MARGIN, 1 - PLAIN_VIEW_MARGIN, 4)
    rays = view.camera.pixel_to_ray(
        np.stack(np.meshgrid(shares, shares), -1).reshape(-1, 2) * (lens.width, lens.height)
    )
    rays = rays[rays @ DOWN >= STEEP_SINE]
    places_m = view.camera.position_m[:2] + rays[:, :2] * (view.camera.position_m[2] / (rays @ DOWN))[:, None]
    return shapely.multipoints(places_m).convex_hull.buffer(0)
