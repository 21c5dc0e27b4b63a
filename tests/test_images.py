import struct
import zlib

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fundusbench.data.images import read_image, read_mask, shrink, write_png
from fundusbench.errors import BenchError

RGB = np.ascontiguousarray(skimage.data.retina()[200:1200:8, ::8])
GREY = RGB[..., 1]
LABEL = (GREY > 70).astype(np.uint8) * 255


def error(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b)


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.bmp", "a.ppm", "左眼 глаз 1.PNG"])
def test_lossless_files(tmp_path, name):
    Image.fromarray(RGB).save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.dtype == np.uint8 and image.flags.writeable
    np.testing.assert_array_equal(image, RGB)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_under_another_extension(tmp_path, mode):
    Image.fromarray(RGB).convert(mode).save(tmp_path / "a.jpg.non", "JPEG", quality=98, subsampling=0)
    assert error(read_image(tmp_path / "a.jpg.non"), RGB).mean() < 1.5


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_alpha_is_ignored(tmp_path, suffix):
    Image.fromarray(np.dstack([RGB, GREY])).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), RGB)


def test_cmyk_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([255 - RGB, 0 * GREY]), photometric="separated")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), RGB)


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_palette(tmp_path, suffix):
    picture = Image.fromarray(RGB).quantize(64)
    picture.save(tmp_path / f"a.{suffix}")
    expected = np.reshape(picture.getpalette(), (-1, 3))[np.asarray(picture)]
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), expected)


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)], ids=["8-bit", "16-bit"])
@pytest.mark.parametrize("image", [RGB, GREY[..., None]], ids=["colour", "grey"])
def test_depths(tmp_path, suffix, scale, image):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), image[..., ::-1] * scale)
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), np.broadcast_to(image, RGB.shape))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 98, "subsampling": 0} if suffix == "jpg" else {}
    Image.fromarray(np.rot90(RGB, turns)).save(tmp_path / f"a.{suffix}", exif=exif, **options)
    assert error(read_image(tmp_path / f"a.{suffix}"), RGB).mean() < 1.5


@pytest.mark.parametrize(("at_least", "height"), [(None, 125), (70, 125), (60, 63), (30, 32)])
def test_reduced_decoding_keeps_the_short_side(tmp_path, at_least, height):
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg", at_least).shape[0] == height


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "ppm", "gif", "zip.tif"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.9])
def test_cut_off_files_are_refused_quietly(tmp_path, capfd, recwarn, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    if suffix == "zip.tif":  # the directory comes first, so it is libtiff that meets the cut
        tifffile.imwrite(path, RGB, compression="zlib")
    else:
        Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BenchError, match=path.name):
        read_image(path)
    assert capfd.readouterr().err == "" and not recwarn


def test_missing_file(tmp_path):
    with pytest.raises(BenchError, match=r"gone\.png.*No such file"):
        read_image(tmp_path / "gone.png")


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_huge_pictures_are_refused_from_the_header(tmp_path, side):
    path = tmp_path / "huge.png"
    write_png(path, RGB)
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    data = path.read_bytes()
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(BenchError, match=r"huge\.png.*150 megapixels"):
        read_image(path)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("grey.gif", LABEL),
        ("one-bit.png", LABEL > 0),
        ("zero-one.png", LABEL // 255),
        ("lossy.jpg", LABEL),
        ("red.png", np.dstack([LABEL, 0 * LABEL, 0 * LABEL])),
    ],
)
def test_masks(tmp_path, name, stored):
    Image.fromarray(stored).save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), LABEL, strict=True)


@pytest.mark.parametrize("value", [0, 255])
def test_uniform_masks(tmp_path, value):
    write_png(tmp_path / "a.png", np.full((4, 4), value, np.uint8))
    assert (read_mask(tmp_path / "a.png") == value).all()


def test_writing_makes_folders_and_leaves_one_file(tmp_path):
    path = tmp_path / "new" / "folder" / "a.png"
    write_png(path, GREY)
    write_png(path, RGB)
    assert list(path.parent.iterdir()) == [path]
    np.testing.assert_array_equal(cv2.imread(str(path))[..., ::-1], RGB)


@given(st.integers(1, 100))
def test_shrinking_averages_under_a_triangle(size):
    image = RGB[:100, :100]
    scale = 100 / size
    weights = np.maximum(
        1 - np.abs(np.arange(100) + 0.5 - (np.arange(size)[:, None] + 0.5) * scale) / scale, 0
    )
    weights /= weights.sum(axis=1, keepdims=True)
    expected = (weights @ image.transpose(2, 0, 1) @ weights.T).transpose(1, 2, 0)
    assert error(shrink(image, size), expected).max() <= 1.01
    np.testing.assert_array_equal(shrink(image[..., 0], size), shrink(image, size)[..., 0])
