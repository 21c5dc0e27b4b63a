"""Relight with the weights that `fundusbench enhance` uses. They are released, and not trained here.

The photograph is mended, as by `relight`. If it still looks poor, its vessels are then revealed.
"""

from pathlib import Path

from torch import Tensor

from fundusbench.method import Enhancer
from fundusbench.settings import Strict
from fundusbench.training.checkpoint import read_state

from . import relight
from ._cautious import Cautious
from ._reveal import Reveal

META = {
    "label": "Relight, shipped weights",
    "supervision": "paired",
    "citation": "fundusbench",
    "sides": {"multiple_of": 2, "smallest": 16},
    "released": {
        "weights": "weights/relight/weights.safetensors",
        "seen": "weights/relight/patients.txt",
        "dataset": "eyeq",
        "remark": "It has learnt from haze, defocus, noise and JPEG, and from DeepDRiD's training folder.",
    },
}


class Method(Enhancer):
    def __init__(self, settings: Strict, size: int) -> None:
        super().__init__(settings, size)
        self.mend, self.reveal = Cautious(relight.Settings(), size), Reveal()

    def load_released(self, weights: Path) -> None:
        self.load_state_dict(read_state(weights)["weights"])

    def gains(self, low: Tensor) -> Tensor:
        return self.mend.gains(low)

    def enhance(self, low: Tensor, mask: Tensor) -> Tensor:
        return self.reveal(self.mend.enhance(low), mask)
