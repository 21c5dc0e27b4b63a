import pytest
import pytorch_msssim
import torch
from pytorch_msssim.ssim import _fspecial_gauss_1d, _ssim

from fundusbench.nn.losses import ms_ssim, ssim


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
