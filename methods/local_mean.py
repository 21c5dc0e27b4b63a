"""Control: Ben Graham's normalisation from Kaggle's retinopathy contest, which takes the local mean to grey.

The mean is taken within the field of view. The usual recipe lets the black surround into it, and then hides
the bright ring that this leaves by cutting off the outer tenth of the radius.
"""

import math

from pydantic import Field, PositiveFloat
from torch import Tensor

from fundusbench.method import Enhancer
from fundusbench.settings import Strict

from ._filters import Gaussian, blurred

META = {"label": "Local mean", "supervision": "control"}


class Settings(Strict):
    gain: PositiveFloat = 4.0  # on the difference from the local mean
    sigma: float = Field(default=1 / 30, gt=0, le=1)  # of the Gaussian mean, as a share of the field's radius


GREY = 0.5


class Method(Enhancer):
    settings: Settings
    masks_output = True

    def enhance(self, low: Tensor, mask: Tensor) -> Tensor:
        sigma = self.settings.sigma * low.shape[-1] / 2
        blur = Gaussian(2 * math.ceil(4 * sigma) + 1, sigma)
        mean = blurred(low, blur) / blurred(mask, blur).clamp_min(1e-6)
        # A pixel on the rim is already dimmed by its share of the field, and so is its result.
        return (self.settings.gain * (low - mask * mean) + GREY * mask).clamp_min(0).minimum(mask)
