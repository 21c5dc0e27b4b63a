"""The topology loss: Eq. 3 and 4 of the TPOT paper.

Each tile of a map is filtered from its highest value down, with 8-connected components. The loss is
the squared 2-Wasserstein distance between the persistence diagrams of two maps, over components
and loops. Persistence and matching only choose pixels; the gradient enters through their values.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from gudhi.sklearn.cubical_persistence import CubicalPersistence
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

Values = NDArray[np.floating]
Pixels = NDArray[np.int64]

SPARE_BITS = 29  # of a float32 that has been widened to float64
INDEX_MASK = (1 << SPARE_BITS) - 1
PERSISTENCE = CubicalPersistence(homology_dimensions=[0, 1]).fit(None)


class Matching(NamedTuple):
    """Rows of (birth pixel, death pixel), as indices into the flattened maps."""

    moved: Pixels  # points of the prediction that have a partner
    partners: Pixels  # those partners in the target, row for row
    surplus: Pixels  # points of the prediction without one
    missing: Pixels  # points of the target without one


def tag(maps: Values) -> Values:
    """Negate `maps` for a sublevel filtration, and write each pixel's index into its spare bits.

    gudhi's fast 2-D algorithm returns values and no pixels. Tagged values name their own pixels.
    """
    if maps.size > INDEX_MASK:
        raise ValueError(f"a batch may hold at most {INDEX_MASK:,} pixels, not {maps.size:,}")
    # The floor keeps tagged zeros from being subnormal, which a CPU may be set to flush to zero.
    wide = np.maximum(maps.astype(np.float32), np.finfo(np.float32).tiny).astype(np.float64)
    return -(wide.view(np.int64) | np.arange(maps.size).reshape(maps.shape)).view(np.float64)


def critical_pixels(tagged: Values, threshold: float) -> list[Pixels]:
    """The finite pairs of one tagged tile that persist longer than `threshold`: components, then loops."""
    diagrams = []
    for points in PERSISTENCE.transform([tagged])[0]:
        lifetime = points[:, 1] - points[:, 0]
        lasting = points[(lifetime > threshold) & np.isfinite(lifetime)]
        diagrams.append(lasting.astype(np.float64, copy=False).view(np.int64) & INDEX_MASK)
    return diagrams


def assign(points: Values, targets: Values) -> tuple[Pixels, Pixels]:
    """The rows of two diagrams that the cheapest assignment pairs. The others go to the diagonal."""
    alone, alone_target = (np.square(rows[:, 0] - rows[:, 1]) / 2 for rows in (points, targets))
    together = np.square(points[:, None] - targets).sum(2)
    # Counting only what a pair saves makes the problem n×m, instead of (n + m)×(n + m).
    saving = np.maximum(alone[:, None] + alone_target - together, 0)
    rows, columns = linear_sum_assignment(saving, maximize=True)
    worthwhile = saving[rows, columns] > 0
    return rows[worthwhile], columns[worthwhile]


def match_tile(maps: Values, threshold: float, tiles: Values) -> list[Matching]:
    """Match a prediction's tile with its target's, in each dimension."""
    matchings = []
    for ours, theirs in zip(*(critical_pixels(tile, threshold) for tile in tiles), strict=True):
        rows, columns = assign(maps.take(ours), maps.take(theirs))
        unmatched = np.delete(ours, rows, 0), np.delete(theirs, columns, 0)
        matchings.append(Matching(ours[rows], theirs[columns], *unmatched))
    return matchings


class TopologyLoss(nn.Module):
    """Summed over tiles and averaged over the batch. The target is a constant.

    Points that persist for `threshold` or less are ignored.
    """

    def __init__(self, patch_size: int = 65, threshold: float = 0.03) -> None:
        super().__init__()
        if patch_size < 1:
            raise ValueError(f"patch_size must be at least 1, not {patch_size}")
        self.patch_size, self.threshold = patch_size, threshold

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Both are N×1×H×W, from 0 to 1."""
        if prediction.shape != target.shape or prediction.ndim != 4 or prediction.shape[1] != 1:
            raise ValueError(f"need two N×1×H×W maps, not {list(prediction.shape)} and {list(target.shape)}")
        precision = torch.promote_types(prediction.dtype, torch.float32)
        both = torch.stack([prediction[:, 0].to(precision), target[:, 0].detach().to(precision)])
        maps = both.detach().cpu().numpy()
        if not np.isfinite(maps).all():  # gudhi cannot order NaNs; let the caller see them instead
            return both.sum() * torch.nan

        matching, peaks = self.match(maps)
        moved, partners, surplus, missing, summits = (
            both.take(torch.from_numpy(pixels).to(both.device)) for pixels in (*matching, peaks)
        )
        to_partners = (moved - partners).square().sum() + summits.diff().square().sum()
        to_diagonal = torch.cat([surplus, missing]).diff().square().sum() / 2
        return (to_partners + to_diagonal) / len(prediction)

    def match(self, maps: Values) -> tuple[Matching, Pixels]:
        """For 2×N×H×W maps: the matching, and each tile's two maxima, whose components never die."""
        tagged, side = tag(maps), self.patch_size
        _, count, height, width = maps.shape
        corners = product(range(count), range(0, height, side), range(0, width, side))
        tiles = [tagged[:, image, top : top + side, left : left + side] for image, top, left in corners]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # gudhi releases the GIL
            found = pool.map(partial(match_tile, maps, self.threshold), tiles)
            parts = zip(*(matching for tile in found for matching in tile), strict=True)
        peaks = np.array([tile.min((1, 2)) for tile in tiles]).view(np.int64) & INDEX_MASK
        return Matching(*map(np.concatenate, parts)), peaks
