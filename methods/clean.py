"""Control: the photograph before degradation. This is the ceiling for segmentation."""

from torch import Tensor

from fundusbench.method import Enhancer

META = {"label": "Clean original", "supervision": "reference"}


class Method(Enhancer):
    def enhance(self, low: Tensor) -> Tensor:
        return low  # a reference is handed the clean images
