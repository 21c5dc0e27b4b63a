"""Control: no enhancement. A method below this row does harm."""

from torch import Tensor

from fundusbench.method import Enhancer

META = {"label": "No enhancement", "supervision": "control"}


class Method(Enhancer):
    def enhance(self, low: Tensor) -> Tensor:
        return low
