"""SCR-Net: a photograph drawn from its high-pass image, and kept consistent with the restored structure.

Follows the authors' code, liamheng/Annotation-free-Fundus-Image-Enhancement. It trains on the benchmark's
degradation, not on simulated cataracts. docs/baselines.md has the other departures.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from fundusbench.settings import TrainingSettings

from ._filters import Gaussian
from ._twin import StructureGuided

META = {
    "label": "SCR-Net",
    "supervision": "paired",
    "citation": "Li et al., MICCAI 2022, https://github.com/liamheng/Annotation-free-Fundus-Image-Enhancement",
    "sides": {"multiple_of": 32, "multiple_of_own_size": True},
}


class Settings(TrainingSettings):
    epochs: PositiveFloat | None = 3200  # the published 200, each of 16 degradations of every photograph
    learning_rate: PositiveFloat = 2e-4
    fresh_degradations: bool = True
    zooms: tuple[Annotated[float, Field(ge=1, le=4)], ...] = (286 / 256, 306 / 256, 326 / 256, 346 / 256)
    select_by: Literal["ssim", "psnr", "last"] = "last"
    widths: tuple[PositiveInt, ...] = Field(default=(64, 128, 256, 512), min_length=1)  # the last repeats
    lambda_photograph: NonNegativeFloat = 1.0  # each of the two terms on structure has the weight 1


class Method(StructureGuided):
    published_blurs = (Gaussian(27, 9),)

    def consistent_with(self, restored: Tensor, clean: Tensor) -> Tensor:
        return restored.detach()
