"""LPIPS (Zhang et al., CVPR 2018) on VGG-16, over the whole frame."""

import warnings
from functools import cache
from importlib.resources import files

import lpips
import numpy as np
import torch
from numpy.typing import NDArray

from fundusbench.data.images import Image
from fundusbench.method import place
from fundusbench.nn import pretrained
from fundusbench.nn.tensors import to_tensor
from fundusbench.precision import disable_tf32

META = {
    "label": "LPIPS",
    "better": "lower",
    "tables": ["fidelity"],
    "pretrained": "vgg16",
    "definition": "Perceptual distance from the clean original, on VGG-16's features.",
}


@cache
def network(device: torch.device) -> lpips.LPIPS:
    weights = pretrained.load("vgg16")
    # `pnet_rand` only stops a download, since the trunk is replaced at once.
    with warnings.catch_warnings(action="ignore"):
        model = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    # The package's file of channel weights is too old for torch's safe loader. It is as trusted as its code.
    with (files("lpips") / "weights/v0.1/vgg.pth").open("rb") as file:
        model.load_state_dict(torch.load(file, "cpu", weights_only=False), strict=False)
    keys = model.net.state_dict()  # such as slice1.0.weight, for torchvision's features.0.weight
    model.net.load_state_dict({key: weights["features." + key.partition(".")[2]] for key in keys})
    return place(model, device).eval()


@torch.no_grad()
def distance(candidate: Image, reference: Image, device: torch.device) -> float:
    pair = (to_tensor(image[None], device) for image in (candidate, reference))
    with disable_tf32():
        return network(device)(*pair, normalize=True).item()


def score(candidate: Image, reference: Image, mask: NDArray[np.bool_]) -> float:
    return distance(candidate, reference, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
