"""A run's scores, summarised for one list of rows."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fundusbench.report.layout import BASELINE, Layout, Measure, Row
from fundusbench.report.names import hashing, names_in
from fundusbench.scoring.statistics import ALPHA, Estimate, Sample, compare, estimate, gap_share

MOST_FAILED = 0.05  # a row with this share of failed segmentations cannot lead
NAMES = ("image", "patient")


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    best: bool = False  # the best in its column, or tied with it
    harmful: bool = False  # worse than no enhancement
    failed: bool = False  # its segmentations failed, which flatters some columns


class Coverage(NamedTuple):
    compared: int  # the images on which every row has a value
    total: int


class ScoreFiles:
    """The rows per image of every run under `results`."""

    def __init__(self, results: Path, layout: Layout) -> None:
        self.results, self.layout = results, layout
        self.hashing, self.names_in = cache(hashing), cache(names_in)
        self.read = cache(self.read_file)
        self.text, self.numbers = cache(self.read_text), cache(self.read_numbers)

    def file(self, run: str, source: str) -> pd.DataFrame:
        return self.read(f"{run}/{source}")

    def read_file(self, folder: str) -> pd.DataFrame:
        """As text, in which an empty cell does not apply and `nan` could not be measured."""
        return pd.read_csv(self.results / folder / "scores.csv", dtype=str, keep_default_na=False)

    def count(self, row: Row, measure: Measure) -> int | None:
        """How many things a column rests on, if its task says."""
        scores, key = self.read(row.folder(row.key, measure.source)), f"{measure.field}_count"
        if key not in scores:
            return None
        total = pd.to_numeric(scores.drop_duplicates(["image", key])[key], "coerce").astype(float).sum()
        return int(total) if np.isfinite(total) else None

    def of_rows(self, rows: list[Row], measure: Measure) -> dict[str, pd.DataFrame]:
        """By the rows' keys. A pack's hashes become the names here, with any that a task makes up."""
        frames = {row.key: self.of(row, measure) for row in rows}
        if hashed := [row.key for row in rows if row.is_hashed(measure.source) and len(frames[row.key])]:
            images = self.results / self.layout.test_sets[measure.test_set].folder
            ours = (
                frame[key]
                for row, frame in frames.items()
                for key in NAMES
                if row not in hashed and len(frame)
            )
            names = {self.hashing(images)(name): name for name in {*self.names_in(images)}.union(*ours)}
            for frame in (frames[row] for row in hashed):
                for key in NAMES:
                    frame[key] = [names.get(each, each) for each in frame[key].tolist()]
        return frames

    def of(self, row: Row, measure: Measure) -> pd.DataFrame:
        """Rows of `replicate`, `image`, `patient`, `value` and `failed`. A replicate is a seed."""
        frames = []
        for run in row.runs if row.has(measure) else []:
            folder = row.folder(run, measure.source)
            if measure.field in (text := self.text(folder)):
                values = self.numbers(folder, measure.field)
                columns = {
                    "image": text["image"],
                    "patient": text["patient"],
                    "replicate": run + text["seed"],
                    "value": np.where(np.isfinite(values), values, np.nan),
                    "failed": np.isin(text["failed"], ["1", "True"]),
                }
                chosen = (text[measure.field] != "") & (text["part"] == measure.part)
                frames.append(pd.DataFrame({key: column[chosen] for key, column in columns.items()}))
        return pd.concat(frames) if frames else pd.DataFrame(columns=["image", "replicate", "value"])

    def read_text(self, folder: str) -> dict[str, NDArray[np.object_]]:
        """A file's columns as arrays, which are far quicker to pick from. Optional ones are filled in."""
        scores = self.read(folder)
        optional = dict.fromkeys(["seed", "part", "failed"], np.full(len(scores), "", object))
        return optional | {key: scores[key].to_numpy(object) for key in scores.columns}

    def read_numbers(self, folder: str, field: str) -> NDArray[np.float64]:
        return pd.to_numeric(
            self.read(folder)[field].replace({"True": "1", "False": "0"}), "coerce"
        ).to_numpy(float)


