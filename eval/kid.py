"""Kernel distance (KID) on DINOv2's class token: the unbiased squared MMD, with the usual cubic kernel."""

import numpy as np
from numpy.typing import NDArray

META = {
    "label": "KID",
    "better": "lower",
    "digits": 1,
    "features": "dinov2",
    "pretrained": "dinov2_small",
    "definition": "Kernel distance from the enhanced poor photographs to good ones of other patients, on "
    "DINOv2's features, so it does not compare with published values. Any other good photograph wins it.",
}


def score_set(candidate: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    ours, theirs = candidate[:, 0].astype(float), reference[:, 0].astype(float)
    return among(ours) + among(theirs) - 2 * float(kernel(ours, theirs).mean())


def kernel(one: NDArray[np.float64], other: NDArray[np.float64]) -> NDArray[np.float64]:
    linear = one @ other.T / one.shape[1] + 1
    return linear * linear * linear


def among(tokens: NDArray[np.float64]) -> float:
    """The mean over pairs of different images."""
    values = kernel(tokens, tokens)
    return float((values.sum() - values.trace()) / (len(tokens) * (len(tokens) - 1)))
