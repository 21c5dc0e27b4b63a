"""The topology loss: Eq. 3 and 4 of the TPOT paper.

Each tile of a map is filtered from its highest value down, with 8-connected components. The loss is
the squared 2-Wasserstein distance between the persistence diagrams of two maps, over components
and loops. Persistence and matching only choose pixels; the gradient enters through their values.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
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
        raise ValueError(f"two maps may hold at most {INDEX_MASK:,} pixels, not {maps.size:,}")
    # The floor keeps tagged zeros from being subnormal, which a CPU may be set to flush to zero.
    wide = np.minimum(-maps.astype(np.float32, copy=False), -np.finfo(np.float32).tiny).astype(np.float64)
    wide.view(np.int64)[...] |= np.arange(maps.size).reshape(maps.shape)
    return wide


def untag(values: Values) -> Pixels:
    return values.view(np.int64) & INDEX_MASK


def assign(points: Values, targets: Values) -> tuple[Pixels, Pixels]:
    """The rows of two diagrams that the cheapest assignment pairs. The others go to the diagonal.

    A point is given as (birth + death, birth − death). Counting only what a pair saves, against sending
    both to the diagonal, makes the problem n×m instead of (n + m)×(n + m).
    """
    cost = np.square(points[:, :1] - targets[:, 0]) - 2 * points[:, 1:] * targets[:, 1]
    rows, columns = linear_sum_assignment(np.minimum(cost, 0, out=cost))
    worthwhile = cost[rows, columns] < 0
    return rows[worthwhile], columns[worthwhile]


def match_diagrams(maps: Values, diagrams: Sequence[Values], threshold: float) -> Matching:
    """`diagrams` alternates between a tile of the prediction and the same tile of the target."""
    tagged = np.concatenate(diagrams)
    lifetime = tagged[:, 1] - tagged[:, 0]
    lasting = np.flatnonzero((lifetime > threshold) & np.isfinite(lifetime))  # gudhi keeps all in thin tiles
    pixels, starts = (
        untag(tagged[lasting]),
        lasting.searchsorted(np.cumsum([0, *map(len, diagrams)])).tolist(),
    )
    points = maps.take(pixels) @ np.array([[1.0, 1.0], [1.0, -1.0]])
    pairs = []
    for ours, theirs, end in zip(starts[::2], starts[1::2], starts[2::2], strict=False):
        rows, columns = assign(points[ours:theirs], points[theirs:end])
        pairs.append((rows + ours, columns + theirs))
    moved, partners = map(np.concatenate, zip(*pairs, strict=True))
    alone = np.delete(pixels, np.concatenate([moved, partners]), 0)
    predicted = alone[:, 0] < maps[0].size
    return Matching(pixels[moved], pixels[partners], alone[predicted], alone[~predicted])


class TopologyLoss(nn.Module):
    """Summed over tiles and averaged over the batch. The target is a constant.

    Points that persist for `threshold` or less are ignored.
    """

    def __init__(self, patch_size: int = 65, threshold: float = 0.03) -> None:
        super().__init__()
        if patch_size < 1:
            raise ValueError(f"patch_size must be at least 1, not {patch_size}")
        self.patch_size, self.threshold = patch_size, threshold
        self.persistence = CubicalPersistence([0, 1], min_persistence=threshold).fit(None).transform

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Both are N×1×H×W, from 0 to 1."""
        if prediction.shape != target.shape or prediction.ndim != 4 or prediction.shape[1] != 1:
            raise ValueError(f"need two N×1×H×W maps, not {list(prediction.shape)} and {list(target.shape)}")
        precision = torch.promote_types(prediction.dtype, torch.float32)
        both = torch.stack([prediction[:, 0].to(precision), target[:, 0].detach().to(precision)], 1)
        maps = both.detach().cpu().numpy()
        if not np.isfinite(maps.sum()):  # gudhi cannot order NaNs; let the caller see them instead
            return both.sum() * torch.nan

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # gudhi and SciPy release the GIL
            found = enumerate(pool.map(self.differences, maps))
            ends = zip(
                *((whole + n * maps[0].size, half + n * maps[0].size) for n, (whole, half) in found),
                strict=True,
            )
            to_partners, to_diagonal = map(np.concatenate, ends)
        pixels = torch.from_numpy(np.concatenate([to_partners, to_diagonal])).to(both.device)
        squares = both.take(pixels).diff().square()
        return (squares[: len(to_partners)].sum() + squares[len(to_partners) :].sum() / 2) / len(prediction)

    def differences(self, maps: Values) -> tuple[Pixels, Pixels]:
        """The pairs of pixels whose squared differences make up the loss: in full, and by half."""
        matchings, peaks = self.match(maps)
        moved, partners, surplus, missing = map(np.concatenate, zip(*matchings, strict=True))
        to_partners = np.stack([moved.ravel(), partners.ravel()], 1)
        return np.concatenate([to_partners, peaks]), np.concatenate([surplus, missing])

    def match(self, maps: Values) -> tuple[list[Matching], Pixels]:
        """For a 2×H×W prediction and target: each dimension's matching, and each tile's two maxima.

        The components of the maxima never die, so they are in no diagram.
        """
        tagged, side = tag(maps), self.patch_size
        corners = product(range(0, maps.shape[1], side), range(0, maps.shape[2], side))
        tiles = [
            each[top : top + side, left : left + side].copy() for top, left in corners for each in tagged
        ]
        components, loops = zip(*self.persistence(tiles), strict=True)
        peaks = np.concatenate(components)
        matchings = [match_diagrams(maps, diagrams, self.threshold) for diagrams in (components, loops)]
        return matchings, untag(peaks[np.isinf(peaks[:, 1]), 0]).reshape(-1, 2)
