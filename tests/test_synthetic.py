import itertools

import cv2
import numpy as np
import pytest
from scipy import ndimage

from fundusbench.data.synthetic import draw_retina

EYES = list(itertools.product(range(6), ("left", "right")))


@pytest.fixture(scope="module")
def retinas():
    return {(patient, eye): draw_retina(0, patient, eye) for patient, eye in EYES}


def find_disc(retina):
    """The row and column of the brightest patch."""
    green = cv2.GaussianBlur(retina.image[..., 1].astype(np.float32), (0, 0), 8)
    return np.unravel_index(green.argmax(), green.shape)


def colour(retina):
    return np.median(retina.image[retina.mask > 0][::16], axis=0)


def test_format(retinas):
    for image, vessels, mask in retinas.values():
        assert image.shape == (512, 512, 3)
        assert vessels.shape == mask.shape == (512, 512)
        assert image.dtype == vessels.dtype == mask.dtype == np.uint8
        assert np.isin(vessels, (0, 255)).all() and np.isin(mask, (0, 255)).all()


def test_the_mask_is_the_lit_field_and_has_a_margin(retinas):
    for image, vessels, mask in retinas.values():
        assert np.array_equal(image.any(axis=2), mask > 0)
        assert not vessels[mask == 0].any()
        assert mask[4:-4, 4:-4].sum() == mask.sum()


def test_the_arguments_decide_the_retina(retinas):
    for again, first in zip(draw_retina(0, 0, "left"), retinas[0, "left"], strict=True):
        assert np.array_equal(again, first)
    assert not np.array_equal(draw_retina(1, 0, "left").image, retinas[0, "left"].image)


def test_vessels_cover_about_as_much_as_in_drive(retinas):
    shares = [retina.vessels.sum() / retina.mask.sum() for retina in retinas.values()]
    assert 0.09 < min(shares) <= max(shares) < 0.135


def test_labels_are_darker_than_their_surroundings_and_thin_ones_less_so(retinas):
    for image, vessels, mask in retinas.values():
        green = image[..., 1].astype(np.float32)
        tissue = (mask > vessels).astype(np.float32)
        around = cv2.blur(green * tissue, (21, 21)) / (cv2.blur(tissue, (21, 21)) + 1e-6)
        contrast = 1 - green / (around + 1e-6)
        wide = cv2.morphologyEx(vessels, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        assert (contrast[vessels > 0] > 0).mean() > 0.95
        assert contrast[wide > 0].mean() > 1.3 * contrast[vessels > wide].mean() > 0.05


def test_vessels_are_connected_to_the_disc(retinas):
    for retina in retinas.values():
        components, _ = ndimage.label(retina.vessels, np.ones((3, 3)))
        row, column = find_disc(retina)
        on_disc = components[row - 25 : row + 25, column - 25 : column + 25]
        # The rest are tips that leave the field and come back.
        assert np.isin(components[components > 0], on_disc).mean() > 0.97


def test_the_fovea_is_dark_and_free_of_vessels(retinas):
    for image, vessels, _ in retinas.values():
        green = cv2.GaussianBlur(image[..., 1].astype(np.float32), (0, 0), 6)[216:306, 180:332]
        row, column = np.add(np.unravel_index(green.argmin(), green.shape), (216, 180))
        assert green.min() < 0.85 * np.median(green)
        assert not vessels[row - 8 : row + 9, column - 8 : column + 9].any()


def test_the_disc_is_on_the_side_of_the_eye(retinas):
    for (_, eye), retina in retinas.items():
        assert (find_disc(retina)[1] < 256) == (eye == "left")


def test_colour_varies_between_patients_and_hardly_between_their_eyes(retinas):
    left, right = (np.array([colour(retinas[p, eye]) for p in range(6)]) for eye in ("left", "right"))
    assert abs(left - right).max() < 12
    assert np.ptp(left[:, 0]) > 40
    assert (np.diff(left) < 0).all(), "red should exceed green, and green blue"


def test_no_two_eyes_have_the_same_vessels(retinas):
    trees = [r.vessels if eye == "left" else r.vessels[:, ::-1] for (_, eye), r in retinas.items()]
    for a, b in itertools.combinations(trees, 2):
        assert np.count_nonzero(a & b) < 0.25 * np.count_nonzero(a | b)


def test_some_fields_are_cut_off_at_top_and_bottom(retinas):
    cut = {r.mask.any(axis=1).sum() < 0.95 * r.mask.any(axis=0).sum() for r in retinas.values()}
    assert cut == {True, False}


def test_an_unknown_eye_is_refused():
    with pytest.raises(ValueError, match="'both'"):
        draw_retina(0, 0, "both")
