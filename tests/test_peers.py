"""Each fast path computes what its plain form does, so the benchmarks compare like with like."""

import copy

import numpy as np
import pytest
import pytorch_msssim
import torch
from helpers import TRAINED, narrow
from test_losses import pair
from test_topology import blobs

from benchmarks.drawn import wake
from benchmarks.peers.steps import ms_ssim as released_ms_ssim
from benchmarks.peers.steps import released_updates
from benchmarks.peers.topology import CofaceLoss, by_cofaces, by_cripser
from fundusbench.method import Progress, frozen
from fundusbench.nn.losses import ms_ssim
from fundusbench.nn.segmenters import Cascade, PReLU
from fundusbench.plugins import contract
from fundusbench.plugins.discovery import read_method
from fundusbench.settings import SegmenterSettings
from fundusbench.topology import TopologyLoss

CPU = torch.device("cpu")


def practice_run(name, size=32, **changes):
    torch.manual_seed(0)
    return contract.practice_run(
        read_method(name), narrow(name) | changes, size, SegmenterSettings(width=4, depth=2), CPU
    )


def gradient(terms, network):
    parts = torch.autograd.grad(sum(terms.values()), list(network.parameters()))
    return torch.cat([each.flatten() for each in parts])


def test_the_released_route_gives_our_topology_loss_and_gradient():
    p, q = torch.cat([blobs(0, 70, 67), blobs(1, 70, 67)]).requires_grad_(), torch.cat([blobs(2, 70, 67)] * 2)
    ours, theirs = TopologyLoss(33)(p, q), CofaceLoss(33)(p, q)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, p) for loss in (ours, theirs)))


def test_the_released_ms_ssim_is_the_librarys():
    a, b = pair(176, 176)
    torch.testing.assert_close(released_ms_ssim(a, b), pytorch_msssim.ms_ssim(a, b, data_range=1))


def test_cripser_finds_the_same_diagrams():
    tile = blobs(0, 65, 61)[0, 0].double().numpy()
    found = by_cripser(tile)
    for dimension, pairs in enumerate(by_cofaces(tile)):
        theirs = found[(found[:, 0] == dimension) & (found[:, 2] <= 1), 1:3]
        assert len(pairs) > 10
        np.testing.assert_array_equal(np.sort(tile.take(pairs), 0), np.sort(theirs, 0))


@pytest.mark.parametrize("name", ["otre", "tpot"])
def test_a_step_as_released_has_our_losses_and_gradients(name):
    training = practice_run(name, size=176)  # the least that the library's MS-SSIM takes
    ours, batch = training.learner.eval(), training.batches(0)  # eval holds spectral norm's iteration still
    plain, progress, steps = (
        copy.deepcopy(ours).to(memory_format=torch.contiguous_format),
        Progress(0, 0.9),
        [],
    )
    for updates in (ours.updates(batch, progress), released_updates(plain, batch, progress)):
        torch.manual_seed(1)
        steps.append(list(updates))
    for (network, a), (_, b) in zip(*steps, strict=True):
        torch.testing.assert_close(a, b, rtol=1e-3, atol=1e-3)
        if network == "generator":
            fast, slow = gradient(a, ours.generator), gradient(b, plain.generator)
            assert (fast - slow).norm() < 0.01 * slow.norm()


@pytest.mark.parametrize("name", TRAINED)
def test_bfloat16_gives_nearly_the_losses_of_float32_and_keeps_float32_weights(name, random_trunks):
    losses = []
    for precision in ("float32", "bfloat16"):
        training = practice_run(name, precision=precision, learning_rate=1e-12)
        wake(training.learner)
        training.steps, training.record.step = 100, 70
        for _ in range(5):
            training.advance()
        training.read_losses()
        losses.append({term: np.mean(values) for term, values in training.record.pending.items()})
        assert {each.dtype for each in training.learner.parameters()} == {torch.float32}
    assert losses[1] != losses[0] == pytest.approx(losses[1], rel=0.05, abs=0.02)


def test_ssim_keeps_full_precision_within_a_bfloat16_step():
    batch = contract.drawn_batch(2, 64, True, CPU)
    with torch.autocast("cpu", torch.bfloat16):
        inside = ms_ssim(batch.low, batch.clean)
    assert inside == ms_ssim(batch.low, batch.clean)


def test_a_frozen_segmenter_gives_the_bits_of_pytorchs_prelu(monkeypatch):
    torch.manual_seed(0)
    network, images = Cascade(4, 2), torch.rand(2, 32, 32, 3).permute(0, 3, 1, 2).requires_grad_()
    for layer in network.modules():
        if isinstance(layer, PReLU):
            layer.weight.detach().uniform_(-0.5, 1.5)
    segment = frozen(network, torch.device("cpu"))
    ours = segment(images)
    monkeypatch.delattr(PReLU, "forward")
    theirs = segment(images)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(each.square().sum(), images)[0] for each in (ours, theirs)))
