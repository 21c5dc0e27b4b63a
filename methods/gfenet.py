"""GFE-Net: SCR-Net's network on three high-pass images, with the clean structure as the target of both.

Follows the authors' code, liamheng/Annotation-free-Fundus-Image-Enhancement, which trains in one supervised
stage. docs/baselines.md has the departures.
"""

from pydantic import PositiveFloat
from torch import Tensor

from ._filters import Gaussian
from ._twin import StructureGuided, StructureSettings

META = {
    "label": "GFE-Net",
    "supervision": "paired",
    "citation": "Li et al., Medical Image Analysis 90, 102945, 2023",
    "sides": {"multiple_of": 32, "multiple_of_own_size": True},
}


class Settings(StructureSettings):
    learning_rate: PositiveFloat = 2e-3


class Method(StructureGuided):
    published_blurs = (Gaussian(9, 5), Gaussian(19, 9), Gaussian(29, 13))

    def consistent_with(self, restored: Tensor, clean: Tensor) -> Tensor:
        return clean
