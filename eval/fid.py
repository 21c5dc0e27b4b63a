"""Fréchet distance (FID) between Gaussians that are fitted to DINOv2's class token."""

import numpy as np
from numpy.typing import NDArray

META = {
    "label": "FID",
    "better": "lower",
    "digits": 0,
    "features": "dinov2",
    "pretrained": "dinov2_small",
    "definition": "Fréchet distance between the same two sets as KID's. It is biased upwards on a few "
    "hundred images, which its interval does not cover, and does not compare with published values.",
}


def score_set(candidate: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    ours, theirs = candidate[:, 0].astype(float), reference[:, 0].astype(float)
    one, other = root(ours), root(theirs)
    # The trace of the root of the covariances' product, with no root of a singular matrix.
    shared = np.linalg.norm(one @ other.T, "nuc")
    return float(
        ((ours.mean(0) - theirs.mean(0)) ** 2).sum() + (one**2).sum() + (other**2).sum() - 2 * shared
    )


def root(tokens: NDArray[np.float64]) -> NDArray[np.float64]:
    """R, whose RᵀR is the covariance."""
    return np.linalg.qr(tokens - tokens.mean(0), "r") / (len(tokens) - 1) ** 0.5
