"""OTRE-GAN: optimal transport with MS-SSIM as its cost, and an identity term.

The weights are those released for synthetic degradation. The optional test-time refinement is left
out: its released scripts pick the iterate by the ground truth, and the TPOT paper's row uses none.
"""

from pydantic import NonNegativeFloat, PositiveInt

from fundusbench.nn.wasserstein import StructuralGAN, WassersteinSettings

META = {"label": "OTRE-GAN", "supervision": "unpaired", "citation": "Zhu et al. (Retinal-Research/OTRE)"}


class Settings(WassersteinSettings):
    samples: PositiveInt = 1_200_000  # 200 epochs of 6,000
    batch_size: PositiveInt = 12
    match_grade: bool = True
    spectral_norm: bool = True
    lambda_ssim: NonNegativeFloat = 60
    lambda_idt: NonNegativeFloat = 20


class Method(StructuralGAN):
    pass
