"""Finding where a photograph holds no signal. A method would paint retina there, so it has no say there."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.filters import Floats, blurred, local_mean
from fundusbench.data.images import Image
from fundusbench.restoring.view import Region, View, distance_to, feathered, without_specks

CLIPPED, DARK, UNLIT, BLACK = 248, 40, 6, 1.5  # grey levels
SHADOW, VEILED, LIT = 0.3, 0.5, 0.75  # shares of the level that a tenth of the field exceeds
PALE = 60  # grey levels above the field's median, in a pixel's darkest channel
FLAT = 0.1  # grey levels of detail
NOISE = 0.18  # the detail that white noise gives, for each grey level that it leaves in the finest band
WINDOW = 6  # σ of the neighbourhood in which detail is measured
PENUMBRA = 64  # how far from a shadow the method regains all its say, if the field is not lit before that


@dataclass(frozen=True)
class NoSignal:
    glare: Region
    shadow: Region
    field: Region
    light: Floats  # 1 where the field is well lit

    @property
    def shares(self) -> tuple[float, float]:
        """Of the field: lost to glare, and lost to shadow."""
        area = max(int(self.field.sum()), 1)
        return float(self.glare.sum() / area), float(self.shadow.sum() / area)

    def glare_weight(self, before: Image, after: Image) -> Floats:
        """1 in the glare. It fades over what the method darkened nearby, and so makes no dark halo."""
        old, new = (blurred(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 1) for image in (before, after))
        near = np.maximum(feathered(self.glare, 4), 2.5 * local_mean(self.glare, self.field, 10))
        core = distance_to(self.field & ~self.glare) > 4
        return np.maximum(np.minimum(near, 1) * np.clip((old - new) / 8, 0, 1), core & self.glare)

    def shadow_weight(self) -> Floats:
        """1 in the shadow. It fades as the light returns: an edge of its own would look like a lesion's."""
        edge = max(SHADOW, float(np.percentile(self.light[self.shadow], 90)))
        dimness = np.clip((LIT - local_mean(self.light, self.field, WINDOW)) / max(LIT - edge, 0.1), 0, 1)
        return np.maximum(feathered(self.shadow, 4), feathered(self.shadow, PENUMBRA) * dimness)


def find_no_signal(view: View) -> NoSignal:
    """Glare is clipped, or flat and pale. Deep shadow is black, or flat and either dark or grey."""
    field = view.interior(1)
    if not field.any():
        return NoSignal(field, field, field, np.ones(field.shape, np.float32))
    red, green, blue = cv2.split(view.image)
    brightest = local_mean(cv2.max(cv2.max(red, green), blue), field, 2)
    darkest = local_mean(cv2.min(cv2.min(red, green), blue), field, 2)
    light = brightest / np.maximum(np.percentile(brightest[field], 90), BLACK)
    details = [detail(red), detail(green)]

    def flat_part(region: Region) -> Region:
        """The region's own edge counts as detail, so its core is judged, and then grown back."""
        core = distance_to(~(region & field)) > 1.25 * WINDOW
        if not core.any():
            return core
        flat = core & (np.maximum(*(local_mean(each, core, WINDOW) for each in details)) < FLAT)
        return region & (distance_to(without_specks(flat, 5)) < 2.5 * WINDOW)

    glare = (cv2.min(red, green) >= CLIPPED) | flat_part(darkest > np.median(darkest[field]) + PALE)
    redness = local_mean(cv2.subtract(red, green), field, 2)  # stray light fills a shadow with grey
    veiled = (light < VEILED) & (redness < 0.15 * np.percentile(redness[field], 75))
    shadow = without_specks(brightest < BLACK, 5) | flat_part(veiled | (light < SHADOW) & (brightest < DARK))
    if brightest[field].max() < UNLIT and flat_part(field)[field].all():
        shadow = field
    return NoSignal(without_specks(glare & field, 3), without_specks(shadow & field, 3), field, light)


def detail(level: NDArray) -> Floats:
    """The contrast at the scale of vessels, less what noise explains, in grey levels."""
    smooth = blurred(level, 1)
    band = smooth - blurred(smooth, 1.5)
    band -= blurred(band, 2)  # a second difference, which the slope of a shadow does not pass
    return np.asarray(np.abs(band) - NOISE * np.abs(level - smooth), np.float32)
