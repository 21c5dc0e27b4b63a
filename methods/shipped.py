"""Relight with the weights that `fundusbench enhance` uses. They are released, and not trained here."""

from pathlib import Path

from torch import Tensor

from fundusbench.method import Enhancer
from fundusbench.training.checkpoint import load_trained, read_state

from . import relight

META = {
    "label": "Relight, shipped weights",
    "supervision": "paired",
    "citation": "fundusbench",
    "released": {
        "weights": "weights/relight/weights.safetensors",
        "seen": "weights/relight/patients.txt",
        "dataset": "eyeq",
    },
}


class Method(Enhancer):
    def load_released(self, weights: Path) -> None:
        """The file also says how wide the network is."""
        state = read_state(weights)
        self.relight = relight.Method(relight.Settings(**state["settings"]), state["size"])
        load_trained(self.relight, "relight", weights, state["weights"])

    def enhance(self, low: Tensor, mask: Tensor) -> Tensor:
        return self.relight.enhance(low, mask)
