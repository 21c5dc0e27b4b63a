"""A run's scores, summarised for one list of rows."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from fundusbench.report.layout import BASELINE, Measure, Row
from fundusbench.scoring.statistics import ALPHA, Estimate, Sample, compare, estimate, gap_share


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    best: bool = False  # the best in its column, or tied with it
    harmful: bool = False  # worse than no enhancement


@cache
def read_scores(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "scores.csv", converters={"image": str, "patient": str})


def scores_of(inputs: dict[str, Path], row: Row, measure: Measure) -> pd.DataFrame:
    """Rows of `replicate`, `image`, `patient` and `value`. A replicate is a seed of any network."""
    frames = []
    for run in row.runs:
        scores = read_scores(inputs[f"{run}/{measure.source}"])
        replicate = run + scores["seed"].astype(str) if "seed" in scores else run
        frames.append(
            scores[["image", "patient"]].assign(replicate=replicate, value=scores.get(measure.field))
        )
    return pd.concat(frames).dropna()


class Summary:
    """Estimates and paired tests for `rows`."""

    def __init__(self, inputs: dict[str, Path], rows: list[Row], measures: list[Measure]) -> None:
        self.rows, self.measures = rows, measures
        self.baseline = next((row.key for row in rows if row.method == BASELINE), None)
        self.reference = next((row.key for row in rows if row.is_reference), None)
        self.one_seed = any(row.trained and len(row.runs) == 1 for row in rows)
        self.cells: dict[tuple[str, str], Cell] = {}
        self.gains: dict[tuple[str, str], Estimate] = {}  # over no enhancement
        self.comparisons: dict[str, pd.DataFrame] = {}
        for measure in measures:
            scores = {row.key: scores_of(inputs, row, measure) for row in rows}
            samples = {key: Sample.of(frame) for key, frame in scores.items() if len(frame)}
            self.cells |= {(key, measure.name): cell for key, cell in self.column(measure, samples).items()}

    def cell(self, row: Row, measure: Measure) -> Cell:
        return self.cells.get((row.key, measure.name), Cell(Estimate(np.nan)))

    def column(self, measure: Measure, samples: dict[str, Sample]) -> dict[str, Cell]:
        if measure.share_of:
            if self.baseline not in samples or self.reference not in samples:
                return {}
            ends = samples[self.baseline], samples[self.reference]
            return {key: Cell(gap_share(sample, *ends)) for key, sample in samples.items()}
        estimates = {key: estimate([(1, sample)]) for key, sample in samples.items()}
        rivals = {key: sample for key, sample in samples.items() if key != self.reference}
        if measure.better == "neither" or len(rivals) < 2:
            return {key: Cell(each) for key, each in estimates.items()}

        if self.baseline in rivals:
            baseline = rivals[self.baseline]
            self.gains |= {
                (key, measure.name): estimate([(1, each), (-1, baseline)]) for key, each in rivals.items()
            }
        self.comparisons[measure.name] = tests = compare(rivals)
        differing = {frozenset(pair) for pair in tests.loc[tests["p_holm"] < ALPHA, ["a", "b"]].to_numpy()}
        merit = {
            key: sample.mean if measure.better == "higher" else -sample.mean for key, sample in rivals.items()
        }
        contenders = [
            row.key for row in self.rows if row.key in rivals and not (row.is_control or self.one_seed)
        ]
        leader = max(contenders, key=merit.__getitem__, default=None)

        def worse(key: str, other: str | None) -> bool:
            return other is not None and {key, other} in differing and merit[key] < merit[other]

        return {
            key: Cell(
                each,
                key in contenders and not worse(key, leader),
                worse(key, self.baseline),
            )
            for key, each in estimates.items()
        }
