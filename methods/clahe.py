"""Control: contrast-limited adaptive histogram equalisation of the lightness in CIELAB."""

import cv2
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from fundusbench.method import Enhancer
from fundusbench.nn.tensors import to_images, to_tensor
from fundusbench.settings import Strict

META = {"label": "CLAHE", "supervision": "control"}


class Settings(Strict):
    clip_limit: PositiveFloat = 2.0
    tiles: PositiveInt = 8  # along each side


class Method(Enhancer):
    masks_output = True  # equalisation would lift the black corners

    def enhance(self, low: Tensor) -> Tensor:
        clahe = cv2.createCLAHE(self.settings.clip_limit, (self.settings.tiles,) * 2)
        images = to_images(low)
        for image in images:
            lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
            lab[..., 0] = clahe.apply(lab[..., 0])
            image[:] = cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
        return to_tensor(images, low.device)
