"""WGAN with a gradient penalty, and no transport cost.

No code was released for this row. It takes OTT-GAN's networks and rates, and the customary five
batches for the critic per update of the generator.
"""

from pydantic import PositiveInt

from fundusbench.nn.wasserstein import WassersteinGAN, WassersteinSettings

META = {"label": "WGAN", "supervision": "unpaired", "citation": "as cited by Dong et al., ISBI 2025"}


class Settings(WassersteinSettings):
    batch_size: PositiveInt = 12
    critic_updates: PositiveInt = 5


class Method(WassersteinGAN):
    pass
