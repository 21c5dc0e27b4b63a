import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fundusbench.data.field import SIDE, crop, crop_photograph, field_of_mask, find_field, read_cropped
from fundusbench.data.images import read_image, read_mask, write_png
from fundusbench.errors import BenchError

Y, X = np.mgrid[:600, :800] + 0.5


def disc(x=400, y=300, radius=250):
    return np.hypot(X - x, Y - y) <= radius


def photograph(lit, colour=(160, 80, 40), surround=0):
    shading = 0.6 + X[..., None] / 2000
    return np.where(lit[..., None], shading * colour, surround).astype(np.uint8)


def assert_finds(image, truth):
    """The crop is the true field's bounding square, and the mask is the true field."""
    field = find_field(image)
    rows, columns = np.nonzero(truth)
    box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert field.box == pytest.approx(box, abs=3)
    assert np.mean((crop(truth.astype(np.uint8) * 255, field) > 127) != (field.mask() > 0)) < 0.015


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


@given(st.integers(250, 550), st.integers(200, 400), st.integers(120, 450))
def test_circles_anywhere_in_the_frame(x, y, radius):
    truth = disc(x, y, radius)
    assert_finds(photograph(truth), truth)


@pytest.mark.parametrize(
    "truth",
    [
        pytest.param(disc() & (abs(Y - 300) < 190), id="cut-by-black-bars"),
        pytest.param(disc(radius=470), id="cut-on-all-sides"),
        pytest.param((abs(X - 350) < 250) & (abs(Y - 300) < 180), id="rectangle"),
        pytest.param(np.hypot((X - 400) / 180, (Y - 300) / 280) < 1, id="ellipse"),
        pytest.param(X > 0, id="no-surround"),
    ],
)
def test_shapes(truth):
    assert_finds(photograph(truth), truth)


@pytest.mark.parametrize(("colour", "surround"), [((10, 5, 2), 0), ((160, 80, 40), 25), ((255, 255, 255), 0)])
def test_exposures(colour, surround):
    assert_finds(photograph(disc(), colour, surround), disc())


def test_bar_notch_and_lettering_are_left_out():
    image = photograph(disc() | disc(580, 120, 18))
    image[50:550, 700:730] = 255
    cv2.putText(image, "OD 2019-04-01", (10, 120), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    assert_finds(image, disc())


@given(st.integers(250, 550), st.integers(200, 400), st.integers(120, 350), st.integers(225, 255))
def test_circles_on_a_white_surround(x, y, radius, white):
    truth = disc(x, y, radius)
    field = find_field(photograph(truth, surround=white))
    assert not field.frame_mask()[~truth].any() and np.mean(field.frame_mask()[truth] > 0) > 0.95


def test_a_white_margin_around_a_dark_surround():
    image = photograph(disc(), surround=25)
    image[(abs(X - 400) > 330) | (abs(Y - 300) > 280)] = 255
    assert_finds(image, disc())


@given(st.integers(100, 190), st.integers(-20, 30), st.sampled_from([0, 255]), st.sampled_from([1, 0.1]))
def test_a_second_eye_is_never_dropped(radius, gap, surround, exposure):
    second = disc(380 + gap + radius, 300, radius)
    image = photograph(disc(195, 300, 185) | second, surround=surround)
    image[second] = exposure * image[second]
    with pytest.raises(BenchError, match="two or more eyes"):
        find_field(image)


@pytest.mark.parametrize("width", [20, 60, 100])
def test_a_shadow_across_one_eye_does_not_make_two(width):
    assert find_field(photograph(disc() & (abs(X - 400) > width))).frame == (800, 600)


def test_a_shadow_stays_inside_the_field():
    assert_finds(photograph(disc() & ~disc(150, 300, 200)), disc())


@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_frames_are_refused_by_name(tmp_path, level):
    write_png(tmp_path / "blank.png", np.full((300, 400, 3), level, np.uint8))
    with pytest.raises(BenchError, match=r"blank\.png: no retina found"):
        read_cropped(tmp_path / "blank.png")


def test_a_speck_is_no_retina():
    with pytest.raises(BenchError, match="no retina found"):
        find_field(photograph(disc(radius=20)))


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 1000))
def test_any_picture_is_cropped_or_refused(height, width, share, seed):
    lit = np.random.default_rng(seed).random((height, width, 1)) < share
    try:
        image, mask = crop_photograph(lit * np.full(3, 200, np.uint8), 64)
    except BenchError:
        return
    assert image.shape == (64, 64, 3) and mask.any() and not image[mask == 0].any()


def test_crop_pads_like_pillow():
    image = photograph(disc(radius=380))
    field = field_of_mask(disc(radius=380).astype(np.uint8) * 255)
    expected = Image.fromarray(image).crop((20, -80, 780, 680)).resize((256, 256), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(crop(image, field, 256), expected)
    np.testing.assert_array_equal(crop(image[..., 0], field, 256), np.asarray(expected)[..., 0])


@pytest.mark.parametrize("rows", [slice(None), slice(150, -201)], ids=["whole", "cut"])
def test_cropping_twice_changes_next_to_nothing(rows):
    once, mask = crop_photograph(skimage.data.retina()[rows])
    twice, second_mask = crop_photograph(once)
    assert mask.shape == (SIDE, SIDE) and set(np.unique(mask)) == {0, 255}
    assert not once[mask == 0].any()
    assert difference(once, twice) < 0.1 and np.mean(mask != second_mask) < 0.003


@pytest.mark.parametrize(("shrunk", "border", "tolerance"), [(1, 50, 1), (2, 400, 0)], ids=["large", "small"])
def test_reduced_decoding_gives_the_same_crop(tmp_path, shrunk, border, tolerance):
    image = np.pad(skimage.data.retina()[::shrunk, ::shrunk], [(border, border), (border, border), (0, 0)])
    Image.fromarray(image).save(tmp_path / "a.jpg", quality=95)
    whole, _ = crop_photograph(read_image(tmp_path / "a.jpg"))
    assert difference(read_cropped(tmp_path / "a.jpg")[0], whole) <= tolerance


def test_awkward_photographs(real_data):
    for path in [*(real_data / "odd").iterdir(), *sorted((real_data / "camera").iterdir())[:4]]:
        image, mask = read_cropped(path)
        assert 0.45 < np.mean(mask > 0) < 0.9, path.name
        assert np.mean(image.max(axis=2)[mask > 0] < 3) < 0.02, path.name
        assert difference(crop_photograph(image)[0], image) < 0.2, path.name


def test_fields_agree_with_the_masks_of_drive(real_data):
    for number in range(1, 21, 3):
        given_mask = read_mask(real_data / f"DRIVE/test/mask/{number:02}_test_mask.gif")
        image = read_image(real_data / f"DRIVE/test/images/{number:02}_test.tif")
        for field in find_field(image), field_of_mask(given_mask):
            assert np.mean((crop(given_mask, field) > 127) != (field.mask() > 0)) < 0.02
