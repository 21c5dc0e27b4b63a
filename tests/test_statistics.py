from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from fundusbench.scoring.statistics import Sample, compare, estimate, gap_share, holm


def frame(values, eyes=1):
    """From seeds × images."""
    seed, image = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame(
        {"replicate": seed, "image": image, "patient": image // eyes, "value": values.ravel()}
    )


def quick(values):
    """`Sample.of(frame(values))`, for simulations."""
    return Sample(pd.Series(values.mean(0) - values.mean()), pd.Series(values.mean(1)))


def trained(random, patients, seed_deviation):
    return patients + random.normal(0, seed_deviation, (3, 1)) + random.normal(0, 0.3, (3, len(patients)))


def test_with_one_seed_it_is_the_t_interval_and_the_paired_t_test():
    a, b = np.random.default_rng(0).normal(size=(2, 1, 15))
    alone = estimate([(1, Sample.of(frame(a)))])
    expected = stats.ttest_1samp(a[0], 0).confidence_interval()
    assert (alone.value - alone.margin, alone.value + alone.margin) == pytest.approx(expected)
    assert compare({"a": Sample.of(frame(a)), "b": Sample.of(frame(b))})["p"][0] == pytest.approx(
        stats.ttest_rel(a[0], b[0]).pvalue
    )


def test_with_alike_patients_it_is_welchs_test_over_seeds():
    a, b = np.array([1.0, 2, 4]), np.array([3.0, 7, 9])
    difference = estimate(
        [(1, Sample.of(frame(a[:, None] * np.ones(5)))), (-1, Sample.of(frame(b[:, None] * np.ones(5))))]
    )
    assert difference.p == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue)


def test_a_second_eye_that_copies_the_first_adds_no_certainty():
    values = np.random.default_rng(0).normal(size=(3, 10))
    twice, once = (
        estimate([(1, Sample.of(frame(values.repeat(2, 1), eyes=2)))]),
        estimate([(1, quick(values))]),
    )
    assert (twice.value, twice.margin) == pytest.approx((once.value, once.margin))


@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize("seed_share", [0, 0.5, 0.8, 0.98])  # of the mean's variance
def test_intervals_cover_the_truth_without_being_needlessly_wide(count, seed_share):
    random, patient_variance = np.random.default_rng(count), (1 + 0.09 / 3) / count
    deviation = (3 * patient_variance * seed_share / (1 - seed_share)) ** 0.5
    found = [
        estimate([(1, quick(trained(random, random.normal(size=count), deviation)))]) for _ in range(1500)
    ]
    values, margins = np.array([(each.value, each.margin) for each in found]).T
    assert 0.92 <= np.mean(np.abs(values) < margins) <= 0.985
    # Knowing the variance would give 1.96; three seeds alone cannot do better than t with 2 degrees, 4.30.
    assert np.median(margins) / (patient_variance + deviation**2 / 3) ** 0.5 < (
        2.2 if seed_share == 0 else 4.3
    )


@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize("deviation", [0, 0.1, 1])
def test_a_method_seldom_differs_from_a_reseeded_copy(count, deviation):
    random, wins = np.random.default_rng(1), []
    for _ in range(1000):
        patients = random.normal(size=count)
        a, b = (quick(trained(random, patients, deviation)) for _ in range(2))
        wins.append(estimate([(1, a), (-1, b)]).p < 0.05)
    assert np.mean(wins) <= 0.06


def test_holm_multiplies_the_smallest_p_by_the_number_of_pairs():
    values = np.random.default_rng(0).normal(size=(3, 1, 30)) + np.array([0, 0.8, 2])[:, None, None]
    tests = compare({str(place): quick(each) for place, each in enumerate(values)}).sort_values("p")
    assert tests["p_holm"].tolist() == pytest.approx(np.maximum.accumulate(tests["p"] * [3, 2, 1]).tolist())


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
@settings(max_examples=5)
def test_holm_is_statsmodels(p):
    assert holm(np.array(p)) == pytest.approx(multipletests(p, method="holm")[1])


def test_share_of_a_gap():
    base = np.random.default_rng(0).normal(size=(1, 20))
    floor, method, ceiling = (
        quick(base + shift + 0.01 * np.roll(base, place)) for place, shift in enumerate((0, 1, 4))
    )
    assert gap_share(method, floor, ceiling).value == pytest.approx(0.25)
    assert 0 < gap_share(method, floor, ceiling).margin < 0.01
    assert np.isnan(gap_share(method, floor, quick(np.roll(base, 1))).value)


def share_found(effect, paired):
    """Two branches of three first phases, whose luck is ten times that of a branch."""
    random, found = np.random.default_rng(2), []
    for _ in range(600):
        shared = random.normal(0, 0.05, 70) + random.normal(0, 0.01, (3, 1))
        a, b = (
            shared + gain + random.normal(0, 0.001, (3, 1)) + random.normal(0, 0.005, (3, 70))
            for gain in (effect, 0)
        )
        a, b = (replace(quick(each), family=("x", "y", "z") * paired) for each in (a, b))
        found.append(estimate([(1, a), (-1, b)]).p < 0.05)
    return np.mean(found)


def test_pairing_branches_finds_a_true_effect_and_seldom_a_false_one():
    assert share_found(0.01, paired=True) > 0.95 and share_found(0.01, paired=False) < 0.2
    assert share_found(0, paired=True) <= 0.05
