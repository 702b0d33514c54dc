import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio import Affine

from tests.flight.mosaics import TILED, grid, mosaic_of, spoil_block, write_tiff
from uavpipe.errors import InputError
from uavpipe.flight.files import list_footage
from uavpipe.flight.orthomosaic import windows
from uavpipe.flight.orthomosaic.files import mosaic_in
from uavpipe.flight.orthomosaic.header import read_orthomosaic
from uavpipe.flight.orthomosaic.windows import read_rgba
from uavpipe.flight.source import read_source
from uavpipe.survey.orthomosaic.overview import look_over
from uavpipe.survey.work import InProcess

RGB = np.random.default_rng(0).integers(1, 255, (150, 200, 3), np.uint8)
WHOLE, WIDE = (0, 0, 200, 150), RGB.astype(np.uint16)
SHOWN = np.full((150, 200), 255, np.uint8)
SHOWN[:50, :80] = 0
HEIGHTS = np.ones((20, 20), np.float32)


@pytest.mark.parametrize(
    ("image", "profile"),
    [
        (RGB, {}),
        (RGB, TILED | {"compress": "deflate", "interleave": "band"}),
        (RGB[..., ::-1], {"colours": "blue green red", "photometric": "minisblack"}),
        (np.dstack([SHOWN, RGB]), {"colours": "undefined red green blue", "photometric": "minisblack"}),
        (WIDE * 257, {}),
        (WIDE * 16, {}),
        (WIDE * 16, {"nbits": 12}),
        (WIDE, {}),
    ],
)
def test_every_layout_gives_the_same_colours(tmp_path, image, profile):
    image_rgba = read_rgba(mosaic_of(tmp_path / "a.tif", image, **profile), WHOLE)
    assert np.array_equal(image_rgba[..., :3], RGB)
    assert (image_rgba[..., 3] == 255).all()


def test_a_cog_is_read_from_its_full_size_and_nothing_is_written_beside_it(tmp_path):
    (folder := tmp_path / "园 a!b").mkdir()
    rasterio.shutil.copy(write_tiff(tmp_path / "a.tif", RGB), folder / "cog.tif", driver="COG", blocksize=64)
    overview = look_over(read_orthomosaic(folder / "cog.tif", "cog.tif"), 256, InProcess())
    assert np.array_equal(overview.image_rgba[..., :3], RGB)
    assert [path.name for path in folder.iterdir()] == ["cog.tif"]


