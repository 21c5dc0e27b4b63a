"""Context-aware OT: optimal transport with a contextual cost on frozen ImageNet features.

The published method reads VGG-19 at relu5_4. `pretrained: resnet18` is a far cheaper substitute,
read after its second stage, which at 128 px gives the same 16×16 grid as VGG-19 does at 256 px.
"""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import models

from fundusbench.method import Aids, Batch, Progress, frozen
from fundusbench.nn.compiling import compilable
from fundusbench.nn.wasserstein import WassersteinGAN, WassersteinSettings
from fundusbench.precision import full_precision

META = {
    "label": "Context-aware OT",
    "supervision": "unpaired",
    "citation": "Retinal-Research/Contextual-OT",
    "spans_batch": "its features are centred on their mean over the batch",
}

BANDWIDTH = 0.5


class Settings(WassersteinSettings):
    samples: PositiveInt = 600_000  # 100 epochs of 6,000
    batch_size: PositiveInt = 2
    validations: PositiveInt = 100
    flips: bool = False
    pretrained: Literal["vgg19", "resnet18"] = "vgg19"
    lambda_context: NonNegativeFloat = 50


class Standardise(nn.Module):
    """By ImageNet's statistics. Torchvision's `Normalize` makes the CPU wait for the GPU three times."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation


def feature_network(name: str, weights: dict[str, Tensor]) -> nn.Module:
    if name == "vgg19":
        kept = {"features": models.vgg.make_layers(models.vgg.cfgs["E"])[:-1]}
    else:
        kept = dict(list(models.resnet18().named_children())[:6])
    trunk = nn.ModuleDict(kept)
    trunk.load_state_dict({key: weights[key] for key in trunk.state_dict()})
    return nn.Sequential(Standardise(), *kept.values())


@full_precision
def contextual_cost(output: Tensor, source: Tensor) -> Tensor:
    """Low when every feature vector of `source` is the clear best match of one in `output`."""
    centre = source.mean((0, 2, 3), keepdim=True)
    f, g = (F.normalize((features - centre).flatten(2), dim=1) for features in (output, source))
    distance = (1 - f.mT @ g).clamp_min(0)  # rounding can take a cosine above 1
    relative = distance / (distance.amin(2, keepdim=True) + 1e-5)
    affinity = ((1 - relative) / BANDWIDTH).softmax(2)
    return -(affinity.amax(1).mean(1) + 1e-5).log().mean()


class Method(WassersteinGAN):
    def setup(self, aids: Aids) -> None:
        self.features = frozen(feature_network(self.settings.pretrained, aids.pretrained), aids.device)

    def schedule(self, fraction: float) -> float:
        """The authors' rate never drops."""
        return 1.0

    def costs(self, batch: Batch, output: Tensor, progress: Progress) -> dict[str, Tensor]:
        return {"context": self.settings.lambda_context * self.context(output, batch.low)}

    @compilable
    def context(self, output: Tensor, low: Tensor) -> Tensor:
        with torch.no_grad():
            source = self.features(low)
        return contextual_cost(self.features(output), source)
