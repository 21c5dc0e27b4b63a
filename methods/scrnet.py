"""SCR-Net: a photograph drawn from its high-pass image, and kept consistent with the restored structure.

Follows the authors' code, liamheng/Annotation-free-Fundus-Image-Enhancement. It trains on the benchmark's
degradation, not on simulated cataracts. docs/baselines.md has the other departures.
"""

from pydantic import PositiveFloat
from torch import Tensor

from ._filters import Gaussian
from ._twin import StructureGuided, StructureSettings

META = {
    "label": "SCR-Net",
    "supervision": "paired",
    "citation": "Li et al., MICCAI 2022, https://github.com/liamheng/Annotation-free-Fundus-Image-Enhancement",
    "sides": {"multiple_of": 32, "multiple_of_own_size": True},
}


class Settings(StructureSettings):
    learning_rate: PositiveFloat = 2e-4


class Method(StructureGuided):
    published_blurs = (Gaussian(27, 9),)

    def consistent_with(self, restored: Tensor, clean: Tensor) -> Tensor:
        return restored.detach()
