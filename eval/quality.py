"""An outside grader of quality: QuickQual-MEME (Engelmann et al.), which was fitted to EyeQ."""

import torch
import torchvision
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from fundusbench.method import place
from fundusbench.nn import pretrained
from fundusbench.nn.pointwise import dilate_pointwise
from fundusbench.nn.tensors import to_tensor
from fundusbench.precision import disable_tf32
from fundusbench.settings import Strict
from fundusbench.task import Evaluation, Scores
from fundusbench.util.files import fingerprint

META = {
    "images": "real",
    "pretrained": "densenet121",
    "columns": {
        "bad_quality": {
            "label": "Graded bad",
            "better": "lower",
            "digits": 2,
            "tables": ["real"],
            "definition": "QuickQual-MEME's probability that a photograph is bad. It rises for small images, "
            "and any other good photograph wins it.",
        }
    },
}

SIDE, BIAS = 512, 5.18
WEIGHTS = {  # by feature of DenseNet-121
    71: -1411.32,
    109: 517.09,
    121: 342.41,
    53: -707.9,
    55: 1442.09,
    123: -23.25,
    29: -541.64,
    133: -8.44,
    84: 5.44,
}


class Settings(Strict):
    most: PositiveInt | None = None  # a fixed sample of this many photographs


def evaluate(evaluation: Evaluation, settings: Settings) -> Scores:
    device, rows, outputs = (
        torch.device(evaluation.device),
        evaluation.part("poor").rows,
        evaluation.outputs("poor"),
    )
    network, scores = densenet(device), []
    for index in sorted(range(len(rows)), key=lambda index: fingerprint(rows[index]["image"]))[
        : settings.most
    ]:
        chance = chance_of_bad(network, to_tensor(outputs[index][None], device)).item()
        scores.append(rows[index] | {"bad_quality": chance, "bad_quality_count": 1})
    return scores


def densenet(device: torch.device) -> nn.Module:
    with torch.device("meta"):
        network = torchvision.models.densenet121()
    network.load_state_dict(pretrained.load("densenet121"), assign=True)
    features = place(network.features, device).eval()
    dilate_pointwise(features)
    return features


@torch.no_grad()
def chance_of_bad(network: nn.Module, images: Tensor) -> Tensor:
    with disable_tf32():
        features = network(2 * F.interpolate(images, SIDE, mode="bilinear") - 1).relu().mean((2, 3))
    return (features[:, list(WEIGHTS)] @ features.new_tensor(list(WEIGHTS.values())) + BIAS).sigmoid()
