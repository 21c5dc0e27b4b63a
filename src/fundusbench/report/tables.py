"""Laying a run's results out as tables."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fundusbench.report import published
from fundusbench.report.formats import Entry, Table, inert
from fundusbench.report.layout import Layout, Measure, Row
from fundusbench.report.results import Cell, Summary
from fundusbench.util.files import read_rows

ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}
GROUPS = {"paired": "Paired", "unpaired": "Unpaired", "none": "Other"}
TITLES = {
    "table1": "Table 1. Enhancement, and downstream vessel segmentation",
    "fidelity": "Further measures of fidelity",
    "vessels": "Downstream F1 gap recovered, and topology at the labels' own size",
    "audit": "Hallucination audit",
    "robustness": "Unseen degradations: haze, defocus, noise and JPEG",
    "cost": "Cost",
}


class Tables:
    def __init__(self, inputs: dict[str, Path], layout: Layout) -> None:
        self.inputs, self.layout = inputs, layout
        self.controls = [row for row in layout.rows if row.is_control]
        self.methods = Summary(inputs, layout.rows, layout.measures)
        self.ablation = Summary(
            inputs, layout.ablation + self.controls, layout.measures if layout.ablation else []
        )
        self.setting = layout.setting.replace("lambda_", "λ_")

    def __iter__(self) -> Iterator[Table]:
        layout = self.layout
        titles = {name: f"Downstream tasks on {label}" for name, label in layout.datasets.items()} | TITLES
        yield self.table("table1", TITLES["table1"], self.methods, "Method")
        if layout.ablation:
            method = next(row.label for row in layout.rows if row.method == layout.ablation[0].method)
            yield self.table(
                "table2", f"Table 2. {method} at each {self.setting}", self.ablation, self.setting
            )
        for name in dict.fromkeys(name for measure in layout.measures for name in measure.tables):
            if name not in ("table1", "table2"):
                yield self.table(name, titles.get(name, name.capitalize()), self.methods, "Method")
        if (comparison := self.beside_published()).rows:
            yield comparison

    def table(self, name: str, title: str, summary: Summary, first: str) -> Table:
        measures = [measure for measure in self.layout.measures if name in measure.tables]
        rows = []
        for row in summary.rows:
            label = Entry(row.label + " (external)" * row.external)
            entries = [entry(summary.cell(row, measure), measure) for measure in measures]
            rows.append((GROUPS.get(row.supervision, "Controls"), [label, *entries]))
        header = [first, *(measure.label + ARROWS[measure.better] for measure in measures)]
        notes = [
            self.about(summary.rows),
            *([legend(summary)] if any(m.better != "neither" for m in measures) else []),
        ]
        if any(measure.share_of for measure in measures):
            notes.append(
                "A share of the gap from no enhancement to clean is blank if that gap is not significant."
            )
        return Table(name, f"{title} (preset {self.layout.preset})", header, rows, notes)

    def beside_published(self) -> Table:
        layout = self.layout
        measures = [measure for measure in layout.measures if measure.name in published.COLUMNS]
        sources = [(self.methods, row, row.label, published.TABLE1.get(row.method)) for row in layout.rows]
        sources += [
            (
                self.ablation,
                row,
                f"{self.setting} = {row.label}",
                published.TABLE2.get((layout.setting, row.value or 0)),
            )
            for row in layout.ablation
        ]
        rows = []
        for summary, row, label, figures in sources:
            if figures:
                printed = dict(zip(published.COLUMNS, figures, strict=False))
                ours = [Entry(entry(summary.cell(row, measure), measure).text) for measure in measures]
                theirs = [Entry(printed.get(measure.name, "–")) for measure in measures]
                rows.append((label, [Entry("measured here"), *ours]))
                rows.append((label, [Entry("published"), *theirs]))
        title = f"Our figures (preset {layout.preset}) beside the published ones"
        header = ["", *(measure.label for measure in measures)]
        return Table("published", title, header, rows, [published.PROTOCOL, self.about(layout.rows)])

    def count(self, dataset: str, part: str) -> str:
        return f"{len(read_rows(self.inputs[f'data/{dataset}'] / part / 'images.csv')):,}"

    def about(self, rows: list[Row]) -> str:
        """The preset, data and training length."""
        layout = self.layout
        (photographs, label), (vessels, vessel_label), *_ = layout.datasets.items()
        inputs, targets, test = (self.count(photographs, part) for part in ("inputs", "targets", "test"))
        labelled, scored = (self.count(vessels, part) for part in ("train", "test"))
        labels = {row.method: row.label for row in layout.rows}
        lengths = dict.fromkeys(f"{labels[row.method]} {row.samples:,}" for row in rows if row.samples)
        sentences = [
            f"Preset {layout.preset}, at {layout.size} px, with cofe-Net's degradation type {layout.code}.",
            f"Photographs: {label} ({inputs} inputs, {targets} targets, {test} for test).",
            f"Vessels: {vessel_label} ({labelled} for training, {scored} for test).",
            *([f"Training samples: {'; '.join(lengths)}."] if lengths else []),
            *layout.remarks,
        ]
        return " ".join(sentences)

    def frame(self, summary: Summary, rows: list[Row]) -> pd.DataFrame:
        """Every column, each with its interval."""
        layout, records = self.layout, []
        for row in rows:
            record: dict[str, object] = (
                {"method": row.method} if row.value is None else {layout.setting: row.label}
            )
            estimates = {measure.name: summary.cell(row, measure).estimate for measure in layout.measures}
            first = [name for name in published.COLUMNS if name in estimates]
            record |= {name: estimates[name].value for name in (*first, *estimates)}
            for name, each in estimates.items():
                record |= {f"{name}_low": each.value - each.margin, f"{name}_high": each.value + each.margin}
            about = {"label": inert(row.label), "supervision": row.supervision, "external": row.external}
            about |= {
                "preset": layout.preset,
                "data": inert(layout.datasets[layout.photographs]),
                "size": layout.size,
            }
            records.append(
                record | about | {"samples": str(row.samples or ""), "seeds": len(row.runs) * row.trained}
            )
        return pd.DataFrame(records)

    def comparisons(self) -> pd.DataFrame:
        frames = []
        for table, summary in (("table1", self.methods), ("table2", self.ablation)):
            names = {row.key: row.method if row.value is None else row.label for row in summary.rows}
            for column, tests in summary.comparisons.items():
                frames.append(
                    tests.assign(a=tests["a"].map(names), b=tests["b"].map(names), table=table, column=column)
                )
        order = ["table", "column", "a", "b", "difference", "low", "high", "p", "p_holm"]
        return pd.concat(frames)[order] if frames else pd.DataFrame(columns=order)


def entry(cell: Cell, measure: Measure) -> Entry:
    value, margin = cell.estimate.value, cell.estimate.margin
    if math.isnan(value):
        return Entry("–")
    shown = f"{margin:,.{measure.digits}f}" if margin > 1e-9 else ""
    return Entry(f"{value:z,.{measure.digits}f}", shown, cell.best, "†" * cell.harmful)


def legend(summary: Summary) -> str:
    if summary.one_seed:
        sentences = [
            "± is a 95% interval over patients and, for downstream columns, over the segmenter's seeds.",
            "Each method was trained with one seed, so training variation is not covered",
            "and no winner is declared.",
        ]
    else:
        sentences = [
            "± is a 95% interval over patients and seeds.",
            "Bold marks the best, and all that tie with it (paired t tests, Holm's correction, 5%).",
        ]
    if summary.baseline:
        sentences.append("† is worse than no enhancement (paired, Holm, 5%).")
    if any(row.external and not row.trained for row in summary.rows):
        sentences.append(
            "An external row that was not trained here has no training variation in its interval."
        )
    return " ".join(sentences)
