import gudhi
import numpy as np
import pytest
import torch
from gudhi.wasserstein import wasserstein_distance
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from fundusbench import topology
from fundusbench.topology import TopologyLoss


def blobs(seed, height, width, levels=None):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), 1.2)
    values = 1 / (1 + np.exp(-6 * noise))
    values = values if levels is None else np.round(values * levels) / levels
    return torch.tensor(values, dtype=torch.float32)[None, None]


def by_gudhi(p, q, side, threshold=0.03):
    def diagrams(tile):
        complex_ = gudhi.CubicalComplex(top_dimensional_cells=1 - tile)
        complex_.compute_persistence(2)
        for dimension in (0, 1):
            points = complex_.persistence_intervals_in_dimension(dimension).reshape(-1, 2)
            yield points[np.isfinite(points[:, 1]) & (points[:, 1] - points[:, 0] > threshold)]

    total = 0
    for top in range(0, p.shape[2], side):
        for left in range(0, p.shape[3], side):
            a, b = (each[0, 0, top : top + side, left : left + side].double().numpy() for each in (p, q))
            for ours, theirs in zip(diagrams(a), diagrams(b), strict=True):
                total += wasserstein_distance(ours, theirs, order=2, internal_p=2) ** 2
            total += (a.max() - b.max()) ** 2
    return total


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.sampled_from([None, 1, 4]))
def test_value_is_gudhis_squared_wasserstein_distance(seed, height, width, levels):
    p, q = blobs(seed, height, width, levels), blobs(seed + 1, height, width, levels)
    assert TopologyLoss(13)(p, q).item() == pytest.approx(by_gudhi(p, q, 13), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("shape", [(256, 256), (66, 131)])
def test_value_with_the_papers_tiles_and_their_remainders(shape):
    p, q = blobs(0, *shape), blobs(1, *shape)
    assert TopologyLoss()(p, q).item() == pytest.approx(by_gudhi(p, q, 65), rel=1e-4)


def test_an_extra_peak_and_a_filled_loop_cost_their_distances_to_the_diagonal():
    target = torch.full((1, 1, 9, 9), 0.1)
    target[..., 1:4, 1:4] = 0.9
    prediction = target.clone()
    target[..., 2, 2] = 0.5
    prediction[..., 7, 7] = 0.7
    assert TopologyLoss()(prediction, target).item() == pytest.approx(0.6**2 / 2 + 0.4**2 / 2)


def test_the_matching_that_is_drawn_adds_up_to_the_loss():
    p, q = blobs(0, 30, 21), blobs(1, 30, 21)
    maps = torch.cat([p, q])[:, 0].numpy()
    matchings, peaks = TopologyLoss(13).match(maps)
    total = np.square(np.diff(maps.take(peaks))).sum()
    for matching in matchings:
        moved, partners, surplus, missing = (maps.take(pixels) for pixels in matching)
        total += (
            np.square(moved - partners).sum() + np.square(np.diff(np.vstack([surplus, missing]))).sum() / 2
        )
    assert total == pytest.approx(by_gudhi(p, q, 13), rel=1e-4)


def test_gradient_matches_finite_differences():
    p, q = blobs(2, 14, 11).double().requires_grad_(), blobs(3, 14, 11).double()
    assert torch.autograd.gradcheck(lambda p: TopologyLoss(8)(p, q), p, eps=1e-6)
    assert torch.autograd.grad(TopologyLoss(8)(p, q), p)[0].count_nonzero() > 4


@given(st.integers(0, 999))
def test_properties(seed):
    loss, p, q = TopologyLoss(16), blobs(seed, 30, 21).requires_grad_(), blobs(seed + 1, 30, 21)
    value = loss(p, q.requires_grad_())
    value.backward()
    assert q.grad is None
    assert loss(p, p) == 0
    assert loss(p.mT, q.mT).item() == pytest.approx(value.item(), rel=1e-5)
    assert loss(p - 1e-5 * p.grad, q) < value
    assert loss(torch.cat([p, q]), torch.cat([q, q])).item() == pytest.approx(value.item() / 2, rel=1e-5)


def test_a_map_without_vessels_pays_for_the_missing_ones():
    empty, vessels = torch.zeros(1, 1, 30, 30), blobs(0, 30, 30)
    torch.set_flush_denormal(True)  # as in a job
    try:
        assert TopologyLoss()(empty, vessels).item() == pytest.approx(by_gudhi(empty, vessels, 65), rel=1e-4)
    finally:
        torch.set_flush_denormal(False)


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=3), min_size=2, max_size=4), st.booleans())
def test_remembered_targets_give_the_same_loss_in_any_batch(batches, named):
    loss = TopologyLoss(9)
    for step, names in enumerate(batches):
        p = torch.cat([blobs(10 + step + name, 16, 14) for name in names]).requires_grad_()
        q = torch.cat([blobs(name, 16, 14) for name in names])
        ours = loss.begin(p, None if loss.knows(names) else q, names)() if named else loss(p, q)
        fresh = TopologyLoss(9)(p, q)
        assert ours == fresh
        assert torch.autograd.grad(ours, p)[0].equal(torch.autograd.grad(fresh, p)[0])


def test_a_targets_diagrams_are_found_once_unless_it_is_edited():
    loss, p, q, tiles = TopologyLoss(), blobs(0, 20, 20), blobs(1, 20, 20), []
    loss.persistence = lambda some, persistence=loss.persistence: tiles.extend(some) or persistence(some)
    assert loss(p, q) == loss(p, q.clone())
    assert len(tiles) == 3
    assert loss(p, q.copy_(p)) == 0


def test_remembered_diagrams_keep_to_their_room(monkeypatch):
    monkeypatch.setattr(topology, "MOST_REMEMBERED", 10_000)
    loss, p = TopologyLoss(), blobs(0, 30, 30)
    for name in range(20):
        assert loss.begin(p, q := blobs(name, 30, 30), [name])() == TopologyLoss()(p, q)
    assert 2_000 < sum(array.nbytes for each in loss.remembered.values() for array in each) <= 10_000
    assert loss.knows([0]) and not loss.knows([0, 19])
    with pytest.raises(ValueError, match="may be left out only"):
        loss.begin(p, None, [19])


def test_nan_gives_nan_and_wrong_shapes_are_refused():
    assert TopologyLoss()(torch.full((1, 1, 5, 5), torch.nan), blobs(0, 5, 5)).isnan()
    with pytest.raises(ValueError, match="N×1×H×W"):
        TopologyLoss()(torch.zeros(1, 3, 5, 5), torch.zeros(1, 3, 5, 5))
