"""Laying a second photograph of an eye over the first."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.filters import local_mean
from fundusbench.data.images import Image

RATIO = 0.85  # Lowe's test: how much nearer the best match must be than the next
FEWEST_INLIERS = 20
# The others are shares of the frame's side or area.
TOLERANCE = 0.006  # of an inlier
LEAST_OVERLAP = 0.15
LEAST_SPREAD = 0.04  # the hull of the inliers, outside which the fit is a guess
LEAST_SHIFT = 0.02  # any less, and dust and reflections lie on the same retina in both


@dataclass(frozen=True)
class View:
    """A square crop and its field of view, with the points by which it is recognised."""

    image: Image
    mask: Image
    points: NDArray[np.float32]
    descriptors: NDArray[np.float32]

    @classmethod
    def of(cls, image: Image, mask: Image) -> "View":
        """SIFT on the green channel over its local mean, which neither shadow nor haze hides."""
        side, green = len(image), image[..., 1].astype(np.float32)
        inside = cv2.erode(mask, np.ones((side // 40,) * 2, np.uint8)) > 0
        ratio = local_mean(green, mask > 0, side / 512) / (local_mean(green, mask > 0, side / 50) + 4)
        spread = max(float(np.subtract(*np.percentile(ratio[inside], [75, 25]))), 1e-3)
        flat = np.where(mask > 0, 128 + 24 * (ratio - np.median(ratio[inside])) / spread, 128)
        finder = cv2.SIFT.create(
            nfeatures=3000, contrastThreshold=0.02, edgeThreshold=30
        )  # vessels are edges
        found, descriptors = finder.detectAndCompute(
            flat.clip(0, 255).astype(np.uint8), inside * np.uint8(255)
        )
        points = np.array([each.pt for each in found], np.float32)
        histograms = np.asarray(descriptors if found else [], np.float32).reshape(-1, 128)
        return cls(image, mask, points, np.sqrt(histograms / histograms.sum(1, keepdims=True)))  # RootSIFT


@dataclass(frozen=True)
class Fit:
    homography: NDArray[np.float64]  # from the witness to the photograph
    inliers: int
    fault: str = ""  # why the witness cannot be used, if it cannot

    def warped(self, witness: View) -> tuple[Image, Image]:
        """The witness and its field of view, in the photograph's frame."""
        frame = witness.mask.shape
        mask = (cv2.warpPerspective(witness.mask, self.homography, frame) == 255) * np.uint8(255)
        image = cv2.warpPerspective(witness.image, self.homography, frame, flags=cv2.INTER_CUBIC)
        return image & mask[..., None], mask


def register(photograph: View, witness: View) -> Fit:
    if min(len(photograph.points), len(witness.points)) < FEWEST_INLIERS:
        return Fit(np.eye(3), 0, "too few matches")
    nearest = cv2.BFMatcher().knnMatch(witness.descriptors, photograph.descriptors, k=2)
    pairs = [
        (best.queryIdx, best.trainIdx) for best, other in nearest if best.distance < RATIO * other.distance
    ]
    if len(pairs) < FEWEST_INLIERS:
        return Fit(np.eye(3), 0, "too few matches")
    theirs, ours = np.transpose(pairs)
    source, target, side = witness.points[theirs], photograph.points[ours], len(photograph.image)
    homography, agree = cv2.findHomography(source, target, cv2.USAC_MAGSAC, TOLERANCE * side, maxIters=20_000)
    if homography is None or (inliers := int(agree.sum())) < FEWEST_INLIERS:
        return Fit(np.eye(3), 0, "too few matches")

    fit, kept = Fit(np.asarray(homography, np.float64), inliers), agree.ravel() > 0
    source, target = source[kept], target[kept]
    areas = [cv2.contourArea(cv2.convexHull(points)) / side**2 for points in (source, target)]
    faults = {
        "a fit that no camera gives": np.linalg.det(homography) <= 0 or max(areas) > 4 * min(areas),
        "matches in one place only": min(areas) < LEAST_SPREAD,
        "too little overlap": (fit.warped(witness)[1] & photograph.mask).mean() < 255 * LEAST_OVERLAP,
        "a near-duplicate": np.linalg.norm(target - source, axis=1).mean() < LEAST_SHIFT * side,
    }
    return Fit(fit.homography, inliers, next((fault for fault, holds in faults.items() if holds), ""))
