from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from uavpipe.errors import PhotoError
from uavpipe.flight.folder import read_flight
from uavpipe.survey.frame import place
from uavpipe.survey.poses import solve_poses
from uavpipe.survey.poses.features import alike, pose_features
from uavpipe.survey.work import InProcess

FLIGHTS = Path(__file__).resolve().parents[4] / "shared/data/flights"


def texture(seed):
    noise = cv2.resize(np.random.default_rng(seed).random((40, 50)), (400, 320), interpolation=cv2.INTER_CUBIC)
    return np.clip(noise[..., None] * (60, 120, 160), 0, 255).astype(np.uint8)


def features_of(image_bgr, folder, skyward=False):
    path = folder / "果园 1.png"
    path.write_bytes(cv2.imencode(".png", image_bgr)[1].tobytes())
    return pose_features((path, *image_bgr.shape[1::-1], False, skyward))


def test_a_picture_matches_itself_turned_round_with_no_offset(tmp_path):
    first, second = features_of(texture(0), tmp_path), features_of(texture(0)[::-1, ::-1], tmp_path)
    rows = alike(first, second)
    sums = (first["places"][rows[:, 0]] + second["places"][rows[:, 1]]) * 400
    assert len(rows) > 200
    assert (np.median(sums.real), np.median(sums.imag)) == pytest.approx((400, 320), abs=0.05)


def test_other_or_blank_pictures_do_not_match(tmp_path):
    first = features_of(texture(0), tmp_path)
    for other in (texture(1), 0 * texture(1), texture(1)[:2, :3]):
        assert len(alike(first, features_of(other, tmp_path))) < 5


def test_clouds_give_no_features(tmp_path):
    picture = texture(0)
    picture[:160] = np.array([255, 170, 90]) + picture[:160] // 2 * (0, 1, 1)
    in_sky = [np.sum(features_of(picture, tmp_path, skyward)["places"].imag < 0.35) for skyward in (False, True)]
    assert in_sky[0] > 100 > 5 > in_sky[1]


def test_a_missing_file_is_one_photos_error(tmp_path):
    with pytest.raises(PhotoError):
        pose_features((tmp_path / "gone.jpg", 400, 300, False, False))


@pytest.mark.skipif(not FLIGHTS.is_dir(), reason="needs the public flights")
@pytest.mark.parametrize(("flight", "turned"), [("brighton", range(24, 30)), ("mirafiori", [])])
def test_real_flights_register_and_their_rays_meet(flight, turned, capfd):
    photos = read_flight(FLIGHTS / flight / "images").photos
    poses = solve_poses(photos, place(photos), {}, InProcess())
    cameras = {shot.photo.name: shot.camera for shot in poses.bundles[0].shots}
    assert len(cameras) == len(photos)
    assert poses.turned == {f"DJI_{number:04}.JPG" for number in turned}
    gaps_m = []
    for (a, b), ties in pd.read_csv(FLIGHTS / flight / "tiepoints.csv").groupby(["image_a", "image_b"]):
        rays_a = cameras[a].pixel_to_ray(ties[["x_a", "y_a"]].to_numpy())
        across = np.cross(rays_a, cameras[b].pixel_to_ray(ties[["x_b", "y_b"]].to_numpy()))
        gaps_m.extend(np.abs(across @ (cameras[a].position_m - cameras[b].position_m)) / np.linalg.norm(across, axis=1))
    assert np.median(gaps_m) < 0.03
    assert capfd.readouterr() == ("", "")
