import math

import pytest
import torch
from fundusbench.methods._adabelief import AdaBelief
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from fundusbench.method import Batch, Progress, build
from fundusbench.methods import isecret

NARROW = {"width": 4, "blocks": 2, "critic_width": 4}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def paper():
    with torch.device("meta"):
        return build("isecret", {}, 256)


def frame():
    return torch.empty(1, 3, 256, 256, device="meta")


def count(*networks):
    return sum(parameter.numel() for network in networks for parameter in network.parameters())


def gigaflops(run):
    with FlopCounterMode(display=False) as counter:
        run(frame())
    return round(counter.get_total_flops() / 1e9, 1)


def batch(n=2):
    low, clean, real = torch.rand(3, n, 3, 32, 32)
    return Batch(low, clean, torch.ones(n, 1, 32, 32), real=real)


def test_parameter_counts_at_paper_width(paper):
    assert count(paper.generator, paper.uncertainty) == 11_756_422
    assert [count(part) for part in (paper.uncertainty, paper.discriminator, paper.heads)] == [
        378_243,
        2_764_737,
        839_168,
    ]


def test_operations_at_paper_width(paper):
    assert gigaflops(lambda x: paper.uncertainty(paper.generator(x)[1][-1])) == 105.2
    assert gigaflops(paper.enhance) == 99.1
    assert gigaflops(paper.discriminator) == 3.3


def test_discriminator_gives_8_by_8_scores_at_256_px(paper):
    assert paper.discriminator(frame()).shape == (1, 1, 8, 8)


def test_the_seven_taps():
    encoder, x = isecret.Encoder(2, 9), torch.randn(1, 3, 32, 32)
    expected, y = [], x
    for conv in encoder.convs:
        expected.append(conv(y))
        y = F.instance_norm(expected[-1]).relu()
    expected += [torch.nn.Sequential(*encoder.blocks[:depth])(y) for depth in (0, 4, 7, 9)]
    torch.testing.assert_close(encoder(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("per_pixel", [True, False])
def test_the_best_log_variance_is_the_log_of_the_squared_error(per_pixel):
    error = torch.rand(2, 3, 4, 4).double() + 0.1
    best = (error.square() if per_pixel else error.square().mean().expand_as(error)).log().requires_grad_()
    loss = isecret.supervised_loss(error, torch.zeros_like(error), best, per_pixel)
    assert loss.item() == pytest.approx(1 + best.mean().item())
    assert torch.autograd.grad(loss, best)[0].abs().max() < 1e-12


def test_an_exact_background_does_not_lower_the_log_variance_for_ever():
    black, log_variance = -torch.ones(1), torch.tensor([-13.0], requires_grad=True)
    isecret.supervised_loss(black, black, log_variance, per_pixel=True).backward()
    assert log_variance.grad < 0


@pytest.mark.parametrize("weighting", ["pixel", "released"])
def test_every_term_against_its_formula(weighting):
    method = build("isecret", NARROW | {"weighting": weighting, "patches": 32 * 32}, 32)
    for head in method.heads:
        head[0].reset_parameters(), head[2].reset_parameters()
    given = batch()
    x, y, r = (2 * images - 1 for images in (given.low, given.clean, given.real))
    (output, taps), (fake, sources) = method.generator(x), method.generator(r)
    u, errors = method.uncertainty(taps[-1]), (output - y) ** 2
    w = (-method.uncertainty(sources[-1]).mean(1, keepdim=True)).exp()

    layers = []
    for head, source, result in zip(method.heads, sources, method.generator.encoder(fake), strict=True):
        keys, queries = (F.normalize(head(each.flatten(2).mT), dim=2) for each in (source, result))
        own = torch.arange(keys.shape[1]).expand(2, -1)
        entropies = F.cross_entropy(keys @ queries.mT / 0.07, own, reduction="none").flatten()
        weights = F.avg_pool2d(w / w.mean(), 32 // source.shape[2]).flatten()
        layers.append((weights * entropies if weighting == "pixel" else weights.outer(entropies)).mean())
    expected = {
        "generator": {
            "supervised": ((errors if weighting == "pixel" else errors.mean()) / u.exp() + u).mean(),
            "contrastive": sum(layers) / len(layers),
            "adversarial": ((method.discriminator(fake) - 1) ** 2).mean(),
        },
        "discriminator": {
            "real": ((method.discriminator(y) - 1) ** 2).mean() / 2,
            "fake": (method.discriminator(fake) ** 2).mean() / 2,
        },
    }
    found = dict(method.updates(given, Progress(0, 0)))
    assert list(found) == ["generator", "discriminator"]
    torch.testing.assert_close(found, expected)


def test_only_the_supervised_term_trains_the_uncertainty():
    method = build("isecret", NARROW, 32)
    _, terms = next(method.updates(batch(), Progress(0, 0)))
    last = method.uncertainty[-1].weight
    for name, term in terms.items():
        (gradient,) = torch.autograd.grad(term, last, retain_graph=True, allow_unused=True)
        assert (gradient is not None) == (name == "supervised")


def test_a_generator_that_adds_its_input_starts_as_a_copy():
    low = batch().low
    output = build("isecret", NARROW | {"adds_input": True}, 32).enhance(low)
    assert 0 < (output - low).abs().max() < 0.08


def test_the_rate_follows_a_cosine_by_epoch(paper):
    for epoch in (0, 29, 57, 100, 199):
        rates = [paper.schedule((epoch + part) / 200) for part in (0, 0.9)]
        assert rates == pytest.approx([(1 + math.cos(math.pi * epoch / 200)) / 2] * 2)


def test_adabelief_with_a_still_first_moment_is_radam():
    """With β₁ near 1 the first moment stays near 0, so the two second moments are the same."""
    betas, ours = (1 - 1e-7, 0.9), torch.nn.Parameter(torch.randn(5).double())
    theirs = torch.nn.Parameter(ours.detach().clone())
    optimizers = [
        AdaBelief([ours], 0.1, betas, 0.1),
        torch.optim.RAdam([theirs], 0.1, betas, 1e-16, 0.1, decoupled_weight_decay=True),
    ]
    for gradient in torch.randn(30, 5).double():
        ours.grad, theirs.grad = gradient, gradient
        for optimizer in optimizers:
            optimizer.step()
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-5)


def test_adabeliefs_variance_under_a_constant_gradient():
    """The gradient's distance from the first moment is then β₁ to the power of the step."""
    weight = torch.nn.Parameter(torch.zeros(()).double())
    optimizer, weight.grad = AdaBelief([weight], 0.1, (0.5, 0.999), 0), torch.ones(()).double()
    for _ in range(10):
        optimizer.step()
    expected = sum(0.001 * 0.999 ** (10 - step) * 0.25**step for step in range(1, 11))
    assert optimizer.state[weight]["variance"].item() == pytest.approx(expected)
