"""Training and running a vessel segmenter."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Adam, Optimizer

from fundusbench.data.images import Image
from fundusbench.method import Learner, Progress, Update, frozen, place
from fundusbench.nn.compiling import compilable
from fundusbench.nn.losses import linear_decay
from fundusbench.nn.segmenters import Cascade, Hourglass, UNet
from fundusbench.nn.tensors import to_tensor
from fundusbench.precision import default_tf32, disable_tf32
from fundusbench.settings import SegmenterSettings
from fundusbench.training import loop
from fundusbench.training.batches import read_ahead, shuffled
from fundusbench.training.checkpoint import read_state
from fundusbench.training.step import Training

Floats = NDArray[np.float32]

NETWORKS = {"unet": UNet, "cascade": Cascade}
VESSEL_LOG_ODDS = -2.0  # about one pixel in eight
LARGEST_WHOLE, TILE = 1024, 768  # sides in px; a U-Net of the paper's width takes over 1 kB for each pixel


class Segmenter(Learner[tuple[Tensor, Tensor]]):
    def __init__(self, settings: SegmenterSettings) -> None:
        super().__init__()
        self.settings = settings
        self.network = NETWORKS[settings.network](settings.width, settings.depth)
        last = [layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d)][-1]
        nn.init.constant_(last.get_parameter("bias"), VESSEL_LOG_ODDS)

    def logits(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        multiple = 2**self.settings.depth
        padded = F.pad(images, (0, -width % multiple, 0, -height % multiple))
        return self.network(padded)[..., :height, :width]

    @compilable
    def forward(self, images: Tensor) -> Tensor:
        return self.logits(images).float().sigmoid()

    def optimizers(self) -> dict[str, Optimizer]:
        return {"segmenter": Adam(self.parameters(), self.settings.learning_rate)}

    def schedule(self, fraction: float) -> float:
        return linear_decay(fraction) if self.settings.decay else 1.0

    def updates(self, batch: tuple[Tensor, Tensor], progress: Progress) -> Iterator[Update]:
        images, labels = batch
        yield "segmenter", {"bce": F.binary_cross_entropy_with_logits(self.logits(images), labels)}


def train_segmenter(
    name: str,
    examples: Sequence[tuple[Image, Image]],
    settings: SegmenterSettings,
    seed: int,
    device: torch.device,
    folder: Path,
) -> Training[tuple[Tensor, Tensor]]:
    """Train to the end, resuming from any checkpoint in `folder`."""
    training = segmenter_training(name, examples, settings, seed, device)
    with default_tf32():
        loop.run(training, folder)
    return training


def segmenter_training(
    name: str,
    examples: Sequence[tuple[Image, Image]],
    settings: SegmenterSettings,
    seed: int,
    device: torch.device,
) -> Training[tuple[Tensor, Tensor]]:
    """From scratch, on square images and their labels, with crops, flips and quarter turns."""
    side = min(min(len(image), settings.crop or len(image)) for image, _ in examples)

    def crops(step: int) -> Image:
        random = np.random.default_rng([seed, 1, step])
        views = []
        for index in shuffled(len(examples), seed, step, settings.batch_size):
            top, left = random.integers(len(examples[index][0]) - side + 1, size=2)
            view = np.dstack([array[top : top + side, left : left + side] for array in examples[index]])
            views.append(np.rot90(view[:: random.choice([1, -1])], int(random.integers(4))))
        return np.stack(views)

    read = read_ahead(crops, device)

    def batch(step: int) -> tuple[Tensor, Tensor]:
        both = to_tensor(read(step), device)
        return both[:, :3], both[:, 3:].round()

    torch.manual_seed(seed)
    return Training(name, place(Segmenter(settings), device), batch, settings.steps, seed)


def load_segmenter(folder: Path, device: torch.device) -> Callable[[Tensor], Tensor]:
    """A frozen function from images to vessel probabilities."""
    state = read_state(folder / "weights.safetensors")
    segmenter = Segmenter(SegmenterSettings(**state["settings"]))
    segmenter.load_state_dict(state["weights"])
    return frozen(segmenter, device)


@torch.no_grad()
def predict(
    segmenter: Callable[[Tensor], Tensor], images: Iterable[Image], device: torch.device
) -> list[Floats]:
    """A map of vessel probabilities for each image. Their sizes may differ."""
    with disable_tf32():
        return [segmenter(to_tensor(image[None], device))[0, 0].cpu().numpy() for image in images]


def predict_in_tiles(segmenter: Segmenter, image: Image, device: torch.device) -> Floats:
    """What `predict` gives, in memory that does not grow with the image.

    Tiles lie on the grid of the network's poolings, and have a margin as wide as it can see.
    """
    if max(image.shape[:2]) <= LARGEST_WHOLE:
        return predict(segmenter, [image], device)[0]
    cell = 2**segmenter.settings.depth
    margin = 6 * cell * sum(isinstance(each, Hourglass) for each in segmenter.modules())
    side, likelihood = TILE + -TILE % cell, np.empty(image.shape[:2], np.float32)
    for top, left in product(*(range(0, length, side) for length in likelihood.shape)):  # type: ignore[var-annotated]
        above, before = min(top, margin), min(left, margin)
        window = image[top - above : top + side + margin, left - before : left + side + margin]
        (found,) = predict(segmenter, [window], device)
        likelihood[top : top + side, left : left + side] = found[above : above + side, before : before + side]
    return likelihood
