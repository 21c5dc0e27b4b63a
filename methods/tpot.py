"""TPOT: OTRE-GAN, and from halfway on a loss that holds the output to the input's vessel topology.

This follows the paper's Eq. 3 to 5. The released training code differs from them, above all in that
its topology term gives the generator no gradient; docs/departures.md lists the differences.
"""

from collections.abc import Callable, Hashable, Sequence

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from fundusbench.method import Aids, Batch, Progress
from fundusbench.nn.wasserstein import StructuralGAN, WassersteinSettings
from fundusbench.topology import TopologyLoss

META = {
    "label": "TPOT",
    "supervision": "unpaired",
    "citation": "Dong et al., ISBI 2025",
    "segmenter": True,
    "branch": {"at": "topology_start", "settings": ["lambda_topo", "patch_size", "segmenter"]},
}


class Settings(WassersteinSettings):
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 2e-4
    flips: bool = False
    spectral_norm: bool = True
    lambda_ssim: NonNegativeFloat = 30
    lambda_idt: NonNegativeFloat = 15
    lambda_topo: NonNegativeFloat = 1
    patch_size: PositiveInt = 65
    topology_start: float = Field(0.5, gt=0, lt=1)  # t_i, as a share of the training


class Method(StructuralGAN):
    def setup(self, aids: Aids) -> None:
        self.segment = aids.segmenter
        self.topology = TopologyLoss(self.settings.patch_size)

    def schedule(self, fraction: float) -> float:
        """Each phase starts at the full rate, and drops to a tenth halfway through."""
        start = self.settings.topology_start
        within_phase = fraction / start if fraction < start else (fraction - start) / (1 - start)
        return super().schedule(within_phase)

    def generator_terms(self, batch: Batch, output: Tensor, progress: Progress) -> dict[str, Tensor]:
        if progress.fraction < self.settings.topology_start or not self.settings.lambda_topo:
            return super().generator_terms(batch, output, progress)
        if output.is_cuda:  # the CPU finds the diagrams while the GPU works on the other terms
            finish = self.begin_topology(batch.low, output, batch.names)
            terms = super().generator_terms(batch, output, progress)
        else:
            # A map's last bits can depend on its image's place in the batch. So that a resumed run is
            # exact, a CPU makes the inputs' maps again, and the loss recognises them by their values.
            terms = super().generator_terms(batch, output, progress)
            finish = self.begin_topology(batch.low, output, names=())
        topology = self.settings.lambda_topo * finish()
        if progress.logged:
            others = torch.stack(list(terms.values())).sum()
            progress.notes["topology_gradient_ratio"] = self.pull(topology) / self.pull(others)
        return terms | {"topology": topology}

    def begin_topology(self, low: Tensor, output: Tensor, names: Sequence[Hashable]) -> Callable[[], Tensor]:
        with torch.no_grad():
            vessels = None if self.topology.knows(names) else self.segment(low)
        return self.topology.begin(self.segment(output), vessels, names)

    def pull(self, loss: Tensor) -> Tensor:
        """The norm of the gradient of `loss` on the generator's parameters."""
        gradients = torch.autograd.grad(loss, list(self.generator.parameters()), retain_graph=True)
        return torch.nn.utils.get_total_norm(gradients)
