import math
from itertools import product

import pytest
import torch
from pydantic import ValidationError
from torch.nn import functional as F

from fundusbench.method import Batch, Progress, build, place
from fundusbench.methods import cunsb

NARROW = {"width": 4, "blocks": 1, "init_gain": 1.0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def literal_snake(snake, x):
    """One pixel and one tap at a time, from all 18 offsets."""
    offsets = snake.offset_norm(snake.offset(x)).tanh()
    x, offsets = (x.mT, offsets[:, 9:].mT) if snake.vertical else (x, offsets[:, :9])
    n, _, h, w = x.shape
    y = x.new_zeros(n, snake.kernel.out_channels, h, w)
    for image, i, j, k in product(range(n), range(h), range(w), range(-4, 5)):
        path = slice(4 + k, 4) if k < 0 else slice(5, 5 + k)
        row = (i + offsets[image, path, i, j].sum()).clamp(0, h - 1)
        above, column = min(int(row.detach()), h - 2), x[image, :, :, min(max(j + k, 0), w - 1)]
        value = torch.lerp(column[:, above], column[:, above + 1], row - above)
        y[image, :, i, j] += snake.kernel.weight[:, :, 4 + k] @ value
    y = y + snake.kernel.bias[:, None, None]
    return snake.norm(y.mT if snake.vertical else y).relu()


def test_parameter_counts_at_paper_width():
    with torch.device("meta"):
        method = build("cunsb", {}, 256)
    counts = {name: sum(p.numel() for p in part.parameters()) for name, part in method.named_children()}
    assert counts == {
        "generator": 18_835_523,
        "discriminator": 3_143_873,
        "energy": 3_153_089,
        "heads": 156_672,
    }


@pytest.mark.parametrize("vertical", [False, True])
@pytest.mark.parametrize(("a", "b"), [(3, 8), (6, 4)], ids=["sample first", "map first"])
def test_snake_matches_a_literal_one_in_value_and_gradient(a, b, vertical):
    snake = place(cunsb.Snake(a, b, vertical).double(), torch.device("cpu"))
    for parameter in snake.parameters():
        torch.nn.init.normal_(parameter, 0, 0.5)
    x = torch.randn(2, a, 4, 6).double().contiguous(memory_format=torch.channels_last).requires_grad_()
    fast, plain = snake(x), literal_snake(snake, x)
    torch.testing.assert_close(fast, plain)
    inputs, direction = [x, *snake.parameters()], torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, direction) for y in (fast, plain)))


@pytest.mark.parametrize("side", [7, 8])
def test_blur_pool_is_the_binomial_filter(side):
    x, taps = torch.randn(2, 1, side, side + 3), torch.tensor([1.0, 2, 1])
    padded = F.pad(x, (1, 1, 1, 1), mode="reflect")
    expected = F.conv2d(padded, taps.outer(taps)[None, None] / 16, stride=2)
    torch.testing.assert_close(cunsb.blur_pool(x), expected)


def test_step_embedding_is_sines_then_cosines():
    angles = [3 * 10_000 ** (-m / 3) for m in range(4)]
    expected = torch.tensor([*map(math.sin, angles), *map(math.cos, angles)])
    torch.testing.assert_close(cunsb.StepEmbedding(8, 4).sinusoids[3], expected)


def test_bridge_has_the_marginals_of_a_brownian_bridge():
    x, tau = torch.zeros(100_000), 0.01
    for step, t in enumerate([0.5, 0.74, 0.86, 0.94, 1]):
        x = cunsb.bridge(x, torch.ones_like(x), step, tau)
        assert x.mean().item() == pytest.approx(t, abs=1e-3)
        assert x.var().item() == pytest.approx(tau * t * (1 - t), rel=0.02, abs=1e-9)


@pytest.mark.parametrize("step", [0, 3])
def test_chain_matches_plain_passes(step):
    method, x = build("cunsb", NARROW, 32), torch.rand(1, 3, 32, 32)
    generator, plain = method.generator, x
    torch.manual_seed(1)
    for i in range(step):
        plain = cunsb.bridge(plain, generator.decode(plain, generator.encode(plain), i), i, 0.01)
    expected = plain, generator.decode(plain, generator.encode(plain), step), generator.encode(x)[:2]
    torch.manual_seed(1)
    state, output, sources = method.chain(x, step)
    torch.testing.assert_close((state, output, sources), expected)
    assert output.requires_grad
    assert not any(tensor.requires_grad for tensor in (state, *sources))


def test_generator_depends_on_the_step_and_the_noise():
    generator = build("cunsb", NARROW, 32).generator
    x = torch.rand(1, 3, 32, 32)
    features = generator.encode(x)

    def output(step, seed):
        torch.manual_seed(seed)
        return generator.decode(x, features, step)

    assert torch.equal(output(0, 0), output(0, 0))
    assert not torch.allclose(output(0, 0), output(1, 0))
    assert not torch.allclose(output(0, 0), output(0, 1))


def test_a_generator_that_adds_its_input_starts_as_a_copy():
    low = torch.rand(2, 3, 32, 32)
    output = build("cunsb", NARROW | {"adds_input": True}, 32).enhance(low)
    assert 0 < (output - low).abs().max() < 0.05


def test_critic_gives_30_by_30_scores_at_256_px():
    assert cunsb.Critic(3, 2)(torch.rand(1, 3, 256, 256), 0).shape == (1, 1, 30, 30)


@pytest.mark.parametrize("n", [1, 2])
def test_every_parameter_gets_a_gradient(n):
    method = place(build("cunsb", NARROW, 32), torch.device("cpu"))
    batch = Batch(torch.rand(n, 3, 32, 32), torch.rand(n, 3, 32, 32), torch.ones(n, 1, 32, 32))
    optimizers = method.optimizers()
    for name, terms in method.updates(batch, Progress(0, 0)):
        sum(terms.values()).backward(inputs=optimizers[name].param_groups[0]["params"])
        optimizers[name].step()
    for name, parameter in method.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name
        # BatchNorm cancels a shift that the whole batch shares, here as in the released critics.
        assert parameter.grad.any() or ".shifts." in name, name


def test_width_must_fill_the_normalisation_groups():
    with pytest.raises(ValidationError, match="multiple of 4"):
        cunsb.Settings(width=6)
