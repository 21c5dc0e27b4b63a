import math
from itertools import product

import pytest
import pytorch_msssim
import torch
from pytorch_msssim.ssim import _fspecial_gauss_1d, _ssim
from torch.nn import functional as F

from fundusbench.method import build
from fundusbench.nn.losses import ms_ssim, patch_nce, ssim


def pair(height, width):
    torch.manual_seed(0)
    a = torch.nn.functional.interpolate(torch.rand(2, 3, 20, 20), (height, width), mode="bilinear")
    return a.requires_grad_(), (0.8 * a.detach() + 0.2 * torch.rand_like(a))


@pytest.mark.parametrize("shape", [(256, 256), (161, 187)])
def test_ms_ssim_and_its_gradient_match_the_library(shape):
    a, b = pair(*shape)
    ours, theirs = ms_ssim(a, b), pytorch_msssim.ms_ssim(a, b, data_range=1)
    assert ours.item() == pytest.approx(theirs.item(), abs=1e-5)
    gradients = [torch.autograd.grad(value, a)[0] for value in (ours, theirs)]
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


def test_ssim_matches_the_library():
    a, b = pair(40, 64)
    assert ssim(a, b).item() == pytest.approx(pytorch_msssim.ssim(a, b, data_range=1).item(), abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "scales"),
    [
        ((20, 20), 1),
        ((21, 21), 2),
        ((32, 32), 2),
        ((64, 64), 3),
        ((128, 128), 4),
        ((160, 160), 4),
        ((40, 200), 2),
    ],
)
def test_small_images_use_the_scales_that_fit(shape, scales):
    def at(scale):
        """The library's SSIM and contrast-structure factor, which its MS-SSIM gives only above 160 px."""
        x, y = a, b
        for _ in range(scale):
            x, y = (
                torch.nn.functional.avg_pool2d(each, 2, padding=[n % 2 for n in x.shape[2:]])
                for each in (x, y)
            )
        return _ssim(x, y, data_range=1, win=_fspecial_gauss_1d(11, 1.5).repeat(3, 1, 1, 1))

    a, b = pair(*shape)
    published = torch.tensor([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])
    exponents = published[:scales] * published.sum() / published[:scales].sum()
    factors = torch.stack([*(at(scale)[1] for scale in range(scales - 1)), at(scales - 1)[0]], -1)
    assert ms_ssim(a, b).item() == pytest.approx((factors**exponents).prod(-1).mean().item(), abs=1e-5)


def test_opposite_images_have_a_finite_gradient():
    a, _ = pair(64, 64)
    assert torch.autograd.grad(ms_ssim(a, 1 - a.detach()), a)[0].isfinite().all()


def test_patch_nce_matches_a_literal_cross_entropy():
    torch.manual_seed(0)
    head = torch.nn.Linear(5, 7)
    source, output = (torch.randn(2, 5, 2, 3, requires_grad=True) for _ in range(2))
    places, expected = list(product(range(2), range(3))), []
    for image, (i, j) in product(range(2), places):
        query = head(output[image, :, i, j])
        scores = {p: (F.cosine_similarity(query, head(source[image, :, *p]), 0) / 0.07).exp() for p in places}
        expected.append(-(scores[i, j] / sum(scores.values())).log())
    loss = patch_nce(head, source, output, patches=256)
    torch.testing.assert_close(loss, torch.stack(expected).mean())
    loss.backward()
    assert source.grad is None


def test_patch_nce_of_featureless_maps_is_chance():
    flat = torch.ones(1, 4, 8, 8)
    assert patch_nce(torch.nn.Identity(), flat, flat, patches=10).item() == pytest.approx(math.log(10))


@pytest.mark.parametrize(("name", "late"), [("context_ot", 1), ("ott", 0.1)])
def test_only_context_aware_ots_rate_never_drops(name, late):
    method = build(name, {"widths": [4, 6, 8], "critic_width": 4}, 32)
    assert [method.schedule(fraction) for fraction in (0, 0.49, 0.5, 0.99)] == [1, 1, late, late]
