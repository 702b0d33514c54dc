import io
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image, ImageFile, ImageOps

from tests.flight.tagged import scene, write
from uavpipe.errors import PhotoError
from uavpipe.flight.folder import read_photo
from uavpipe.flight.pixels import read_rgb, resize_rgb

pytestmark = pytest.mark.filterwarnings("error")
SUFFIXES = [".jpg", ".png", ".tif"]
NOISE = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)


def error(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def write_tiff(path, pixels, **options):
    height, width, count = pixels.shape
    place = rasterio.Affine(2, 0, 5, 0, -2, 5)
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=pixels.dtype, transform=place, **options) as out:
        out.write(pixels.transpose(2, 0, 1))
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("size", [(640, 480), (333, 250), (9, 1)])
def test_size_and_content_at_every_scale(tmp_path, suffix, size):
    path = write(tmp_path / f"果园 1{suffix}", scene(*size))
    whole = read_rgb(path)
    for scale in (1 / 32, 1 / 8, 0.2, 1 / 4, 0.35, 1 / 2, 0.71, 1, 1.41, 2):
        image = read_rgb(path, scale)
        assert image.shape == (max(1, round(size[1] * scale)), max(1, round(size[0] * scale)), 3)
        assert image.dtype == np.uint8 and image.flags.c_contiguous and image.flags.writeable
        assert size[1] == 1 or error(image, resize_rgb(whole, scale)) < 4
    assert size[1] == 1 or error(whole, scene(*size)) < 2


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_pillows(tmp_path, suffix, orientation):
    path = write(tmp_path / f"a{suffix}", scene(), Orientation=orientation)
    stored = Image.fromarray(scene())
    stored.getexif()[0x112] = orientation
    expected, photo = np.array(ImageOps.exif_transpose(stored)), read_photo(path, "a")
    assert error(read_rgb(path), expected) < 4
    assert error(read_rgb(path, 0.5), resize_rgb(expected, 0.5)) < 4
    assert (photo.height, photo.width) == expected.shape[:2]


def test_fine_stripes_become_grey_not_bands(tmp_path):
    stripes = np.tile(np.array([0, 255], np.uint8)[None, :, None], (300, 200, 3))
    for image in (read_rgb(write(tmp_path / "a.jpg", stripes), 0.15), resize_rgb(stripes, 0.15)):
        assert np.abs(image - 127.5).max() < 15


