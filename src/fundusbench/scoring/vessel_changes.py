"""Which vessels one map has lost, or invented, against another."""

import numpy as np
from scipy.ndimage import binary_dilation
from skimage.morphology import skeletonize

from fundusbench.scoring.fidelity import Mask


def lost_and_invented(truth: Mask, found: Mask) -> tuple[Mask, Mask]:
    """The centreline of each map that the other lacks."""
    return skeletonize(truth) & ~near(found), skeletonize(found) & ~near(truth)


def near(vessels: Mask) -> Mask:
    """A centreline that has moved by one pixel is neither lost nor invented."""
    return binary_dilation(vessels, np.ones((3, 3)))
