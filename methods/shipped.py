"""Relight with the weights that `fundusbench enhance` uses. They are released, and not trained here.

The photograph is mended, as by `relight`. If it still looks poor, its vessels are then revealed.
"""

import threading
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
        self.latest = threading.local()  # the gains that `enhance` found, and for which images

    def load_released(self, weights: Path) -> None:
        self.load_state_dict(read_state(weights)["weights"])

    def gains(self, low: Tensor) -> Tensor:
        is_known = hasattr(self.latest, "low") and self.latest.low.equal(low)
        return self.latest.gains if is_known else self.mend.gains(low)

    def enhance(self, low: Tensor, mask: Tensor) -> Tensor:
        mended, gains = self.mend.enhance_with_gains(low)
        self.latest.low, self.latest.gains = low.clone(), gains
        return self.reveal(mended, mask)
