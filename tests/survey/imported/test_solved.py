"""Solved cameras from COLMAP, OpenSfM and Metashape."""

from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from scipy.spatial.transform import Rotation

from tests.survey.imported import solutions as s
from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.survey.frame import place
from uavpipe.survey.imported import import_poses

pytestmark = pytest.mark.filterwarnings("error")
FLOWN = s.fly()
EXACT = (0.002, 0.002, 0.01)  # metres, degrees, pixels
FITTED = (0.4, 1.0, 0.01)


def check(flown, path, limits, photos=None):
    imported = import_poses(path, photos or flown.photos)
    np.testing.assert_array_less(flown.errors(imported), limits)
    return imported


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("given", [".", "sparse", "sparse/0", "sparse/0/cameras"])
def test_colmap_is_found_and_placed_by_the_tags(tmp_path, binary, given):
    project = tmp_path / "油茶 1"
    s.write_colmap(project / "sparse/0", FLOWN, binary=binary)
    suffix = (".txt", ".bin")[binary] if given.endswith("cameras") else ""
    imported = check(FLOWN, project / (given + suffix), FITTED)
    assert [photo.name for photo in imported.photos] == list(FLOWN.cameras)
    assert (imported.names, imported.notes, imported.photos[0].lens) == (set(FLOWN.cameras), [], s.LENS)


def test_the_photos_place_as_the_cameras_do(tmp_path):
    imported = import_poses(s.write_colmap(tmp_path, FLOWN), FLOWN.photos)
    placement = place(imported.photos)
    cameras = imported.cameras(placement.frame)
    assert set(placement.batteries.values()) == {0}
    for shot in placement.shots:
        assert shot.camera.position_m == pytest.approx(cameras[shot.photo.name].position_m, abs=1e-3)
        expected = cameras[shot.photo.name].attitude.camera_to_world
        assert shot.camera.attitude.camera_to_world == pytest.approx(expected, abs=1e-5)


def test_a_georeferenced_model_needs_no_tags(tmp_path):
    bare = FLOWN.tagged(lon_lat=None, altitude_m=None, attitude=None, lens=None)
    imported = check(FLOWN, s.write_colmap(tmp_path, FLOWN, s.to_earth()), EXACT, bare)
    assert len(place(imported.photos).shots) == len(bare)


def test_a_model_in_utm_keeps_its_place(tmp_path):
    true_m = np.array([camera.position_m for camera in FLOWN.cameras.values()])
    grid_m = np.array([(*s.ZONE(lon, lat), altitude_m) for lon, lat, altitude_m in map(s.geographic, true_m)])
    fit = pycolmap.estimate_sim3d(true_m, grid_m)
    check(FLOWN, s.write_colmap(tmp_path, FLOWN, (fit.scale, fit.rotation.matrix(), fit.translation)), EXACT)


@pytest.mark.parametrize("pitch_deg", [-90, -45, 10])
def test_the_gimbal_settles_the_roll_of_a_line(tmp_path, pitch_deg):
    flown = s.fly(s.LINE_XY, pitch_deg=pitch_deg)
    check(flown, s.write_colmap(tmp_path, flown), FITTED)


def test_without_a_gimbal_the_horizon_is_level(tmp_path):
    for flown in (FLOWN, s.fly(s.LINE_XY, pitch_deg=-90)):
        check(flown, s.write_colmap(tmp_path, flown), (0.5, 1.5, 0.01), flown.tagged(attitude=None))


def test_false_tags_do_not_move_a_model(tmp_path):
    photos = list(FLOWN.photos)
    photos[3] = replace(photos[3], lon_lat=(photos[3].lon_lat[0] + 0.3, photos[3].lon_lat[1]))
    photos[9] = replace(photos[9], lon_lat=(photos[9].lon_lat[0], photos[9].lon_lat[1] + 2e-4))
    photos[12] = replace(photos[12], lon_lat=None)
    for at in range(16, 32):  # a second battery, with another zero of altitude and a reversed yaw
        attitude = replace(photos[at].attitude, yaw_deg=photos[at].attitude.yaw_deg + 180)
        photos[at] = replace(photos[at], altitude_m=photos[at].altitude_m + 15, attitude=attitude)
    imported = import_poses(s.write_colmap(tmp_path, FLOWN), photos)
    assert FLOWN.errors(imported)[1] < 1
    for photo in imported.photos:
        assert photo.lon_lat == pytest.approx(s.geographic(FLOWN.cameras[photo.name].position_m)[:2], abs=4e-6)


