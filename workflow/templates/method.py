"""A few dilated convolutions that correct the input, trained on pairs."""

from collections.abc import Iterator

from torch import Tensor, nn, optim

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.settings import TrainingSettings

META = {"label": "my_method", "supervision": "paired"}  # or "unpaired"


class Settings(TrainingSettings):
    learning_rate: float = 2e-3
    width: int = 16


class Method(Trainable):
    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        self.network = nn.Sequential(nn.Conv2d(3, settings.width, 3, padding=1), nn.ReLU())
        for reach in (2, 4, 8, 16):
            self.network.append(nn.Conv2d(settings.width, settings.width, 3, padding=reach, dilation=reach))
            self.network.append(nn.ReLU())
        self.network.append(nn.Conv2d(settings.width, 3, 1))

    def enhance(self, low: Tensor) -> Tensor:  # N×3×H×W, RGB, 0 to 1
        return (low * (1 + self.network(low))).clamp(0, 1)

    def optimizers(self) -> dict[str, optim.Optimizer]:
        return {"network": optim.Adam(self.parameters(), self.settings.learning_rate)}

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        yield "network", {"l1": (self.enhance(batch.low) - batch.clean).abs().mean()}
