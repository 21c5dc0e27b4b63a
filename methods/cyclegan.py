"""CycleGAN, as the TPOT authors' group runs it: with OTRE's generator, in both directions.

The released code empties the history of fakes every 1,000 samples. Here it lasts the whole training.
"""

from collections.abc import Iterator

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import l1_loss
from torch.optim import Optimizer, RMSprop

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.nn.critic import PatchGAN, judged
from fundusbench.nn.generator import Generator
from fundusbench.nn.losses import least_squares, step_decay
from fundusbench.settings import MixedPrecisionSettings

META = {
    "label": "CycleGAN",
    "supervision": "unpaired",
    "citation": "as run in Retinal-Research/OTE-GAN",
    "spans_batch": "its judges draw from a history of fakes",
}


class Settings(MixedPrecisionSettings):
    samples: PositiveInt = 400_000  # 200 epochs of 2,000
    batch_size: PositiveInt = 4
    match_grade: bool = True
    widths: tuple[PositiveInt, PositiveInt, PositiveInt] = (80, 128, 176)
    critic_width: PositiveInt = 64
    generator_rate: PositiveFloat = 0.5  # as a share of the discriminators' `learning_rate`
    lambda_cycle: NonNegativeFloat = 10
    lambda_idt: NonNegativeFloat = 5
    history: PositiveInt = 50


class History(nn.Module):
    """Earlier fakes, so that a discriminator does not forget them. Buffers keep them in checkpoints."""

    images: Tensor

    def __init__(self, length: int, size: int) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(length, 3, size, size))

    def forward(self, fakes: Tensor, seen: int) -> Tensor:
        """`seen` fakes came before these. Once full, each is swapped for a stored one half the time."""
        shown = fakes.detach().clone()
        for index, fake in enumerate(fakes.detach()):
            if seen + index < len(self.images):
                self.images[seen + index] = fake
            elif torch.rand(()) < 0.5:
                slot = int(torch.randint(len(self.images), ()))
                shown[index] = self.images[slot]
                self.images[slot] = fake
        return shown


class Method(Trainable):
    # The histories hold near copies of patients' photographs, which must not travel with the weights.
    training_only = ("inverse", "clean_judge", "low_judge", "clean_history", "low_history")

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        self.generator, self.inverse = (Generator(settings.widths, spectral=False) for _ in range(2))
        self.clean_judge, self.low_judge = (PatchGAN(settings.critic_width) for _ in range(2))
        self.clean_history, self.low_history = (History(settings.history, size) for _ in range(2))

    def enhance(self, low: Tensor) -> Tensor:
        return self.generator(low).clamp(0, 1)

    def optimizers(self) -> dict[str, Optimizer]:
        rate = self.settings.learning_rate
        generators = [*self.generator.parameters(), *self.inverse.parameters()]
        return {
            "generators": RMSprop(generators, rate * self.settings.generator_rate),
            "clean_judge": RMSprop(self.clean_judge.parameters(), rate),
            "low_judge": RMSprop(self.low_judge.parameters(), rate),
        }

    def schedule(self, fraction: float) -> float:
        return step_decay(fraction)

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        x, y = batch.low, batch.clean
        fake_y, same_y = self.generator(torch.cat([x, y])).chunk(2)
        fake_x, same_x = self.inverse(torch.cat([y, x])).chunk(2)
        fooled = least_squares(self.clean_judge(fake_y), True) + least_squares(self.low_judge(fake_x), True)
        cycle = l1_loss(self.inverse(fake_y), x) + l1_loss(self.generator(fake_x), y)
        identity = l1_loss(same_x, x) + l1_loss(same_y, y)
        terms = {
            "adversarial": fooled / 2,
            "cycle": self.settings.lambda_cycle * cycle / 2,
            "identity": self.settings.lambda_idt * identity / 2,
        }
        yield "generators", terms

        seen = progress.step * len(x)
        yield "clean_judge", judged(self.clean_judge, y, self.clean_history(fake_y, seen))
        yield "low_judge", judged(self.low_judge, x, self.low_history(fake_x, seen))