def test_one_stretch_serves_the_dark_parts_and_the_bright(tmp_path):
    image = np.hstack([WIDE * 16, WIDE])
    image[0, 0] = 60_000
    assert np.array_equal(read_rgba(mosaic_of(tmp_path / "a.tif", image), (200, 0, 400, 150))[..., :3], RGB // 16)


@pytest.mark.parametrize(
    ("image", "profile"),
    [
        (np.dstack([RGB, SHOWN]), {"photometric": "rgb", "alpha": "yes"}),
        (np.dstack([WIDE * 16, SHOWN.astype(np.uint16) * 257]), {"photometric": "rgb", "alpha": "yes"}),
        (RGB, {"mask": SHOWN}),
        (RGB & SHOWN[..., None], {"nodata": 0}),
        (RGB | ~SHOWN[..., None], {"nodata": 255}),
        (np.where(SHOWN[..., None], WIDE * 16, 65535).astype(np.uint16), {"nodata": 65535}),
        (RGB & SHOWN[..., None], {}),
        (RGB | ~SHOWN[..., None], {}),
    ],
)
def test_gaps_are_known_however_they_are_marked(tmp_path, image, profile):
    overview = look_over(mosaic_of(tmp_path / "a.tif", image, **profile), 256, InProcess())
    assert np.array_equal(overview.shown, SHOWN > 0)
    assert np.array_equal(overview.image_rgba[SHOWN > 0, :3], RGB[SHOWN > 0])
    assert not np.ptp(overview.image_rgba[SHOWN == 0, :3])


def test_glints_with_the_value_of_nodata_are_no_gaps(tmp_path):
    image = RGB.copy()
    image[20:60, 20:60, 1] = image[100:102, 100:102] = 255
    assert look_over(mosaic_of(tmp_path / "a.tif", image, nodata=255), 256, InProcess()).shown.all()


@pytest.mark.parametrize("layout", [{}, TILED])
def test_the_overview_is_the_same_through_any_window(tmp_path, monkeypatch, layout):
    mosaic = mosaic_of(tmp_path / "a.tif", RGB, 0.0035, **layout)
    whole = look_over(mosaic, 4096, InProcess())
    monkeypatch.setattr(windows, "BAND_PIXELS", 3000)
    assert whole.step == 7
    assert np.array_equal(look_over(mosaic, 60, InProcess()).image_rgba, whole.image_rgba)


@pytest.mark.parametrize("compress", ["deflate", "lzw", "jpeg"])
@pytest.mark.parametrize("window_px", [50, 4096])
def test_a_damaged_block_costs_only_itself(tmp_path, compress, window_px):
    sound = look_over(mosaic_of(tmp_path / "a.tif", RGB // 32 * 30 + 9, compress=compress, **TILED), 256, InProcess())
    spoil_block(tmp_path / "a.tif", 1, 2)
    overview = look_over(read_orthomosaic(tmp_path / "a.tif", "a.tif"), window_px, InProcess())
    sound.image_rgba[64:128, 128:192] = 0
    assert overview.mosaic.damaged == {(1, 2)}
    assert np.array_equal(overview.image_rgba, sound.image_rgba)


def test_a_file_that_is_cut_off_keeps_its_top(tmp_path):
    path = write_tiff(tmp_path / "a.tif", RGB, **TILED)
    path.write_bytes(path.read_bytes()[:60_000])
    shown = look_over(read_orthomosaic(path, "a.tif"), 256, InProcess()).shown
    assert shown[:64].all()
    assert not shown[64:].any()


@pytest.mark.parametrize(
    ("image", "profile", "cause"),
    [
        (RGB, {"crs": None}, "no CRS"),
        (RGB, {"crs": "EPSG:4326"}, "do not fit its CRS"),
        (RGB, {"transform": grid(30)}, "pixels are 30 by 30 m"),
        (RGB.astype(np.float32), {}, "8- or 16-bit"),
        (np.dstack([WIDE, WIDE]), {}, "not marked as red, green and blue"),
        (RGB * 0, {"nodata": 0}, "only gaps"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, image, profile, cause):
    with pytest.raises(InputError, match=f"a.tif: .*{cause}"):
        look_over(mosaic_of(tmp_path / "a.tif", image, **profile), 256, InProcess())


def test_another_format_behind_the_name_or_beside_it_is_not_opened(tmp_path):
    (folder := tmp_path / "flight").mkdir()
    rasterio.shutil.copy(write_tiff(tmp_path / "real.tif", RGB), folder / "a.tif", driver="VRT")
    assert mosaic_in(list_footage(folder)) is None
    with pytest.raises(InputError):
        read_orthomosaic(folder / "a.tif", "a.tif")
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(tmp_path / "real.tif", "r+") as tiff:
        tiff.write_mask(SHOWN)
    assert (tmp_path / "real.tif.msk").exists()
    assert not read_orthomosaic(tmp_path / "real.tif", "real.tif").has_mask


def test_a_folder_of_maps_gives_its_mosaic_and_its_surface_model(tmp_path):
    write_tiff(tmp_path / "odm_orthophoto/odm_orthophoto.tif", RGB)
    for name in ("odm_dem/dsm.tif", "odm_dem/dtm.tif", "ndvi.tif"):
        write_tiff(tmp_path / name, HEIGHTS)
    files = mosaic_in(list_footage(tmp_path))
    assert (files.name, files.surface) == ("odm_orthophoto/odm_orthophoto.tif", tmp_path / "odm_dem/dsm.tif")
    assert files.others == ["ndvi.tif", "odm_dem/dtm.tif"]
    with pytest.raises(InputError, match="one band"):
        mosaic_in(list_footage(tmp_path / "ndvi.tif"))
    with pytest.raises(InputError, match="this command takes photos"):
        read_source(tmp_path, None)
    write_tiff(tmp_path / "second.tif", RGB, transform=Affine(0.02, 0, 0, 0, -0.02, 0))
    with pytest.raises(InputError, match="2 orthomosaics"):
        mosaic_in(list_footage(tmp_path))


def test_maps_among_photos_are_left_out(tmp_path):
    write_tiff(tmp_path / "ortho.tif", RGB)
    write_tiff(tmp_path / "dsm.tif", HEIGHTS)
    Image.fromarray(RGB).save(tmp_path / "photo.tif")
    flight = read_source(tmp_path, None)
    assert mosaic_in(list_footage(tmp_path)) is None
    assert [photo.name for photo in flight.photos] == ["photo.tif"]
    assert (flight.skipped, flight.ignored) == ([], ["dsm.tif", "ortho.tif"])
