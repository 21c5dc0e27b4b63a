"""The Wasserstein GAN that five methods share. They differ in the generator's costs."""

from collections.abc import Iterator

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.optim import Optimizer, RMSprop

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.nn.critic import Critic
from fundusbench.nn.generator import Generator
from fundusbench.nn.losses import ms_ssim, step_decay
from fundusbench.settings import MixedPrecisionSettings


class WassersteinSettings(MixedPrecisionSettings):
    widths: tuple[PositiveInt, PositiveInt, PositiveInt] = (80, 128, 176)
    spectral_norm: bool = False
    critic_width: PositiveInt = 64
    critic_updates: PositiveInt = 1  # batches per update of the generator
    generator_rate: PositiveFloat = 0.5  # as a share of the critic's `learning_rate`
    lambda_penalty: NonNegativeFloat = 10


class WassersteinGAN(Trainable):
    training_only = ("critic",)

    def __init__(self, settings: WassersteinSettings, size: int) -> None:
        super().__init__(settings, size)
        self.generator = Generator(settings.widths, settings.spectral_norm)
        self.critic = Critic(settings.critic_width, size)

    def enhance(self, low: Tensor) -> Tensor:
        return self.generator(low).clamp(0, 1)

    def costs(self, batch: Batch, output: Tensor, progress: Progress) -> dict[str, Tensor]:
        """The generator's weighted loss terms, other than the adversarial one."""
        return {}

    def optimizers(self) -> dict[str, Optimizer]:
        rate = self.settings.learning_rate
        return {
            "critic": RMSprop(self.critic.parameters(), rate),
            "generator": RMSprop(self.generator.parameters(), rate * self.settings.generator_rate),
        }

    def schedule(self, fraction: float) -> float:
        return step_decay(fraction)

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        generators_turn = (progress.step + 1) % self.settings.critic_updates == 0
        # The critic's steps leave the generator as it is, so one forward pass serves all three.
        with torch.set_grad_enabled(generators_turn):
            output = self.enhance(batch.low)
        fake, real = output.detach(), batch.clean

        fake_score, real_score = self.critic(torch.cat([fake, real])).chunk(2)
        yield "critic", {"wasserstein": fake_score.mean() - real_score.mean()}
        yield "critic", {"penalty": self.settings.lambda_penalty * self.gradient_penalty(fake, real)}
        if generators_turn:
            yield "generator", self.generator_terms(batch, output, progress)

    def generator_terms(self, batch: Batch, output: Tensor, progress: Progress) -> dict[str, Tensor]:
        return {"adversarial": -self.critic(output).mean(), **self.costs(batch, output, progress)}

    def gradient_penalty(self, fake: Tensor, real: Tensor) -> Tensor:
        mixed = fake.lerp(real, torch.rand(len(fake), 1, 1, 1, device=fake.device)).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(mixed).sum(), mixed, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()


class StructuralGAN(WassersteinGAN):
    """Eq. 2 of the TPOT paper: MS-SSIM is both the transport cost and the identity cost."""

    def costs(self, batch: Batch, output: Tensor, progress: Progress) -> dict[str, Tensor]:
        return {
            "transport": self.settings.lambda_ssim * (1 - ms_ssim(output, batch.low)),
            "identity": self.settings.lambda_idt * (1 - ms_ssim(self.enhance(batch.clean), batch.clean)),
        }
