"""What the shipped weights add to Relight: they reveal vessels, invent none, and keep large lesions."""

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from fundusbench.methods._reveal import keeping_patches
from hypothesis import given
from hypothesis import strategies as st

from fundusbench.data.degradation import faults
from fundusbench.data.field import crop, find_field
from fundusbench.data.filters import blurred, local_mean
from fundusbench.data.images import shrink
from fundusbench.methods import _second_view
from fundusbench.nn.tensors import to_images, to_tensor
from fundusbench.restore import Restorer
from fundusbench.scoring.fidelity import psnr
from fundusbench.scoring.lesions import contrast_kept
from fundusbench.scoring.witness import Witness

CPU = torch.device("cpu")
FIELD = find_field(skimage.data.retina())
MASK = FIELD.mask()
CLEAN = crop(skimage.data.retina(), FIELD) & MASK[..., None]
SMALL, INSIDE = shrink(CLEAN, 256), shrink(MASK, 256) == 255
Y, X = np.ogrid[:256, :256]


@pytest.fixture(scope="module")
def restore():
    return Restorer()


def revealed(restore, image):
    """At full strength, whatever the photograph's quality."""
    reveal = restore.method.reveal
    with torch.no_grad(), reveal.poorness.register_forward_hook(lambda *each: each[2] * 0 + 20):
        return to_images(reveal(*(to_tensor(each[None], CPU) for each in (image, shrink(MASK, 256)))))[0]


@given(st.integers(8, 40), st.floats(0.7, 6))
def test_the_local_mean_is_opencvs(side, sigma):
    random = np.random.default_rng(side)
    values, within = random.random((side, side), np.float32), random.random((side, side)) < 0.7
    expected = local_mean(np.pad(values, 30), np.pad(within, 30), sigma)[30:-30, 30:-30]
    ours = _second_view.local_mean(
        *(torch.tensor(each)[None, None].float() for each in (values, within)), sigma
    )
    np.testing.assert_allclose(ours[0, 0][within], expected[within], atol=2e-3)


@given(st.floats(0.08, 0.6), st.sampled_from([-1, 1]), st.floats(-1, 2))
def test_a_plain_patch_is_put_back_and_no_more(contrast, sign, share):
    before = torch.zeros(1, 1, 32, 32)
    before[..., 8:24, 8:24] = sign * contrast
    after = keeping_patches(before, share * before)
    assert after[0, 0, 16, 16] / (sign * contrast) == pytest.approx(max(share, 1), abs=1e-4)


def test_haze_is_lifted(restore):
    lows = [shrink(faults.second_family(CLEAN, MASK, np.random.default_rng(seed)), 256) for seed in range(8)]
    gains = [psnr(restore(low), SMALL) - psnr(low, SMALL) for low in lows]
    assert np.mean(gains) > 1 and min(gains) > -0.1


def test_what_is_revealed_in_noise_is_in_the_original(restore):
    witness = Witness(SMALL, INSIDE, INSIDE)
    low = shrink(faults.second_family(CLEAN, MASK, np.random.default_rng(0)), 256)
    assert witness.detail_agreement(revealed(restore, low)) > witness.detail_agreement(low) + 0.03


def test_noise_alone_is_not_made_into_vessels(restore):
    noise = np.random.default_rng(0).normal(0, 2, (256, 256, 1))
    blank = faults.rounded(np.array([150, 80, 40]) + noise) * INSIDE[..., None]
    before, after = (
        (blurred(each[..., 1], 0.7) - blurred(each[..., 1], 3))[64:-64, 64:-64]
        for each in (blank, revealed(restore, blank))
    )
    assert after.std() < before.std() and after.min() > before.min()


@pytest.mark.parametrize("radius", [3, 6, 12, 20])
@pytest.mark.parametrize(
    "gains", [(0.75, 0.55, 0.7), (0.92, 0.85, 0.9), (1.1, 1.25, 1.25)], ids=["dark", "faint", "pale"]
)
def test_a_large_lesion_keeps_its_contrast(restore, radius, gains):
    labels = np.zeros((256, 256, 4), bool)
    labels[..., 1] = np.hypot(Y - 170, X - 165) < radius
    cover = cv2.GaussianBlur(np.float32(labels[..., 1]), (0, 0), 1.5)[..., None]
    image = faults.rounded(SMALL * np.array(gains) ** cover)
    for output in (restore(image), revealed(restore, image)):
        (kept,) = contrast_kept(image, output, labels, INSIDE)
        assert kept.share > 0.85


def test_the_lighting_of_a_mirror_image_is_the_mirror_image(restore):
    low = to_tensor((SMALL * np.linspace(0.3, 1, 256)[:, None]).astype(np.uint8)[None], CPU)
    with torch.no_grad():
        gains, mirrored = restore.method.gains(low), restore.method.gains(low.flip(3))
    torch.testing.assert_close(mirrored.flip(3), gains, atol=1e-3, rtol=0)


def test_gains_are_those_of_their_own_image_whatever_was_enhanced_before(restore):
    method, mask = restore.method, torch.ones(1, 1, 256, 256)
    first, second = torch.rand(2, 1, 3, 256, 256, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        method.enhance(first, mask)
        for low in (first, second / 2):
            torch.testing.assert_close(method.gains(low), method.mend.gains(low))