def test_only_the_largest_of_several_models_is_rigid(tmp_path):
    s.write_colmap(tmp_path / "sparse/0", FLOWN.only(slice(18, 31)), s.UNMOVED)
    s.write_colmap(tmp_path / "sparse/1", FLOWN.only(slice(20)))
    imported = check(FLOWN, tmp_path, (0.5, 1.5, 0.01))
    assert set(imported.cameras(place(imported.photos).frame)) == set(list(FLOWN.cameras)[:20])
    assert len(imported.names) == 31
    assert "1 of 32 photos, such as DJI_0032.JPG" in imported.notes[0]
    assert "2 separate parts" in imported.notes[1]


def test_photos_that_the_file_lacks_move_with_their_battery(tmp_path):
    photos = [
        replace(p, altitude_m=p.altitude_m - 30, lon_lat=(p.lon_lat[0] + 3e-5, p.lon_lat[1])) for p in FLOWN.photos
    ]
    imported = import_poses(s.write_colmap(tmp_path, FLOWN.only(slice(30)), s.to_earth()), photos)
    assert imported.photos[-1].altitude_m == pytest.approx(FLOWN.photos[-1].altitude_m, abs=0.2)
    assert imported.photos[-1].lon_lat == pytest.approx(FLOWN.photos[-1].lon_lat, abs=2e-6)
    assert set(place(imported.photos).batteries.values()) == {0}


@pytest.mark.parametrize("utm", [True, False])
@pytest.mark.parametrize("tags", [{}, {"lon_lat": None}])
def test_opensfm_frames_are_told_apart(tmp_path, utm, tags):
    check(FLOWN, s.write_opensfm(tmp_path / "reconstruction.json", FLOWN, utm=utm), EXACT, FLOWN.tagged(**tags))


def test_in_an_odm_project_the_names_of_the_files_settle_the_frame(tmp_path):
    turn = Rotation.from_euler("z", 1.5, degrees=True)  # tags that would take the UTM file for a topocentric one
    misled = [replace(p, lon_lat=s.geographic(turn.apply(FLOWN.cameras[p.name].position_m))[:2]) for p in FLOWN.photos]
    check(FLOWN, s.write_opensfm(tmp_path / "opensfm/reconstruction.topocentric.json", FLOWN, utm=False), EXACT)
    s.write_opensfm(tmp_path / "opensfm/reconstruction.json", FLOWN, utm=True)
    check(FLOWN, tmp_path, EXACT, misled)
    (tmp_path / "opensfm/reconstruction.topocentric.json").unlink()
    assert FLOWN.errors(import_poses(tmp_path, misled))[0] > 1


def test_metashape(tmp_path):
    cameras = s.metashape_cameras(FLOWN.only(slice(30))) + '<camera sensor_id="0" label="DJI_0031"/>'
    cameras += s.metashape_cameras(FLOWN.only(slice(31, 32))).replace("<camera ", '<camera enabled="false" ')
    imported = check(FLOWN, s.write_metashape(tmp_path / "a.xml", cameras, s.metashape_transform()), EXACT)
    assert (len(imported.names), imported.photos[0].lens) == (30, s.LENS)
    check(FLOWN, s.write_metashape(tmp_path / "unreferenced.XML", cameras), FITTED)
    check(FLOWN, s.write_metashape(tmp_path / "local.xml", cameras, "<transform><scale>3</scale></transform>"), FITTED)


