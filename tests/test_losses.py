import pytest
import pytorch_msssim
import torch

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


@pytest.mark.parametrize("side", [32, 64, 128])
def test_small_images_use_fewer_scales(side):
    a, b = pair(side, side)
    assert ms_ssim(a, a).item() == pytest.approx(1, abs=1e-5)
    assert 0 < ms_ssim(a, b) < 1


def test_opposite_images_have_a_finite_gradient():
    a, _ = pair(64, 64)
    assert torch.autograd.grad(ms_ssim(a, 1 - a.detach()), a)[0].isfinite().all()
