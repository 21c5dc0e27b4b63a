"""A sweep's candidates, ranked. Snakemake's own Python does this, so it needs no NumPy."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import yaml

from fundusbench.report.layout import BASELINE, Column
from fundusbench.settings import Values
from fundusbench.util.files import read_rows, write_rows
from fundusbench.util.text import aligned


@dataclass(frozen=True)
class Candidate:
    settings: Values
    folders: list[Path]  # of its validation scores, one for each seed; none until all have finished

    @cached_property
    def rows(self) -> list[dict[str, str]]:
        return [row for folder in self.folders for row in read_rows(folder / "scores.csv")]

    def mean(self, metric: str) -> float:
        return fmean(float(row[metric] or "nan") for row in self.rows) if self.rows else math.nan


@dataclass(frozen=True)
class Ranking:
    method: str
    metrics: Mapping[str, Column]  # the first decides
    common: Values
    candidates: list[Candidate]
    baseline: Candidate

    def merit(self, candidate: Candidate) -> float:
        name, column = next(iter(self.metrics.items()))
        return candidate.mean(name) * (-1 if column.better == "lower" else 1)

    @cached_property
    def ranked(self) -> list[Candidate]:
        scored = (each for each in self.candidates if not math.isnan(self.merit(each)))
        return sorted(scored, key=self.merit, reverse=True)

    def places(self) -> list[tuple[str, Candidate]]:
        ranked = [(str(place), each) for place, each in enumerate(self.ranked, 1)]
        unranked = [("", each) for each in self.candidates if each not in self.ranked]
        return [*ranked, *unranked, ("", self.baseline)]

    def write(self, path: Path) -> None:
        rows = [
            {"rank": place, "method": BASELINE if each is self.baseline else self.method}
            | {name: f"{each.mean(name):.8g}" if each.rows else "" for name in self.metrics}
            | {"settings": json.dumps({} if each is self.baseline else {**self.common, **each.settings})}
            | {"runs": " ".join(folder.parent.name for folder in each.folders)}
            for place, each in self.places()
        ]
        write_rows(path, rows[0], rows)

    def __str__(self) -> str:
        lines = [["Rank", *(column.label for column in self.metrics.values()), "Settings"]]
        for place, each in self.places():
            means = [
                f"{each.mean(name):.{column.digits}f}" if each.rows else "–"
                for name, column in self.metrics.items()
            ]
            what = "no enhancement" if each is self.baseline else one_line(each.settings)
            lines.append([place, *means, what + " (not finished)" * (not each.rows)])
        common = f", all with {one_line(self.common)}" if self.common else ""
        text = [f"{self.method} on the validation photographs{common}:"]
        text += [f"  {line}" for line in aligned(lines)]
        if self.ranked:
            best = one_line({"method": self.method, "settings": dict(self.ranked[0].settings)})
            text += ["The best, for config/config.yaml:", "variants:", f"  {self.method}_best: {best}"]
        return "\n".join(text)


def one_line(values: Values) -> str:
    return yaml.safe_dump(dict(values), default_flow_style=True, sort_keys=False, width=math.inf).strip()
