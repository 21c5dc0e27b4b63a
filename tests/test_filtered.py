"""SCR-Net, GFE-Net, PCE-Net and the local mean: figures from the authors' modules, and plain references."""

import cv2
import numpy as np
import pytest
import torch
from fundusbench.methods._filtered import late_decay, norm
from fundusbench.methods._filters import Gaussian, blurred, filled, high_pass
from fundusbench.methods.pcenet import disagreement, pooled, pyramid
from scipy import ndimage
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.drawn import NARROW
from fundusbench.method import Progress, build
from fundusbench.methods import gfenet, scrnet
from fundusbench.plugins.contract import drawn_batch

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def published(name, size=256):
    with torch.device("meta"):
        return build(name, {}, size).network


def empty(channels, side):
    return torch.empty(1, channels, side, side, device="meta")


@pytest.mark.parametrize(
    ("name", "inputs", "parameters", "gigaflops"),
    [
        ("scrnet", empty(3, 256), 89_283_398, 20.2),
        ("gfenet", empty(9, 256), 89_301_836, 20.8),
        ("pcenet", [empty(3, 256 >> level) for level in range(5)], 26_645_891, 87.8),
    ],
)
def test_published_networks_have_the_authors_size(name, inputs, parameters, gigaflops):
    network = published(name)
    with FlopCounterMode(display=False) as counter:
        network(inputs)
    assert (count(network), round(counter.get_total_flops() / 1e9, 1)) == (parameters, gigaflops)


def test_scrnets_parts_and_one_level_fewer_for_each_halving_below_256_px():
    assert [count(part) for part in published("scrnet").children()] == [19_535_808, 34_873_795, 34_873_795]
    missing = {size: 89_283_398 - count(published("scrnet", size)) for size in (512, 128, 96, 32)}
    assert missing == {512: 0, 128: 20_973_056, 96: 3 * 20_973_056, 32: 3 * 20_973_056}


def probe():
    i, j, c = torch.arange(256.0)[:, None], torch.arange(256.0), torch.arange(3.0)[:, None, None]
    inside = (i - 127.5) ** 2 + (j - 127.5) ** 2 <= 120**2
    return (0.5 * (i / 3 + c).sin() * (j / 7).cos()).where(inside, -1)[None], inside.float()[None, None]


def summary(image):
    centre = image.shape[-1] // 2
    return tuple(
        round(each.item(), 4) for each in (image.mean(), image.abs().mean(), image[0, 0, centre, centre])
    )


def test_the_high_pass_filters_give_the_authors_figures():
    blurs = tuple(blur.at(256) for each in (scrnet, gfenet) for blur in each.Method.published_blurs)
    assert [summary(each) for each in high_pass(*probe(), blurs).split(3, 1)] == [
        (-0.3128, 0.7529, -1.0),
        (-0.3116, 0.5073, -0.5601),
        (-0.3122, 0.7329, -1.0),
        (-0.3133, 0.7588, -1.0),
    ]


def test_the_pyramid_gives_the_authors_figures():
    assert [summary(level) for level in pyramid(*probe())] == [
        (-0.3113, 0.4455, -0.2848),
        (-0.3116, 0.6041, -0.8250),
        (-0.3125, 0.6668, -1.0),
        (-0.3177, 0.4512, -0.4336),
        (-0.3065, 0.3088, -0.0018),
    ]


@pytest.mark.parametrize(("side", "taps", "sigma"), [(40, 27, 9), (9, 29, 13), (2, 5, 1), (16, 3, 0.6)])
def test_the_blur_is_scipys(side, taps, sigma):
    images = torch.rand(2, 3, side, side)
    expected = ndimage.gaussian_filter(images.numpy(), sigma, mode="nearest", radius=taps // 2, axes=(2, 3))
    np.testing.assert_allclose(blurred(images, Gaussian(taps, sigma)), expected, atol=1e-6)


def test_filters_shrink_with_a_small_image_and_do_not_grow():
    found = [Gaussian(27, 9).at(side) for side in (512, 128, 64, 16)]
    assert found == [(27, 9), (13, 4.5), (7, 2.25), (3, 0.5625)]


def test_the_fill_is_the_lower_median_of_the_whole_frame():
    image, mask = torch.tensor([[-1.0, 0.1], [0.5, 0.9]]), torch.tensor([[0.0, 1], [1, 1]])
    assert filled(image[None, None], mask).flatten().tolist() == pytest.approx([0.3, 0.1, 0.5, 0.9])


def test_filters_keep_full_precision_within_a_bfloat16_step():
    def filtered():
        return high_pass(*probe(), (Gaussian(9, 5),)), pyramid(*probe())

    with torch.autocast("cpu", torch.bfloat16):
        inside = filtered()
    torch.testing.assert_close(inside, filtered(), rtol=0, atol=0)


@pytest.mark.parametrize("side", [2, 32])
def test_the_norm_is_instance_norm_in_value_and_gradient(side):
    x = (torch.randn(2, 5, side, side) + 1).contiguous(memory_format=torch.channels_last).requires_grad_()
    weights = torch.randn(x.shape)
    ours, theirs = ((y, *torch.autograd.grad(y, x, weights)) for y in (norm(5)(x), F.instance_norm(x)))
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)


