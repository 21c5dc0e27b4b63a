"""The topology loss: Eq. 3 and 4 of the TPOT paper.

Each tile of a map is filtered from its highest value down, with 8-connected components. The loss is
the squared 2-Wasserstein distance between the persistence diagrams of two maps, over components
and loops. Persistence and matching only choose pixels; the gradient enters through their values.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from gudhi.sklearn.cubical_persistence import CubicalPersistence
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from fundusbench.util.transfers import fetch, send

Values = NDArray[np.floating]
Indices = NDArray[np.int64]
Pixels = Indices  # into a flattened map

SPARE_BITS = 29  # of a float32 that has been widened to float64
INDEX_MASK = (1 << SPARE_BITS) - 1
MOST_REMEMBERED = 2**28  # bytes of targets' diagrams; the paper's 5,000 inputs need about half of it
BYTES_PER_ENTRY = 1024  # Python's own, beside the arrays' contents


class Diagrams(NamedTuple):
    """All the persistence diagrams of one map: each tile's components, then each tile's loops."""

    pixels: Pixels  # a row of (birth, death) for each point
    points: Values  # the map's values there
    starts: Indices  # each diagram's first row, and the end of the last
    peaks: Pixels  # each tile's maximum. Its component never dies, so it is in no diagram.
    heights: Values  # the map's values there

    def by_dimension(self) -> Iterator["Diagrams"]:
        tiles = len(self.peaks)
        for starts in (self.starts[: tiles + 1], self.starts[tiles:]):
            rows = slice(starts[0], starts[-1])
            yield self._replace(pixels=self.pixels[rows], points=self.points[rows], starts=starts - starts[0])


class Matching(NamedTuple):
    """Rows of (birth pixel, death pixel), as indices into the flattened prediction and target together."""

    moved: Pixels  # points of the prediction that have a partner
    partners: Pixels  # those partners in the target, row for row
    surplus: Pixels  # points of the prediction without one
    missing: Pixels  # points of the target without one


class Charges(NamedTuple):
    """What one prediction is charged for."""

    moved: Pixels  # those of points that have a partner in the target, and the peaks
    goals: Values  # the target's value for each of them
    surplus: Pixels  # rows of (birth, death), for points of the prediction without a partner
    missing: Values  # rows of (birth, death), for points of the target without one


def tag(values: Values, first: int) -> Values:
    """Negate a map for a sublevel filtration, and number its pixels from `first` in their spare bits.

    gudhi's fast 2-D algorithm returns values and no pixels. Tagged values name their own pixels.
    """
    # The floor keeps tagged zeros from being subnormal, which a CPU may be set to flush to zero.
    wide = np.minimum(-values.astype(np.float32, copy=False), -np.finfo(np.float32).tiny).astype(np.float64)
    wide.view(np.int64)[...] |= np.arange(first, first + values.size).reshape(values.shape)
    return wide


def untag(tagged: Values, first: int) -> Pixels:
    return (tagged.view(np.int64) & INDEX_MASK) - first


def assign(points: Values, targets: Values) -> tuple[Indices, Indices]:
    """The points of two diagrams that the cheapest assignment pairs. The others go to the diagonal.

    Each is 2×n, with the rows birth + death and birth − death. Counting only what a pair saves, against
    sending both to the diagonal, makes the problem n×m instead of (n + m)×(n + m).
    """
    cost = np.subtract.outer(points[0], targets[0])
    cost *= cost
    cost -= np.multiply.outer(2 * points[1], targets[1])
    rows, columns = linear_sum_assignment(np.minimum(cost, 0, out=cost))
    worthwhile = cost[rows, columns] < 0
    return rows[worthwhile], columns[worthwhile]


def paired_rows(prediction: Diagrams, target: Diagrams) -> tuple[Indices, Indices]:
    """Each diagram is matched with the target's of the same tile and dimension."""
    ours, theirs = (np.array([[1.0, 1.0], [1.0, -1.0]]) @ each.points.T for each in (prediction, target))
    spans = zip(pairwise(prediction.starts.tolist()), pairwise(target.starts.tolist()), strict=True)
    pairs = []
    for (our_start, our_end), (their_start, their_end) in spans:
        rows, columns = assign(ours[:, our_start:our_end], theirs[:, their_start:their_end])
        pairs.append((rows + our_start, columns + their_start))
    moved, partners = map(np.concatenate, zip(*pairs, strict=True))
    return moved, partners


def charges(prediction: Diagrams, target: Diagrams) -> Charges:
    moved, partners = paired_rows(prediction, target)
    return Charges(
        moved=np.concatenate([prediction.pixels[moved].ravel(), prediction.peaks]),
        goals=np.concatenate([target.points[partners].ravel(), target.heights]),
        surplus=np.delete(prediction.pixels, moved, 0),
        missing=np.delete(target.points, partners, 0),
    )


def squared_distance(maps: Tensor, charged: Sequence[Charges]) -> Tensor:
    """Summed over the N×H×W predictions. An unmatched point pays for its distance to the diagonal."""
    firsts = range(0, maps.numel(), maps[0].numel())
    moved = np.concatenate([each.moved + first for each, first in zip(charged, firsts, strict=True)])
    surplus = np.concatenate([each.surplus + first for each, first in zip(charged, firsts, strict=True)])
    goals = np.concatenate([each.goals for each in charged])
    missing = np.concatenate([each.missing for each in charged])

    values = maps.take(send(torch.from_numpy(np.concatenate([moved, surplus.ravel()])), maps.device))
    to_partners = (values[: len(moved)] - send(torch.from_numpy(goals), maps.device)).square().sum()
    lifetimes = values[len(moved) :].view(-1, 2).diff()
    return to_partners + (lifetimes.square().sum() + float(np.square(np.diff(missing)).sum())) / 2


