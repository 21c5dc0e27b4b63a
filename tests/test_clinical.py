"""Scores of whole sets, grading and lesions, each against an independent figure."""

import numpy as np
import pytest
import scipy.linalg
import torch
from fundusbench.eval._dinov2 import Dinov2
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, roc_auc_score
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import poly_mmd

from fundusbench.errors import BenchError
from fundusbench.eval import fid, grading, kid
from fundusbench.nn import pretrained
from fundusbench.scoring.lesions import contrast_kept
from fundusbench.scoring.pooled import MOST_GROUPS, pooled
from fundusbench.scoring.ranking import Ranking, auc, average_precision
from fundusbench.scoring.statistics import rank_correlation

seeds = st.integers(0, 2**32 - 1)


def two_sets(counts, width):
    random = np.random.default_rng(0)
    mixing = random.standard_normal((2, width, width)) / width**0.5
    return [
        (random.standard_normal((n, 1, width)) @ each + n / 100)
        for n, each in zip(counts, mixing, strict=True)
    ]


def test_kid_is_torchmetrics():
    one, other = two_sets((60, 60), 24)
    expected = poly_mmd(torch.tensor(one[:, 0]), torch.tensor(other[:, 0]))
    assert kid.score_set(one, other) == pytest.approx(expected.item(), rel=1e-9)


@pytest.mark.parametrize("counts", [(200, 150), (12, 30)], ids=["many", "fewer than the features"])
def test_fid_is_torchmetrics(counts):
    class Given(torch.nn.Identity):
        num_features = 24

    one, other = two_sets(counts, 24)
    theirs = FrechetInceptionDistance(Given(), normalize=True)
    theirs.update(torch.tensor(one[:, 0]), real=False)
    theirs.update(torch.tensor(other[:, 0]), real=True)
    assert fid.score_set(one, other) == pytest.approx(theirs.compute().item(), rel=1e-6)


def test_dinov2_is_that_of_transformers(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    theirs = Dinov2Model(
        Dinov2Config(hidden_size=128, num_attention_heads=2, num_hidden_layers=2, image_size=70)
    )
    images = torch.rand(2, 3, 42, 42)
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        expected = theirs.eval()((images - mean) / spread).last_hidden_state
        theirs.save_pretrained(tmp_path)
        ours = Dinov2(load_file(tmp_path / "model.safetensors")).eval()
        torch.testing.assert_close(ours(images), expected, atol=1e-4, rtol=0)


@given(seeds, st.integers(2, MOST_GROUPS))
def test_the_pseudo_values_of_a_mean_are_the_patients_own_means(seed, count):
    values = np.random.default_rng(seed).normal(size=(count, 2))
    patients = [str(each) for each in range(count) for _ in "lr"]
    rows = pooled(patients, lambda chosen: {"mean": values.ravel()[chosen].mean()})
    assert sorted(row["mean"] for row in rows) == pytest.approx(sorted(values.mean(1)))


def test_the_interval_of_a_pooled_ratio_covers_the_truth():
    random, covered = np.random.default_rng(0), 0
    patients = [str(each) for each in range(120) for _ in "lr"]
    for _ in range(300):
        lengths, own = random.integers(20, 200, 240), random.uniform(0.2, 0.6, 120).repeat(2)
        hits = random.binomial(lengths, own)
        rows = pooled(patients, lambda chosen: {"share": hits[chosen].sum() / lengths[chosen].sum()})  # noqa: B023
        values = np.array([row["share"] for row in rows])
        assert values.mean() == pytest.approx(hits.sum() / lengths.sum())
        covered += abs(values.mean() - 0.4) < 2.023 * values.std(ddof=1) / len(values) ** 0.5
    assert len(rows) == MOST_GROUPS and 0.92 < covered / 300 < 0.98


@pytest.mark.parametrize(
    ("pixels", "digits", "error"), [(2000, 9, 1e-12), (2000, 1, 1e-12), (200_000, 9, 1e-4)]
)
def test_scores_from_counts_are_scikit_learns_also_with_ties(pixels, digits, error):
    random = np.random.default_rng(0)
    truth = random.random((3, pixels)) < 0.12
    likelihood = (1 / (1 + np.exp(4 - 3 * truth - 2 * random.standard_normal(truth.shape)))).round(digits)
    counts = sum(map(Ranking([likelihood[truth]]).counts, likelihood, truth))
    for ours, theirs in ((auc, roc_auc_score), (average_precision, average_precision_score)):
        assert ours(counts) == pytest.approx(theirs(truth.ravel(), likelihood.ravel()), abs=error)


def test_a_lesions_contrast_is_a_ratio_of_logarithms():
    before, labels = np.full((64, 64, 3), 120, np.uint8), np.zeros((64, 64, 4), bool)
    labels[10:16, 10:16, 1] = labels[40:44, 40:44, 2] = labels[30, 5, 0] = labels[5:9, 50:54, 3] = True
    before[labels[..., 1]], before[labels[..., 2]] = 56, 248  # half and twice the ring, once 8 is added
    before[labels[..., 0]], before[labels[..., 3]] = 20, 122  # too small, and too faint
    after = before.copy()
    after[labels[..., 1]] = 88
    field = np.ones((64, 64), bool)
    found = [(each.kind, each.pixels, each.share) for each in contrast_kept(before, after, labels, field)]
    assert found == [
        ("haemorrhages", 36, pytest.approx(np.log(96 / 128) / np.log(0.5))),
        ("hard_exudates", 16, pytest.approx(1)),
    ]
    darker = before // 2 - 4  # exposure alone keeps every contrast
    assert [each.share for each in contrast_kept(before, darker, labels, field)] == pytest.approx([1, 1])


def test_kappa_weighs_by_grade_also_where_a_grade_is_missing():
    grades, estimates = np.array([0, 0, 1, 3, 3]), np.array([-0.7, 0.6, 1.2, 0.9, 5.3])
    given = np.array([0, 1, 1, 1, 4])
    expected = 1 - ((grades - given) ** 2).mean() / ((grades[:, None] - given) ** 2).mean()
    scores = grading.agreement("x", grades, given, estimates, 2, np.ones(5, bool))
    assert scores == pytest.approx({"kappa_x": expected, "auc_x": 5 / 6})


def test_the_interval_of_a_rank_correlation_covers_the_truth():
    random, root = np.random.default_rng(0), scipy.linalg.cholesky([[1, 0.6], [0.6, 1]])
    truth = 6 / np.pi * np.arcsin(0.6 / 2)
    samples = random.standard_normal((400, 16, 2)) @ root
    found = [rank_correlation(*each.T) for each in samples]
    assert found[0].value == pytest.approx(spearmanr(samples[0]).statistic)
    assert 0.92 < np.mean([each.low < truth < each.high for each in found]) < 0.99
    assert np.isnan(rank_correlation([1, 2, 3], [1, 2, 3]).value)


def test_pinned_weights_are_checked_also_when_saved_by_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("FUNDUSBENCH_CACHE", str(tmp_path))
    empty = {
        "repository": "lab/net",
        "sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    }
    pretrained.cached(empty).touch()
    assert (
        pretrained.fetch(empty) == pretrained.cached(empty) != pretrained.cached(empty | {"sha256": "0" * 64})
    )
    pretrained.cached(empty).write_text("other")
    with pytest.raises(BenchError, match="not the pinned file"):
        pretrained.fetch(empty)
    with pytest.raises(ValueError, match="pin the weights"):
        pretrained.Source(repository="lab/net")
