"""Relight's parts, each against something independent."""

import numpy as np
import pytest
import torch
from fundusbench.methods._muon import Muon
from fundusbench.methods.relight import coverage, dilated, enlarged
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.images import shrink
from fundusbench.method import build
from fundusbench.methods import _simulation as simulation
from fundusbench.nn.tensors import to_images, to_tensor
from fundusbench.plugins import contract
from fundusbench.scoring.fidelity import psnr

CPU = torch.device("cpu")


@pytest.mark.parametrize("size", [64, 256])
def test_simulated_degradation_is_the_benchmarks_at_any_size(size):
    for patient in range(3):
        _, image, mask, _ = contract.drawn(patient)
        draws = draw(5, str(patient))
        clean, field = (to_tensor(shrink(array, size)[None], CPU) for array in (image, mask))
        (simulated,) = to_images(simulation.degrade(clean, field, simulation.faults_of(draws, size)))
        assert psnr(simulated, shrink(render(image, mask, draws), size)) > 42


def test_the_simulator_leaves_its_share_untouched_and_keeps_the_surround_black():
    torch.manual_seed(0)
    batch = contract.drawn_batch(400, 32, True, CPU)
    low, clean = simulation.Simulator(32, 8, 0.05)(batch.clean, batch.mask)
    untouched = (low - clean).abs().amax((1, 2, 3)) <= 0.501 / 255
    assert untouched.float().mean().item() == pytest.approx(simulation.UNTOUCHED, abs=0.05)
    assert low.min() >= 0 and low.max() <= 1 and (low * (batch.mask == 0)).max() == 0


@pytest.mark.parametrize("shape", [(32, 4, 3, 3), (64, 2, 2, 2)])
def test_muon_takes_pytorchs_steps_for_a_flattened_convolution_and_adams_for_a_bias(shape):
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.zeros(each)) for each in (shape, 5)]
    theirs = [torch.nn.Parameter(torch.zeros(each)) for each in ((shape[0], np.prod(shape[1:])), 5)]
    optimizers = [
        Muon(ours, 0.1),
        torch.optim.Muon(theirs[:1], 0.1, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(theirs[1:], 0.1, (0.9, 0.99)),
    ]
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            b.grad = torch.randn_like(b)
            a.grad = b.grad.clone().view_as(a)
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[0].flatten(1) - theirs[0]).norm() < 0.03 * theirs[0].norm()  # PyTorch's works in bfloat16
    torch.testing.assert_close(ours[1], theirs[1])


@given(st.integers(1, 9), st.integers(1, 40))
def test_fast_resampling_and_dilation_are_pytorchs(cells, side):
    maps = torch.rand(2, 3, cells, cells, generator=torch.Generator().manual_seed(side))
    torch.testing.assert_close(enlarged(maps, side), F.interpolate(maps, side, mode="bilinear"))
    assert dilated(maps).equal(F.max_pool2d(maps, 3, 1, 1))


def test_coverage_is_the_mask_even_where_a_shadow_is_black():
    batch = contract.drawn_batch(4, 128, True, CPU)
    batch.low[..., 50:70, 50:70] = 0
    error = (coverage(batch.low) - batch.mask).abs()
    assert error[..., 20:-20, 40:-40].max() == 0
    assert error.mean() < ((batch.mask > 0).float() - batch.mask).abs().mean() / 2  # than a hard edge's


def test_an_untrained_relight_changes_nothing():
    low = contract.drawn_batch(2, 48, True, CPU).low
    torch.testing.assert_close(build("relight", {}, 48).enhance(low), low)
