"""Intervals and tests that cover both which patients were tested and which seeds were trained.

Resampling a handful of seeds gives intervals that are too narrow. So the variance over patients and
that over seeds are added, and the sum gets a t distribution with Satterthwaite's degrees of freedom.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtri, stdtr, stdtrit  # χ² and Student's t, without the overhead of scipy.stats
from scipy.stats import norm, spearmanr

ALPHA = 0.05


@dataclass(frozen=True)
class Sample:
    """One method's scores in one column."""

    patients: pd.Series  # each patient's influence on the mean, averaged over seeds
    seeds: pd.Series  # each seed's mean
    # Samples of one family branched from the same first phases. Their seeds go together, in order.
    family: tuple[str, ...] = ()

    @classmethod
    def of(cls, scores: pd.DataFrame, family: tuple[str, ...] = ()) -> "Sample":
        """From rows of `replicate`, `image`, `patient` and `value`. Every image weighs the same."""
        images = scores.groupby(["patient", "image"])["value"].mean()
        influence = (images - images.mean()).groupby("patient").sum()
        seeds = scores.groupby("replicate", sort=False)["value"].mean()
        return cls(influence * len(influence) / len(images), seeds, family)

    @cached_property
    def mean(self) -> float:
        return float(self.seeds.mean())


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = np.nan  # the standard error; NaN if nothing was repeated
    freedom: float = np.inf

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(self.freedom, 1 - ALPHA / 2)) * self.error

    @property
    def p(self) -> float:
        """Two-sided, against a true value of 0."""
        if self.error > 0:
            return float(2 * stdtr(self.freedom, -abs(self.value) / self.error))
        return 0.0 if self.error == 0 and self.value != 0 else 1.0


def estimate(terms: Iterable[tuple[float, Sample]]) -> Estimate:
    """A weighted sum of methods' means. They share their patients.

    Seeds are independent, except within a family, where the luck of a shared first phase cancels.
    """
    weights, samples = zip(*terms, strict=True)
    patients = side_by_side([sample.patients for sample in samples]) @ weights
    families: dict[object, NDArray[np.float64]] = {}
    for place, (weight, sample) in enumerate(zip(weights, samples, strict=True)):
        family = sample.family or place
        families[family] = families.get(family, 0) + weight * sample.seeds.to_numpy()
    sources = [patients, *families.values()]
    counts = np.array([len(source) for source in sources if len(source) > 1])
    variances = np.array([source.var(ddof=1) / len(source) for source in sources if len(source) > 1])
    value = float(np.dot(weights, [sample.mean for sample in samples]))
    if not variances.any():
        return Estimate(value, 0.0 if len(variances) else np.nan)
    # Three seeds that happen to agree would earn too many degrees of freedom, and coverage would fall to
    # 91%. So for this count alone, each variance is taken at the upper quartile of what it might be.
    plausible = variances * (counts - 1) / chdtri(counts - 1, 0.75)
    return Estimate(value, variances.sum() ** 0.5, plausible.sum() ** 2 / (plausible**2 / (counts - 1)).sum())


def side_by_side(columns: list[pd.Series]) -> NDArray[np.float64]:
    """The patients that all have. Nearly always they have the same, and need no slow alignment."""
    if all(each.index.equals(columns[0].index) for each in columns):
        return np.column_stack([each.to_numpy() for each in columns])
    return pd.concat(columns, axis=1).dropna().to_numpy()


def gap_share(method: Sample, floor: Sample, ceiling: Sample) -> Estimate:
    """How far `method` is from `floor` to `ceiling`, by the delta method. NaN unless there is a gap."""
    gap = estimate([(1, ceiling), (-1, floor)])
    if gap.p >= ALPHA:
        return Estimate(np.nan)
    share = (method.mean - floor.mean) / gap.value
    if method is floor or method is ceiling:
        return Estimate(share, 0.0)
    residual = estimate([(1, method), (share - 1, floor), (-share, ceiling)])
    return Estimate(share, residual.error / abs(gap.value), residual.freedom)


def compare(samples: Mapping[str, Sample]) -> pd.DataFrame:
    """Paired differences `a` − `b`. Holm's correction covers all pairs, as the best is picked later."""
    pairs = {(a, b): estimate([(1, samples[a]), (-1, samples[b])]) for a, b in combinations(samples, 2)}
    rows = [
        (*pair, each.value, each.value - each.margin, each.value + each.margin, each.p)
        for pair, each in pairs.items()
    ]
    frame = pd.DataFrame(rows, columns=["a", "b", "difference", "low", "high", "p"])
    frame["p_holm"] = holm(frame["p"].to_numpy(float))
    return frame


def holm(p: NDArray[np.float64]) -> NDArray[np.float64]:
    """statsmodels has this too, but collects garbage at every call, which took most of a table's time."""
    order, adjusted = p.argsort(), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


class Correlation(NamedTuple):
    value: float
    low: float
    high: float


def rank_correlation(one: Sequence[float], other: Sequence[float]) -> Correlation:
    """Spearman's, with Bonett and Wright's 95% interval. It takes the methods for a sample of methods."""
    if len(one) < 4 or min(np.ptp(one), np.ptp(other)) == 0:
        return Correlation(np.nan, np.nan, np.nan)
    value = float(spearmanr(one, other).statistic)
    reach = norm.isf(ALPHA / 2) * ((1 + value**2 / 2) / (len(one) - 3)) ** 0.5
    middle = np.arctanh(np.clip(value, -1 + 1 / len(one) ** 2, 1 - 1 / len(one) ** 2))  # ranks are no finer
    return Correlation(value, min(value, np.tanh(middle - reach)), max(value, np.tanh(middle + reach)))