def on_common_images(scores: dict[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], Coverage]:
    """Means over different images cannot be compared. A row with an empty seed is left out instead."""
    every = {image for frame in scores.values() for image in frame["image"].tolist()}
    by_seed = {key: measured_images(frame) for key, frame in scores.items()}
    measured = [key for key, seeds in by_seed.items() if seeds and all(seeds)]
    common = every.intersection(*(seed for key in measured for seed in by_seed[key])) if measured else set()
    kept = {
        key: scores[key][scores[key]["image"].isin(common) & scores[key]["value"].notna()]
        for key in measured
        if common
    }
    return kept, Coverage(len(common), len(every))


def measured_images(scores: pd.DataFrame) -> list[set[str]]:
    """For each replicate, those that have a value."""
    images, replicates, values = (scores[key].to_numpy() for key in ("image", "replicate", "value"))
    return [set(images[(replicates == each) & pd.notna(values)]) for each in set(replicates)]


class Summary:
    """Estimates and paired tests for `rows`."""

    def __init__(
        self, scores: ScoreFiles, rows: list[Row], measures: list[Measure], tested: bool = True
    ) -> None:
        self.rows, self.measures, self.tested = rows, measures, tested
        self.baseline = next((row.key for row in rows if row.method == BASELINE), None)
        self.reference = next((row.key for row in rows if row.is_reference), None)
        self.one_seed = any(row.trained and len(row.runs) == 1 for row in rows)
        self.cells: dict[tuple[str, str], Cell] = {}
        self.gains: dict[tuple[str, str], Estimate] = {}  # over no enhancement
        self.comparisons: dict[str, pd.DataFrame] = {}
        self.coverage: dict[str, Coverage] = {}
        self.replicates: dict[str, int] = {}  # the fewest that any row has
        self.frames: dict[tuple[str, str], pd.DataFrame] = {}
        counts = {each.name: scores.count(row, each) for row in rows for each in measures if row.has(each)}
        self.counts = {name: count for name, count in counts.items() if count is not None}
        families = {row.key: tuple(row.first_phases) for row in rows}
        for measure in measures:
            frames, coverage = on_common_images(scores.of_rows(rows, measure))
            samples = {key: Sample.of(frame, families[key]) for key, frame in frames.items()}
            failed = {key for key, frame in frames.items() if frame["failed"].mean() >= MOST_FAILED}
            self.coverage[measure.name] = coverage
            self.replicates[measure.name] = min((len(each.seeds) for each in samples.values()), default=0)
            self.frames |= {(key, measure.name): frame for key, frame in frames.items()}
            self.cells |= {
                (key, measure.name): cell for key, cell in self.column(measure, samples, failed).items()
            }

    def cell(self, row: Row, measure: Measure) -> Cell:
        return self.cells.get((row.key, measure.name), Cell(Estimate(np.nan)))

    def column(self, measure: Measure, samples: dict[str, Sample], failed: set[str]) -> dict[str, Cell]:
        if measure.share_of:
            if self.baseline not in samples or self.reference not in samples:
                return {}
            ends = samples[self.baseline], samples[self.reference]
            return {key: Cell(gap_share(sample, *ends)) for key, sample in samples.items()}
        estimates = {key: estimate([(1, sample)]) for key, sample in samples.items()}
        rivals = {key: sample for key, sample in samples.items() if key != self.reference}
        if measure.better == "neither":
            return {key: Cell(each) for key, each in estimates.items()}
        if len(rivals) < 2 or not self.tested:
            return {key: Cell(each, failed=key in failed) for key, each in estimates.items()}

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
            row.key
            for row in self.rows
            if row.key in rivals.keys() - failed and not (row.is_control or self.one_seed)
        ]
        leader = max(contenders, key=merit.__getitem__, default=None)

        def worse(key: str, other: str | None) -> bool:
            return other is not None and {key, other} in differing and merit[key] < merit[other]

        return {
            key: Cell(
                each,
                key in contenders and not worse(key, leader),
                worse(key, self.baseline) and self.baseline not in failed,
                key in failed,
            )
            for key, each in estimates.items()
        }
