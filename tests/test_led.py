import math

import pytest
import torch
from pydantic import ValidationError
from torch.utils.flop_counter import FlopCounterMode

from fundusbench.method import Batch, Progress, build
from fundusbench.methods import led

NARROW = {"widths": [8, 16], "blocks": 1, "groups": 2}
SHARES = torch.tensor([math.prod(1 - 1e-4 - 0.0199 * s / 999 for s in range(t + 1)) for t in range(1000)])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def paper():
    with torch.device("meta"):
        return build("led", {}, 512)


def with_denoiser(denoiser, **settings):
    method = build("led", NARROW | settings, 8)
    method.denoiser.forward = denoiser
    return method


def oracle(clean, predicts):
    """The perfect denoiser, for data that consist of the one batch `clean`."""

    def denoiser(noisy, low, times):
        share, y = SHARES[times].view(-1, 1, 1, 1), 2 * clean - 1
        return (noisy - share.sqrt() * y) / (1 - share).sqrt() if predicts == "noise" else y - low

    return denoiser


def test_parameter_counts_at_paper_width(paper):
    counts = {
        name: sum(p.numel() for p in part.parameters()) for name, part in paper.denoiser.named_children()
    }
    assert counts == {
        "stem": 7_040,
        "time": 328_704,
        "encoder": 31_260_416,
        "middle": 11_020_288,
        "decoder": 71_056_512,
        "head": 3_715,
    }
    assert sum(parameter.numel() for parameter in paper.parameters()) == 113_676_675
    assert paper.settings.reduction == 32


@pytest.mark.parametrize(("side", "gigaflops"), [(256, 497.5), (512, 1998.0)])
def test_operations_at_paper_width(paper, side, gigaflops):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        paper.denoiser(*torch.empty(2, 1, 3, side, side), torch.zeros(1))
    assert round(counter.get_total_flops() / 1e9, 1) == gigaflops


def test_the_decoders_input_widths(paper):
    widths = [[block.first[0].num_channels for block in level.blocks] for level in paper.denoiser.decoder]
    assert widths == [
        [1024] * 3,
        [1024, 1024, 768],
        [768, 512, 512],
        [512, 512, 384],
        [384, 256, 256],
        [256] * 3,
    ]


def test_the_noise_schedule():
    shares = led.signal_shares()
    assert [round(shares[time].item(), 4) for time in (200, 800)] == [0.6563, 0.0015]
    torch.testing.assert_close(shares, SHARES)


def test_the_time_is_embedded_as_cosines_then_sines():
    angles = [7 * 10_000 ** (-n / 64) for n in range(64)]
    expected = torch.tensor([[*map(math.cos, angles), *map(math.sin, angles)]])
    torch.testing.assert_close(led.sinusoids(torch.tensor([7]), 128), expected)


def test_attention_is_torchs_with_heads_of_8_channels():
    ours, theirs = led.Attention(24, 2), torch.nn.MultiheadAttention(24, 3, batch_first=True)
    theirs.out_proj = ours.output
    for kind in ("weight", "bias"):
        joined = torch.cat([getattr(layer, kind) for layer in (ours.query, ours.key, ours.value)])
        setattr(theirs, f"in_proj_{kind}", torch.nn.Parameter(joined))
    x = torch.randn(2, 24, 3, 5)
    places = ours.norm(x).flatten(2).mT
    torch.testing.assert_close(ours(x), x + theirs(places, places, places)[0].mT.reshape(x.shape))


@pytest.mark.parametrize(("settings", "start", "passes"), [({}, 800, 41), ({"start": 200}, 200, 11)])
def test_sampling_is_ddim_from_the_noised_input(settings, start, passes):
    visited, low = [], torch.rand(2, 3, 8, 8)

    def denoiser(v, x, times):
        visited.append(int(times[0]))
        return 0.9 * v - 0.2 * x

    method = with_denoiser(denoiser, **settings)
    torch.manual_seed(1)
    output = method.enhance(low)
    assert visited == list(range(start, -1, -20)) and len(visited) == passes

    torch.manual_seed(1)
    x, a = 2 * low - 1, dict(enumerate(SHARES.tolist())) | {-20: 1}
    v = a[start] ** 0.5 * x + (1 - a[start]) ** 0.5 * torch.randn(x.shape)
    for t in range(start, -1, -20):
        e = denoiser(v, x, [t])
        y = ((v - (1 - a[t]) ** 0.5 * e) / a[t] ** 0.5).clamp(-1, 1)
        v = a[t - 20] ** 0.5 * y + (1 - a[t - 20]) ** 0.5 * e
    torch.testing.assert_close(output, (v + 1) / 2, atol=1e-4, rtol=0)


@pytest.mark.parametrize("predicts", ["noise", "correction"])
def test_a_perfect_denoiser_has_no_loss_and_gives_the_clean_image(predicts):
    low, clean = torch.rand(2, 16, 3, 8, 8)
    method = with_denoiser(oracle(clean, predicts), predicts=predicts, stride=300)
    [(_, terms)] = method.updates(Batch(low, clean, low[:, :1]), Progress(0, 0))
    assert terms[predicts] < 1e-6
    torch.testing.assert_close(method.enhance(low), clean, atol=1e-4, rtol=0)


def test_both_predictions_imply_the_same_noise():
    low, clean, noisy = torch.rand(3, 2, 3, 8, 8)
    estimates = (
        with_denoiser(oracle(clean, each), predicts=each).separate(noisy, low, 400)
        for each in ("noise", "correction")
    )
    torch.testing.assert_close(*estimates)


def test_a_silent_denoiser_costs_the_variance_of_the_noise():
    seen, images = [], torch.rand(4000, 3, 2, 2)
    method = with_denoiser(lambda noisy, low, times: seen.append(times) or 0 * noisy)
    [(_, terms)] = method.updates(Batch(images, images, images[:, :1]), Progress(0, 0))
    assert terms["noise"].item() == pytest.approx(1, abs=0.02)
    assert seen[0].bincount().view(10, 100).sum(1).tolist() == pytest.approx([400] * 10, abs=60)


def test_the_rate_warms_up_for_100_of_the_papers_steps_then_follows_a_cosine(paper):
    steps = 150 * 5000 // 3
    rates = [paper.schedule(step / steps) for step in (0, 50, 100, (100 + steps) // 2, steps)]
    assert rates == pytest.approx([0, 0.5, 1, 0.5, 0])


@pytest.mark.parametrize("settings", [{"widths": [8, 16]}, {"widths": [4, 12], "groups": 2}])
def test_widths_must_fill_the_groups_and_the_heads(settings):
    with pytest.raises(ValidationError, match="multiple of 8 and of `groups`"):
        led.Settings(**settings)
