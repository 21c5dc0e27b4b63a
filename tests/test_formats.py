"""Files as people save them: each gives the plain picture, or a message that names the cause."""

import io
import struct
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pydicom
import pytest
import tifffile
from forms import COLOUR, GREY, pillow_bytes, scaled, write_dicom
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from test_images import LABEL, RGB, error

from fundusbench.data.images import read_image, read_mask, read_pixels
from fundusbench.data.listing import find_images
from fundusbench.errors import BenchError

ADOBE = imagecodecs.cms_profile("adobergb")
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"  # written by other toolkits


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A name that says nothing of the format."""
    return tmp_path_factory.mktemp("forms") / "1.2.840.10008.7"


def noise(height, width, seed):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize(
    ("form", "grey"), [(form, False) for form in COLOUR] + [(form, True) for form in GREY]
)
@settings(max_examples=6)
@given(st.builds(noise, st.integers(8, 40), st.integers(8, 40), st.integers(0, 999)))
def test_each_form_of_a_picture_gives_the_same_pixels(path, form, grey, image):
    image = image[..., [1, 1, 1]] if grey else image
    GREY[form](path, image[..., 0].copy()) if grey else COLOUR[form](path, image)
    found = read_image(path)
    np.testing.assert_array_equal(found, image, strict=True)
    assert found.flags.writeable and found.flags.c_contiguous


@pytest.mark.parametrize("form", [form for form in COLOUR if "16" in form])
def test_all_16_bits_are_kept(path, form):
    deep = np.random.default_rng(0).integers(0, 65536, (20, 30, 3), np.uint16)
    COLOUR[form](path, deep / 257)
    np.testing.assert_array_equal(read_pixels(path), deep, strict=True)


@given(
    st.integers(17, 90),
    st.sampled_from(["RGB", "L", "CMYK"]),
    st.integers(0, 2),
    st.booleans(),
    st.integers(1, 8),
    st.sampled_from([None, 4, 8, 16]),
)
@settings(max_examples=100)
def test_jpegs_are_read_exactly_as_pillow_reads_them(path, width, mode, chroma, progressive, turn, at_least):
    exif = PIL.Image.Exif()
    exif[0x0112] = turn
    picture = PIL.Image.fromarray(noise(75, width, 0)).convert(mode)
    picture.save(path, "JPEG", subsampling=chroma, progressive=progressive, exif=exif)
    with PIL.Image.open(path) as saved:
        if at_least:
            saved.draft(None, (at_least, at_least))
        expected = PIL.ImageOps.exif_transpose(saved).convert("RGB")
    np.testing.assert_array_equal(read_image(path, at_least), expected)


def test_deep_files_are_turned_upright(path):
    turned = scaled(np.rot90(RGB), 16)
    tifffile.imwrite(path, turned, extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(read_image(path), RGB)
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(turned[..., 1]).save(path, "PNG", exif=exif)
    np.testing.assert_array_equal(read_image(path)[..., 0], RGB[..., 1])


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_an_undeclared_depth_is_asked_for(path, bits):
    path.write_bytes(imagecodecs.png_encode(scaled(RGB, bits).astype(np.uint16)))
    with pytest.raises(BenchError, match=f"{bits}-bit data.*--bits {bits}"):
        read_image(path)
    np.testing.assert_array_equal(read_image(path, bits=bits), RGB)
    np.testing.assert_array_equal(read_pixels(path, bits=16), scaled(RGB, bits))


def test_a_stated_depth_leaves_true_16_bit_files_alone(path):
    for image in (RGB, RGB // 20):
        COLOUR["png 16"](path, image)
        np.testing.assert_array_equal(read_image(path, bits=12), image)


def in_adobe_rgb(image):
    """By the two standards' formulas. The spaces share their red and blue primaries."""
    level = image / 255
    red, green, blue = np.where(level > 0.04045, ((level + 0.055) / 1.055) ** 2.4, level / 12.92).T
    linear = np.array([0.71513 * red + 0.28487 * green, green, 0.04116 * green + 0.95884 * blue]).T
    return np.ascontiguousarray(255 * linear ** (256 / 563))


def jp2_with_profile(image, profile):
    content = pillow_bytes(image, "JPEG2000")
    header, colour = content.index(b"jp2h") - 4, content.index(b"colr") - 4
    box = struct.pack(">I4sBBB", 11 + len(profile), b"colr", 2, 0, 0) + profile
    inside = content[header + 4 : colour] + box
    return content[:header] + struct.pack(">I", 4 + len(inside)) + inside + content[colour + 15 :]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG", "jp2", "tiff 16", "dicom"])