class TopologyLoss(nn.Module):
    """Summed over tiles and averaged over the batch. The target is a constant.

    Points that persist for `threshold` or less are ignored. A target's diagrams are found only once.
    """

    def __init__(self, patch_size: int = 65, threshold: float = 0.03) -> None:
        super().__init__()
        if patch_size < 1:
            raise ValueError(f"patch_size must be at least 1, not {patch_size}")
        self.patch_size, self.threshold = patch_size, threshold
        self.persistence = CubicalPersistence([0, 1], min_persistence=threshold).fit(None).transform
        self.remembered: dict[Hashable, Diagrams] = {}
        self.room = MOST_REMEMBERED

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Both are N×1×H×W, from 0 to 1."""
        return self.begin(prediction, target)()

    def knows(self, names: Sequence[Hashable]) -> bool:
        """Whether `begin` can do without the targets of these names."""
        return bool(names) and all(name in self.remembered for name in names)

    def begin(
        self, prediction: Tensor, target: Tensor | None, names: Sequence[Hashable] = ()
    ) -> Callable[[], Tensor]:
        """Start the maps on their way to the CPU. Call the result for the loss.

        What is queued on a GPU in between runs while the CPU finds the diagrams. Targets are recognised by
        their `names`, or else by their values. `target` may be None if the loss `knows` all the names.
        """
        shapes = [list(each.shape) for each in (prediction, target) if each is not None]
        if shapes[0] != shapes[-1] or prediction.ndim != 4 or prediction.shape[1] != 1:
            raise ValueError(f"need two N×1×H×W maps, not {shapes[0]} and {shapes[-1]}")
        if (pixels := 2 * prediction[0].numel()) > INDEX_MASK:
            raise ValueError(f"two maps may hold at most {INDEX_MASK:,} pixels, not {pixels:,}")
        if target is None and not self.knows(names):
            raise ValueError("the target may be left out only if all its names have been seen before")
        maps = prediction[:, 0].to(torch.promote_types(prediction.dtype, torch.float32))
        both = maps.detach() if target is None else torch.cat([maps, target[:, 0].to(maps.dtype)]).detach()
        arrived = fetch(both.contiguous())

        def finish() -> Tensor:
            values = arrived().numpy()
            if not np.isfinite(values.sum()):  # gudhi cannot order NaNs; let the caller see them instead
                return maps.sum() * torch.nan
            predictions, targets = np.split(values, [len(maps)])
            return squared_distance(maps, self.compare(predictions, targets, names)) / len(maps)

        return finish

    def compare(self, predictions: Values, targets: Values, names: Sequence[Hashable]) -> list[Charges]:
        def one(index: int) -> tuple[Hashable, Diagrams, Charges]:
            name = names[index] if names else content_name(targets[index])
            theirs = self.remembered.get(name) or self.diagrams(targets[index], first=targets[index].size)
            return name, theirs, charges(self.diagrams(predictions[index]), theirs)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # gudhi and SciPy release the GIL
            found = list(pool.map(one, range(len(predictions))))
        for name, theirs, _ in found:
            self.remember(name, theirs)
        return [charged for *_, charged in found]

    def remember(self, name: Hashable, diagrams: Diagrams) -> None:
        """Nothing is evicted: epochs visit every target in turn, so the newest is no likelier to return."""
        size = BYTES_PER_ENTRY + sum(array.nbytes for array in diagrams)
        if name not in self.remembered and size <= self.room:
            self.remembered[name] = diagrams
            self.room -= size

    def diagrams(self, values: Values, first: int = 0) -> Diagrams:
        """Of one H×W map, whose pixels are tagged from `first` on."""
        tagged, side = tag(values, first), self.patch_size
        corners = product(range(0, values.shape[0], side), range(0, values.shape[1], side))
        tiles = [tagged[top : top + side, left : left + side].copy() for top, left in corners]
        components, loops = zip(*self.persistence(tiles), strict=True)
        points = np.concatenate(components + loops)
        lifetime = points[:, 1] - points[:, 0]
        endless = np.isinf(lifetime)
        lasting = np.flatnonzero((lifetime > self.threshold) & ~endless)  # gudhi keeps all in thin tiles
        starts = lasting.searchsorted(np.cumsum([0, *map(len, components + loops)]))
        pixels, peaks = untag(points[lasting], first), untag(points[endless, 0], first)
        return Diagrams(pixels, values.take(pixels), starts, peaks, values.take(peaks))

    def match(self, maps: Values) -> tuple[list[Matching], Pixels]:
        """For drawing a 2×H×W prediction and target: each dimension's matching, and each tile's maxima."""
        size, matchings = maps[0].size, []
        prediction, target = self.diagrams(maps[0]), self.diagrams(maps[1], first=size)
        for ours, theirs in zip(prediction.by_dimension(), target.by_dimension(), strict=True):
            moved, partners = paired_rows(ours, theirs)
            surplus, missing = np.delete(ours.pixels, moved, 0), np.delete(theirs.pixels, partners, 0)
            matchings.append(
                Matching(ours.pixels[moved], theirs.pixels[partners] + size, surplus, missing + size)
            )
        return matchings, np.stack([prediction.peaks, target.peaks + size], 1)


def content_name(values: Values) -> Hashable:
    return values.shape, hashlib.sha256(values.data).digest()
