"""OTT-GAN: optimal transport with the root-mean-square change of the pixels as its cost."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from fundusbench.method import Batch, Progress
from fundusbench.nn.wasserstein import WassersteinGAN, WassersteinSettings

META = {
    "label": "OTT-GAN",
    "supervision": "unpaired",
    "citation": "Wang et al. (Retinal-Research/OTE-GAN)",
    "spans_batch": "its cost is the root of a mean over the batch",
}


class Settings(WassersteinSettings):
    batch_size: PositiveInt = 10
    match_grade: bool = True
    lambda_transport: NonNegativeFloat = 30


class Method(WassersteinGAN):
    def costs(self, batch: Batch, output: Tensor, progress: Progress) -> dict[str, Tensor]:
        # One root over the whole batch. Unlike sqrt, a norm has a finite gradient at zero.
        change = (output - batch.low).norm() / output.numel() ** 0.5
        return {"transport": self.settings.lambda_transport * change}