def test_colour_profiles_are_honoured(path, kind):
    adobe = scaled(in_adobe_rgb(RGB), 8)
    if kind == "tiff 16":
        tifffile.imwrite(path, scaled(in_adobe_rgb(RGB), 16), iccprofile=ADOBE)
    elif kind == "dicom":
        write_dicom(path, adobe, ICCProfile=ADOBE)
    elif kind == "jp2":
        path.write_bytes(jp2_with_profile(adobe, ADOBE))
    else:
        options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}.get(kind, {})
        path.write_bytes(pillow_bytes(adobe, kind, icc_profile=ADOBE, **options))
    assert error(adobe, RGB).mean() > 6 and error(read_image(path), RGB).mean() < 0.7


@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (32, 32)}])
def test_a_deep_tiff_whose_strip_is_too_short_is_refused(path, layout):
    tifffile.imwrite(path, scaled(RGB, 16), compression="lzw", **layout)
    with tifffile.TiffFile(path, mode="r+b") as file:
        counts = file.pages[0].tags["TileByteCounts" if "tile" in layout else "StripByteCounts"]
        counts.overwrite((counts.value[0] // 2, *counts.value[1:]))
    with pytest.raises(BenchError, match="damaged"):
        read_image(path)


def test_profiles_of_grey_pictures(path):
    grey = RGB[..., 1]
    path.write_bytes(pillow_bytes(grey, "PNG", icc_profile=ADOBE))  # left over from the colour original
    np.testing.assert_array_equal(read_image(path)[..., 0], grey)
    path.write_bytes(pillow_bytes(grey, "PNG", icc_profile=imagecodecs.cms_profile("gray", gamma=1.0)))
    expected = 255 * np.where(grey, 1.055 * (grey / 255) ** (1 / 2.4) - 0.055, 0)
    assert error(read_image(path), np.dstack([expected] * 3))[grey > 15].max() < 1.5


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP", "MPO"])
def test_no_page_is_dropped(path, kind):
    path.write_bytes(pillow_bytes(RGB, kind, save_all=True, append_images=[PIL.Image.fromarray(RGB[::-1])]))
    for read in (read_image, read_mask):
        with pytest.raises(BenchError, match=r"holds 2 pages \(177×125, 177×125\)"):
            read(path)


def test_a_cameras_preview_is_no_page(path):
    preview = PIL.Image.fromarray(RGB[::2, ::2])
    path.write_bytes(pillow_bytes(RGB, "MPO", save_all=True, append_images=[preview]))
    np.testing.assert_array_equal(read_image(path), PIL.Image.open(io.BytesIO(pillow_bytes(RGB, "JPEG"))))


def unmarked_thumbnail(path):
    tifffile.imwrite(path, RGB[::2, ::2])
    tifffile.imwrite(path, RGB, append=True)


HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99)
REFUSED = {
    r"2 pages \(89×63, 177×125\)": unmarked_thumbnail,
    "3 pages": lambda path: tifffile.imwrite(path, RGB.transpose(2, 0, 1), photometric="minisblack"),
    "3 channels": lambda path: tifffile.imwrite(path, RGB, photometric="minisblack", planarconfig="contig"),
    "floating-point values run from 0 to 255": lambda path: tifffile.imwrite(
        path, np.float32(RGB), photometric="rgb"
    ),
    "HEIC files cannot be read": lambda path: path.write_bytes(HEIC),
    "profile is damaged": lambda path: path.write_bytes(pillow_bytes(RGB, "PNG", icc_profile=ADOBE[:99])),
    "2 frames": lambda path: write_dicom(path, np.stack([RGB, RGB])),
    "MPEG2.*export it uncompressed": lambda path: write_dicom(path, RGB, syntax=uid.MPEG2MPML, frame=b"00"),
    "150 megapixels": lambda path: write_dicom(path, RGB, Rows=60_000, Columns=60_000),
    "colour space HSV": lambda path: write_dicom(path, RGB, PhotometricInterpretation="HSV"),
    "RT Plan.*holds no picture": lambda path: path.write_bytes((SAMPLES / "rtplan.dcm").read_bytes()),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_file_and_the_cause(path, cause):
    REFUSED[cause](path)
    with pytest.raises(BenchError, match=f"{path.name}: .*{cause}"):
        read_image(path)


def test_a_raw_file_does_not_pass_for_its_preview(tmp_path):
    tifffile.imwrite(tmp_path / "a.NEF", RGB)
    with pytest.raises(BenchError, match="camera raw"):
        read_image(tmp_path / "a.NEF")


@pytest.mark.parametrize("form", COLOUR)
def test_any_form_that_is_cut_off_is_refused(path, form):
    COLOUR[form](path, RGB[:60, :60].copy())
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(BenchError, match=r"cut off|damaged"):
        read_image(path)


@pytest.mark.parametrize("kind", ["JPEG", "optimised JPEG", "progressive JPEG", "PNG", "dicom"])
@pytest.mark.parametrize("count", [1000, 100_000])
def test_zeros_in_the_middle_are_damage(path, kind, count):
    image = cv2.resize(RGB, (600, 600)) + noise(600, 600, 0) // 16 * (cv2.resize(RGB, (600, 600)) < 240)
    options = {"optimize": "optimised" in kind, "progressive": "progressive" in kind, "quality": 99}
    content = bytearray(pillow_bytes(image, "PNG" if kind == "PNG" else "JPEG", **options))
    start = len(content) // 4
    content[start : start + count] = bytes(count)
    if kind == "dicom":
        write_dicom(path, image, "YBR_FULL_422", 8, uid.JPEGBaseline8Bit, content)
    else:
        path.write_bytes(content)
    for at_least in (None, 100):
        with pytest.raises(BenchError, match="damaged"):
            read_image(path, at_least)


def test_a_download_that_ends_in_zeros_is_damaged(path):
    content = pillow_bytes(RGB, "JPEG")
    path.write_bytes(content[: len(content) // 2] + bytes(100_000))
    with pytest.raises(BenchError, match="damaged"):
        read_image(path)


def test_a_cameras_padding_is_no_damage(path):
    whole = pillow_bytes(RGB, "JPEG")
    for content in (
        whole + b"trailer",
        whole[:-2] + bytes(99) + whole[-2:],
        whole[:20] + bytes(3) + whole[20:],
    ):
        path.write_bytes(content)
        np.testing.assert_array_equal(read_image(path), PIL.Image.open(io.BytesIO(whole)))


def test_dicom_in_luma_and_chroma(path):
    write_dicom(path, np.asarray(PIL.Image.fromarray(RGB).convert("YCbCr")), "YBR_FULL")
    assert error(read_image(path), RGB).max() <= 3
    frame = pillow_bytes(RGB, "JPEG", subsampling=1)
    write_dicom(path, RGB, "YBR_FULL_422", 8, uid.JPEGBaseline8Bit, frame)
    np.testing.assert_array_equal(read_image(path), PIL.Image.open(io.BytesIO(frame)))


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("rgb_jpeg_gdcm", 0),
        ("rgb_rle_16bit", 0),
        ("rgb_gdcm_KY", 1),
        ("rgb_jls_lossy_line", 1),
        ("rgb_jls_lossy_sample", 1),
        ("rgb_dcmtk_+eb+cr", 1),
        ("rgb_jpeg_dcmtk", 1),
        ("ybr_full_422_uncompressed", 1),
    ],
)
def test_dicom_from_other_toolkits(name, tolerance):
    expected = pydicom.dcmread(SAMPLES / "SC_rgb_rle.dcm").pixel_array
    assert error(read_image(SAMPLES / f"SC_{name}.dcm"), expected).mean() <= tolerance


def test_dicom_is_listed_under_any_name(tmp_path):
    for name in ("1.2.3.4", "1.2.3.5", "IM0001", "a.DCM", "DICOMDIR"):
        write_dicom(tmp_path / name, RGB)
    (tmp_path / "notes").write_text("none")
    (tmp_path / "loop").symlink_to("loop")
    assert find_images(tmp_path).keys() == {"1.2.3.4", "1.2.3.5", "IM0001", "a"}


@pytest.mark.parametrize(
    "value", [np.uint16(1), np.uint16(255), np.uint16(65535), np.int32(1), np.float32(1)]
)
def test_labels_of_any_depth(path, value):
    label = (LABEL > 0) * value
    tifffile.imwrite(path, label)
    np.testing.assert_array_equal(read_mask(path), LABEL, strict=True)
    for stored in (label, np.dstack([label] * 3)) if value.dtype == np.uint16 else ():
        path.write_bytes(imagecodecs.png_encode(stored))
        np.testing.assert_array_equal(read_mask(path), LABEL, strict=True)