def test_the_rate_falls_from_epoch_151_and_the_last_epoch_still_learns():
    rates = [late_decay((epoch - 0.5) / 200) for epoch in (1, 150, 151, 200)]
    assert rates == pytest.approx([1, 1, 50 / 51, 1 / 51])


def terms_of(method, batch):
    ((_, terms),) = method.updates(batch, Progress(0, 0))
    return terms


@pytest.mark.parametrize("name", ["scrnet", "gfenet"])
def test_the_twin_losses_against_their_formulas(name):
    method, batch = build(name, NARROW[name], 32), drawn_batch(2, 32, True, CPU)
    structure, photograph = method.restore(batch.low, batch.mask)
    clean = 2 * batch.clean - 1
    wanted, drawn = (high_pass(each, batch.mask, method.blurs) for each in (clean, photograph))
    errors = photograph - clean, structure - wanted, drawn - (structure if name == "scrnet" else wanted)
    terms = terms_of(method, batch)
    torch.testing.assert_close(list(terms.values()), [error.abs().mean() for error in errors])

    # The photograph does not read the structure's last layer, so only an undetached target would reach it.
    lasts = [decoder[-1][1].weight for decoder in (method.network.structure, method.network.photograph)]
    to_structure, to_photograph = torch.autograd.grad(terms["consistency"], lasts, allow_unused=True)
    assert to_structure is None and to_photograph.any()


def test_the_photographs_decoder_sees_the_encoder_only_through_the_other_decoder():
    network = build("scrnet", NARROW["scrnet"], 32).network
    for level in network.structure:
        level.register_forward_hook(lambda _, __, output: output.detach())
    network.encoder[-1].register_forward_hook(lambda _, __, output: output.detach())
    network(torch.randn(1, 3, 32, 32))[1].sum().backward()
    assert all(weight.grad is None for weight in network.encoder.parameters())


@pytest.mark.parametrize(("name", "sees_colour"), [("scrnet", False), ("gfenet", False), ("pcenet", True)])
def test_only_pcenet_sees_an_even_change_of_colour(name, sees_colour):
    method, low = build(name, NARROW[name], 32), 0.2 + 0.2 * torch.rand(1, 3, 32, 32)
    plain, lifted = (method.enhance(each, torch.ones(1, 1, 32, 32)) for each in (low, low + 0.3))
    assert ((plain - lifted).abs().max() > 1e-4) == sees_colour


@pytest.mark.parametrize("side", [32, 8, 6, 2])
def test_pooling_against_windows_cut_by_hand(side):
    features, expected = torch.randn(1, 2, side, side), []
    for cells in (2, 4, 8):
        window = -(-side // cells)
        margin = (window * cells - side) // 2
        padded = np.pad(features[0].relu(), [(0, 0), (margin, margin), (margin, margin)])
        expected += padded.reshape(2, cells, window, cells, window).max((2, 4)).flatten().tolist()
    assert pooled(features)[0].tolist() == expected and len(expected) == 2 * 84


def test_disagreement_is_within_each_group():
    vectors = torch.tensor([[1.0, 0], [0, 1], [3, 4], [6, 8]])  # 45° from their mean, and then parallel
    assert disagreement(vectors, 2).item() == pytest.approx((1 - 0.5**0.5) / 2)


def test_pcenets_loss_against_its_formula():
    method = build("pcenet", NARROW["pcenet"] | {"group_size": 2}, 32)
    batch = drawn_batch(4, 32, True, CPU)
    photograph, features = method.restore(batch.low, batch.mask)
    assert [each.shape[-1] for each in features] == [32, 16, 8, 4, 2]
    groups = [group for each in features for group in pooled(each).split(2)]
    cosines = [row @ group.mean(0) / row.norm() / group.mean(0).norm() for group in groups for row in group]
    expected = 100 * (photograph - (2 * batch.clean - 1)).abs().mean(), 10 * sum(1 - c for c in cosines) / 4
    torch.testing.assert_close(tuple(terms_of(method, batch).values()), expected)


def test_the_local_mean_is_the_kaggle_recipe_away_from_the_rim():
    batch = drawn_batch(1, 120, True, CPU)
    image = batch.low[0].permute(1, 2, 0).numpy()
    expected = cv2.addWeighted(image, 4, cv2.GaussianBlur(image, (0, 0), 60 / 30), -4, 0.5).clip(0, 1)
    found = build("local_mean", {}, 120).enhance(batch.low, batch.mask)[0].permute(1, 2, 0)
    np.testing.assert_allclose(found[35:85, 35:85], expected[35:85, 35:85], atol=1e-5)


def test_the_local_mean_takes_an_even_field_to_grey_with_no_ring():
    mask = drawn_batch(1, 64, True, CPU).mask
    found = build("local_mean", {}, 64).enhance(torch.rand(1, 3, 1, 1) * mask, mask)
    torch.testing.assert_close(found, 0.5 * mask.expand_as(found))
    assert not build("local_mean", {}, 64).enhance(0 * found, 0 * mask).any()
