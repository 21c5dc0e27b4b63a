"""Muon (Jordan et al., 2024) for convolutions too. PyTorch's own takes only 2-D parameters."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam

from fundusbench.precision import uses_bfloat16

MOMENTUM = 0.95
QUINTIC = (3.4445, -4.775, 2.0315)  # five rounds take every singular value near 1
FEWEST_ROWS = 16  # a layer with fewer outputs is a head, which Adam trains better


def orthogonalised(matrix: Tensor, precision: str) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, precision).T
    a, b, c = QUINTIC
    x = matrix / matrix.norm().clamp_min(1e-7)
    x = x.bfloat16() if uses_bfloat16(precision, x.device) else x
    for _ in range(5):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(Adam):
    """Orthogonalised momentum for hidden layers, scaled to Adam's size of step, and Adam for the rest."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, precision: str = "float32") -> None:
        super().__init__(parameters, rate, (0.9, 0.99))
        self.precision = precision  # of the orthogonalisation alone

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None or weight.ndim < 2 or len(weight) < FEWEST_ROWS:
                continue
            state = self.state[weight]
            if not state:  # Adam wants a `step` in every state that it loads
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            direction = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            change = orthogonalised(direction.flatten(1), self.precision)
            weight.sub_(change.reshape(weight.shape), alpha=0.2 * group["lr"] * max(change.shape) ** 0.5)
            weight.grad = None  # so that Adam passes it by
        super().step()
