import math

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F
from torchvision.models import resnet34

from benchmarks.drawn import drawn_training
from fundusbench.errors import BenchError
from fundusbench.method import Aids, Batch, Progress, build, place
from fundusbench.methods import cofenet

CPU = torch.device("cpu")
NARROW = {"width": 8, "blocks": 1, "encoder_blocks": [1, 1, 1, 1], "pretrained": None}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def paper():
    torch.manual_seed(0)
    return build("cofenet", {}, 512).eval()


def green(images):
    return images[:, 1:2]


def step(method, batch):
    method.setup(Aids(CPU, green))
    [(_, terms)] = method.updates(batch, Progress(0, 0))
    return terms


def test_parameter_counts_at_paper_width(paper):
    counts = {name: sum(p.numel() for p in part.parameters()) for name, part in paper.named_children()}
    assert counts == {"vessels": 29_003_093, "artifacts": 2_706_497, "correction": 9_508_086}


def test_pretrained_encoder_is_torchvisions_resnet34(paper):
    reference, x = resnet34(), torch.rand(1, 3, 64, 64)
    paper.setup(Aids(CPU, green, reference.state_dict()))
    expected = torch.nn.Sequential(*list(reference.children())[:-2])(x)  # in training mode, on one image
    torch.testing.assert_close(paper.vessels.encoder(x), expected)


@pytest.mark.parametrize("change", [{"width": 4}, {"encoder_blocks": [1, 1, 1, 1]}])
def test_pretrained_encoder_must_fit(change):
    with torch.device("meta"):
        method = build("cofenet", change, 64)
    with pytest.raises(BenchError, match="pretrained: null"):
        method.setup(Aids(CPU, green, {"conv1.weight": torch.zeros(64, 3, 7, 7)}))


@pytest.mark.parametrize("size", [32, 64, 192])
def test_every_parameter_gets_a_gradient(size):
    method = place(build("cofenet", NARROW, size), CPU)
    low, clean = torch.rand(2, 1, 3, size, size)
    mask, spots = (torch.rand(2, 1, 1, size, size) > 0.3).float()
    sum(step(method, Batch(low, clean, mask, spots)).values()).backward()
    for name, parameter in method.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name
        # BatchNorm cancels the bias of the convolution before it.
        assert parameter.grad.any() or (name.startswith("vessels.u") and name.endswith("bias")), name
    assert method.eval().enhance(low).shape == low.shape


def test_loss_terms_of_a_blank_network():
    method = build("cofenet", NARROW, 32)
    for parameter in method.parameters():
        torch.nn.init.zeros_(parameter)  # so both outputs and the vessel map are ½, and the artifact map is 0
    mask, spots = torch.zeros(2, 1, 1, 32, 32)
    mask[..., :16], spots[..., :8] = 1, 1
    terms = step(method, Batch(torch.rand(1, 3, 32, 32), torch.full((1, 3, 32, 32), 0.9), mask, spots))
    expected = {"fine": 0.4 / 2, "coarse": 0.4 / 2, "vessels": 0.1 * math.log(2) / 2, "spots": 10 / 4}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scale", [1, 2])
def test_segmenter_sees_the_presets_size(scale):
    def segmenter(images):
        assert images.shape[2:] == (64 // scale, 64 // scale)
        return green(images)

    method = build("cofenet", NARROW | {"scale": scale}, 64)
    method.setup(Aids(CPU, segmenter))
    assert method.label(torch.rand(1, 3, 64, 64)).shape == (1, 1, 64, 64)


def test_residual_skip_starts_after_the_first_convolution():
    block, x = cofenet.Residual(3), torch.randn(1, 3, 8, 8)
    u = F.relu(block.first[0](x))
    torch.testing.assert_close(block(x), F.relu(u + block.second(u)))


def test_initial_gain_does_not_depend_on_width(paper):
    narrow = build("cofenet", {"width": 8}, 64)
    layers = (cofenet.convolutions(method.correction) for method in (paper, narrow))
    for wide, thin in zip(*layers, strict=True):
        gains = [conv.weight.std().item() * math.sqrt(conv.in_channels) for conv in (wide, thin)]
        assert gains[0] == pytest.approx(0.02 * math.sqrt(wide.in_channels), rel=0.2)
        assert gains[1] == pytest.approx(gains[0], rel=0.2)


def test_identity_initialisation_starts_near_the_input():
    torch.manual_seed(0)
    low = torch.rand(2, 3, 64, 64)
    output = build("cofenet", NARROW | {"init": "identity"}, 64).enhance(low)
    assert (output - low).abs().mean() < 0.08


def test_inference_is_training_mode_on_one_image_at_a_time():
    method, low = place(build("cofenet", NARROW, 96), CPU), torch.rand(2, 3, 96, 96)
    low[1] *= 0.3
    alone = [method.train().vessels(image)[0] for image in low.split(1)]
    before = {key: value.clone() for key, value in method.state_dict().items()}
    torch.testing.assert_close(method.eval().vessels(low)[0], torch.cat(alone), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(method.state_dict(), before)


def test_weights_stored_with_plain_batchnorm_still_load(monkeypatch):
    method = build("cofenet", NARROW, 32)
    monkeypatch.setattr(cofenet, "Norm", torch.nn.BatchNorm2d)
    stored = build("cofenet", NARROW, 32).weights()
    method.load_state_dict(stored)
    torch.testing.assert_close(method.weights(), stored)


def test_the_half_size_copy_is_pillows_bicubic():
    image = torch.rand(32, 32)
    expected = np.array(Image.fromarray(image.numpy()).resize((16, 16), Image.Resampling.BICUBIC))
    torch.testing.assert_close(cofenet.half_size(image[None, None])[0, 0], torch.from_numpy(expected))


def test_every_sample_is_degraded_anew_and_not_flipped(tmp_path):
    settings = NARROW | {"scale": 1, "batch_size": 5}  # all the drawn photographs
    first, second = map(drawn_training("cofenet", settings, tmp_path, 32, CPU).batches, (0, 1))
    same_photograph = (first.clean[:, None] == second.clean).flatten(2).all(2)
    assert same_photograph.sum() == 5
    assert not (first.low[:, None] == second.low).flatten(2).all(2).any()