def test_each_metashape_component_has_its_own_transform(tmp_path):
    cameras = s.metashape_cameras(FLOWN.only(slice(10))) + s.metashape_cameras(FLOWN.only(slice(10, 32)), s.UNMOVED, 1)
    parts = f'<component id="0"/><component id="1">{s.metashape_transform(s.UNMOVED)}</component>'
    rest = f'<components active_id="0">{parts}</components>{s.metashape_transform()}'
    imported = check(FLOWN, s.write_metashape(tmp_path / "a.xml", cameras, rest), EXACT)
    assert imported.photos[0].lon_lat == pytest.approx(
        s.geographic(FLOWN.cameras["DJI_0001.JPG"].position_m)[:2], abs=1e-8
    )


@pytest.mark.parametrize(
    ("model", "params", "error_px"),
    [
        ("SIMPLE_PINHOLE", [725, 500, 375], 1e-4),
        ("SIMPLE_RADIAL", [725, 500, 375, -0.1], 1e-4),
        ("RADIAL", [9000, 500, 375, 0.3, -2], 1e-4),
        ("OPENCV", [725, 725.2, 503, 371, -0.26, 0.07, 1e-3, -2e-3], 0.5),
        ("FULL_OPENCV", [725, 725, 503, 371, 0.1, 0.02, 1e-3, 0, 0, 0.2, 0.01, 0.01], 0.5),
        ("SIMPLE_DIVISION", [725, 500, 375, -0.1], 0.5),
    ],
)
def test_lenses_solved_at_a_quarter_size(tmp_path, model, params, error_px):
    imported = import_poses(s.write_colmap(tmp_path, FLOWN, camera=(model, 1000, 750, params)), FLOWN.photos)
    pixels = np.random.default_rng(0).uniform(0, (1000, 750), (200, 2))
    rays_xy = pycolmap.Camera(model=model, width=1000, height=750, params=params).cam_from_img(pixels)
    assert imported.photos[0].lens.ray_to_pixel(np.c_[rays_xy, np.ones(200)]) == pytest.approx(4 * pixels, abs=error_px)
    assert not imported.notes


def test_a_lens_that_can_only_be_neared_says_so(tmp_path):
    path = s.write_metashape(tmp_path / "a.xml", s.metashape_cameras(FLOWN), terms="<b1>6</b1><k4>0.001</k4>")
    assert "followed to within 2." in import_poses(path, FLOWN.photos).notes[0]


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_solutions_are_of_the_stored_picture(tmp_path, orientation, turns):
    lens = s.LENS.turned(turns)
    photos = [
        replace(p, orientation=orientation, width=lens.width, height=lens.height, attitude=p.attitude.turned(turns))
        for p in FLOWN.photos
    ]
    photo = import_poses(s.write_colmap(tmp_path, FLOWN, s.to_earth()), photos).photos[0]
    stored, pixel, (width, height) = FLOWN.cameras[photo.name], np.array([[300.0, 700]]), (4000, 3000)
    ray = stored.pixel_to_ray(pixel)
    for _ in range(turns):
        pixel, width, height = np.array([[height - pixel[0, 1], pixel[0, 0]]]), height, width
    assert Camera(photo.lens, np.zeros(3), photo.attitude).pixel_to_ray(pixel) == pytest.approx(ray, abs=1e-4)


def test_copies_that_were_turned_upright_are_not_turned_again(tmp_path):
    check(FLOWN, s.write_colmap(tmp_path, FLOWN), FITTED, FLOWN.tagged(orientation=6))


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        (("OPENCV_FISHEYE", 4000, 3000, [2900, 2900, 2000, 1500, 0, 0, 0, 0]), "OPENCV_FISHEYE lens"),
        (("PINHOLE", 4000, 3000, [2900, 3000, 2000, 1500]), "square pixels"),
        (("PINHOLE", 4000, 3000, [0, 0, 2000, 1500]), "not a pinhole"),
        (("PINHOLE", 4120, 3050, [2900, 2900, 2060, 1525]), "neither cropped nor undistorted"),
    ],
)
def test_lenses_that_are_refused(tmp_path, camera, message):
    with pytest.raises(InputError, match=message):
        import_poses(s.write_colmap(tmp_path, FLOWN, camera=camera), FLOWN.photos)