def test_deep_and_transparent_pictures(tmp_path):
    rgba = np.dstack([scene(), np.full((48, 64), 100, np.uint8)])
    deep = rgba.astype(np.uint16) * 257
    cv2.imencode(".png", deep[..., [2, 1, 0, 3]])[1].tofile(tmp_path / "deep.png")
    for path in (
        tmp_path / "deep.png",
        write(tmp_path / "alpha.png", rgba),
        write(tmp_path / "alpha.tif", rgba),
        write_tiff(tmp_path / "deep.tif", deep, compress="lzw", bigtiff="yes"),
        write_tiff(tmp_path / "12.tif", deep[..., :3] >> 4, nbits=12),
    ):
        assert error(read_rgb(path), scene()) == 0


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", ".jpg"), ("CMYK", ".jpg"), ("CMYK", ".tif"), ("P", ".png"), ("P", ".tif"), ("1", ".tif")]
)
def test_other_colour_modes(tmp_path, mode, suffix):
    image = Image.fromarray(scene()).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    assert error(read_rgb(tmp_path / f"a{suffix}"), np.array(image.convert("RGB"))) < 3


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_grey(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", scene()[..., 0].astype(np.uint16) * 257)
    assert error(read_rgb(path), scene()[..., [0, 0, 0]]) == 0


def test_mpo_gives_its_first_frame_even_if_the_preview_is_gone(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(scene()).save(path, "MPO", save_all=True, append_images=[Image.new("RGB", (16, 12))], quality=95)
    assert error(read_rgb(path), scene()) < 4
    path.write_bytes(path.read_bytes()[:-400])
    assert error(read_rgb(path), scene()) < 4


def scan_with_zeros(jpeg):
    at = jpeg.index(b"\xff\xda") + 11
    return jpeg[:at] + bytes(3) + jpeg[at + 3 :]


UNTIDY = {
    "bytes after the end": lambda jpeg: jpeg + b"\0trailer\xff",
    "zeros before the end": lambda jpeg: jpeg[:-2] + bytes(500) + jpeg[-2:],
    "spare bytes before the end": lambda jpeg: jpeg[:-2] + b"spare" + jpeg[-2:],
    "bytes between segments": lambda jpeg: jpeg.replace(b"\xff\xdb", b"\0\0junk\xff\xdb", 1),
    "unknown JFIF version": lambda jpeg: jpeg.replace(b"JFIF\0\x01", b"JFIF\0\x07", 1),
    "zeros in the scan header": scan_with_zeros,
}
DAMAGE = {
    "cut off": lambda jpeg: jpeg[: len(jpeg) // 2],
    "cut off, then closed": lambda jpeg: jpeg[: len(jpeg) // 2] + b"\xff\xd9",
    "tail zeroed": lambda jpeg: jpeg[: len(jpeg) // 2] + bytes(len(jpeg)) + b"\xff\xd9",
    "a sector lost": lambda jpeg: jpeg[:20_000] + jpeg[24_096:],
    "a sector zeroed": lambda jpeg: jpeg[:20_000] + bytes(4096) + jpeg[24_096:],
}


@pytest.mark.parametrize("untidy", UNTIDY)
def test_an_untidy_jpeg_is_read_but_does_not_hide_damage(tmp_path, untidy):
    path = write(tmp_path / "a.jpg", NOISE)
    expected, jpeg = read_rgb(path, 0.5), UNTIDY[untidy](path.read_bytes())
    path.write_bytes(jpeg)
    assert error(read_rgb(path, 0.5), expected) == 0
    path.write_bytes(DAMAGE["a sector lost"](jpeg))
    with pytest.raises(PhotoError, match="damaged"):
        read_rgb(path)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("progressive", [False, True])
def test_a_damaged_jpeg_is_refused(tmp_path, damage, progressive):
    jpeg = io.BytesIO()
    Image.fromarray(NOISE).save(jpeg, "JPEG", quality=95, progressive=progressive)
    (tmp_path / "a.jpg").write_bytes(DAMAGE[damage](jpeg.getvalue()))
    for scale in (1, 1 / 8):
        with pytest.raises(PhotoError, match="cut off or damaged"):
            read_rgb(tmp_path / "a.jpg", scale)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.0001, 0.002, 0.5, 0.99])
def test_a_cut_file_is_refused_whatever_pillow_was_told(tmp_path, monkeypatch, capfd, suffix, share):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    path = write(tmp_path / f"a{suffix}", NOISE)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(PhotoError, match="copy it from the card again"):
        read_rgb(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("layout", [{"tiled": True, "photometric": "ycbcr"}, {"interleave": "band"}, {}])
def test_damage_inside_a_jpeg_compressed_tiff(tmp_path, layout):
    path = write_tiff(tmp_path / "a.tif", NOISE, compress="jpeg", **layout)
    assert read_rgb(path).shape == NOISE.shape
    tiff = path.read_bytes()
    path.write_bytes(tiff[:-2000] + bytes(1000) + tiff[-1000:])
    with pytest.raises(PhotoError, match="damaged"):
        read_rgb(path)


def test_files_that_are_not_photos(tmp_path):
    (tmp_path / "text.jpg").write_text("not found")
    write_tiff(tmp_path / "heights.tif", np.ones((4, 4, 1), np.float32))
    for name, cause in [("text.jpg", "not a JPEG"), ("gone.jpg", "cannot be read"), ("heights.tif", "float32")]:
        with pytest.raises(PhotoError, match=cause):
            read_rgb(tmp_path / name)


def test_200_megapixels_are_read_and_far_more_are_refused(tmp_path):
    path = tmp_path / "a.jpg"
    Image.new("L", (16320, 12240), 90).save(path)
    assert read_rgb(path, 1 / 32).shape == (382, 510, 3)
    path.write_bytes(path.read_bytes().replace((12240).to_bytes(2) + (16320).to_bytes(2), b"\xf0\x00" * 2, 1))
    with pytest.raises(PhotoError, match="limit of 300 megapixels"):
        read_rgb(path)


def test_threads_without_the_functions_that_ultralytics_replaces(tmp_path, monkeypatch):
    paths = [write(tmp_path / f"a{suffix}", scene()) for suffix in SUFFIXES] * 10
    monkeypatch.delattr(Image, "open")
    monkeypatch.delattr(cv2, "imread")
    with ThreadPoolExecutor(4) as pool:
        assert all(error(image, scene()) < 4 for image in pool.map(read_rgb, paths))
