"""Persistence with its critical pixels, by the released code's route and by cripser."""

import gudhi
import numpy as np

from fundusbench.topology import Pixels, TopologyLoss, Values


def by_cofaces(tile: Values) -> list[Pixels]:
    """The birth and death pixel of each finite pair, for components and for loops."""
    complex_ = gudhi.CubicalComplex(dimensions=tile.shape[::-1], top_dimensional_cells=tile.ravel())
    complex_.persistence(homology_coeff_field=2, min_persistence=0)
    finite, _ = complex_.cofaces_of_persistence_pairs()
    return [*finite, np.empty((0, 2), int), np.empty((0, 2), int)][:2]


def by_cripser(tile: Values) -> Values:
    import cripser  # here, so that `benchmarks.gpu` runs without it

    return cripser.compute_ph(tile, filtration="T", maxdim=1)


class CofaceLoss(TopologyLoss):
    """Our loss, with its persistence by the released code's route, and anew for every target."""

    def __init__(self, patch_size: int) -> None:
        super().__init__(patch_size)
        self.persistence = lambda tiles: list(map(self.of_tile, tiles))
        self.room = 0

    def of_tile(self, tile: Values) -> list[Values]:
        finite = (tile.take(pairs) for pairs in by_cofaces(tile))
        components, loops = (points[np.diff(points)[:, 0] > self.threshold] for points in finite)
        return [np.vstack([components, [tile.min(), np.inf]]), loops]  # type: ignore[type-var, list-item]