def test_spheres_and_mirrors_are_refused(tmp_path):
    for path, photos, message in (
        (
            s.write_opensfm(tmp_path / "a.json", FLOWN, utm=False, projection_type="spherical"),
            FLOWN.photos,
            "spherical",
        ),
        (s.write_metashape(tmp_path / "a.xml", s.metashape_cameras(FLOWN), kind="fisheye"), FLOWN.photos, "fisheye"),
        (s.write_colmap(tmp_path / "model", FLOWN), FLOWN.tagged(orientation=2), "mirrored"),
    ):
        with pytest.raises(InputError, match=message):
            import_poses(path, photos)


def test_another_flights_solution_is_refused(tmp_path):
    elsewhere = s.fly([(x + 2000, y) for x, y in s.GRID_XY])
    shuffled = s.fly(np.random.default_rng(0).permutation(s.GRID_XY))
    level = s.fly(pitch_deg=0)
    for flown, frame, message in (
        (elsewhere, s.to_earth(), "2.0 km from the photos"),
        (shuffled, s.to_earth(), "from the pattern"),
        (shuffled, s.ANYWHERE, "this flight's"),
        (level, s.to_earth(), "tilted 70°"),
    ):
        with pytest.raises(InputError, match=message):
            import_poses(s.write_colmap(tmp_path, flown, frame), FLOWN.photos)


def test_a_model_that_nothing_places_is_refused(tmp_path):
    sideways = s.fly([(y, x) for x, y in s.LINE_XY], pitch_deg=-45)
    for name, camera in sideways.cameras.items():
        sideways.cameras[name] = replace(camera, attitude=Attitude(90, -45))
    for flown, tags in ((FLOWN, {"lon_lat": None}), (FLOWN, {"lon_lat": s.SITE[:2]}), (sideways, {"attitude": None})):
        with pytest.raises(InputError, match="not georeferenced"):
            import_poses(s.write_colmap(tmp_path, flown), flown.tagged(**tags))


def test_any_frame_gives_the_same_place(tmp_path):
    for seed in range(4):
        frame = 10.0 ** (seed - 2), Rotation.random(rng=seed).as_matrix(), np.full(3, 100.0 * seed)
        check(FLOWN, s.write_colmap(tmp_path, FLOWN, frame), FITTED)


def test_files_cut_off_anywhere_are_refused(tmp_path):
    few = FLOWN.only(slice(3))
    model = s.write_colmap(tmp_path / "model", few)
    json, xml = s.write_opensfm(tmp_path / "a.json", few, utm=True), tmp_path / "a.xml"
    for path in (model / "cameras.bin", model / "images.bin", json, s.write_metashape(xml, s.metashape_cameras(few))):
        whole = path.read_bytes()
        for length in range(0, len(whole), 7):
            path.write_bytes(whole[:length])
            with pytest.raises(InputError, match="is not a whole"):
                import_poses(path, few.photos)
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", '<!DOCTYPE d [<!ENTITY a "b">]><chunk>&a;</chunk>', "DOCTYPE"),
        ("a.xml", "<kml/>", "no chunk"),
        ("a.xml", '<chunk><cameras><camera label="a"/></cameras></chunk>', "no solved camera"),
        ("cameras.json", '{"dji": {"focal": 1}}', "no shots"),
        ("a.json", '[{"shots": {"a": 1}}]', "'cameras' is missing"),
        ("images.txt", "", r"cameras\.txt: cannot be read"),
        ("a.psx", "", "not read"),
        ("a.MRK", "", "needs no --poses"),
    ],
)
def test_other_files_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        import_poses(tmp_path / name, FLOWN.photos)


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match="no poses were found"):
        import_poses(tmp_path, FLOWN.photos)
    with pytest.raises(InputError, match="no such file"):
        import_poses(tmp_path / "geo.txt", FLOWN.photos)
    with (tmp_path / "geo.txt").open("wb") as file:
        file.truncate(33 << 20)
    with pytest.raises(InputError, match="limit of 32 MiB"):
        import_poses(tmp_path, FLOWN.photos)
