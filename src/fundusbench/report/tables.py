"""Laying a run's results out as tables."""

import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import pandas as pd

from fundusbench.report import published
from fundusbench.report.formats import Printed, Table, inert, latex, markdown
from fundusbench.report.layout import DEGRADATIONS, Layout, Measure, Row
from fundusbench.report.notes import Notes, legend
from fundusbench.report.results import Cell, ScoreFiles, Summary

ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}
GROUPS = {"paired": "Paired", "unpaired": "Unpaired", "none": "Other"}
TITLES = {
    "table1": "Table 1. Enhancement, and downstream vessel segmentation",
    "fidelity": "Further measures of fidelity",
    "vessels": "Downstream F1 gap recovered, and topology at the labels' own size",
    "audit": "Hallucination audit",
    "robustness": "Unseen degradations: haze, defocus, noise and JPEG",
    "cost": "Cost",
    "real": "Real poor photographs",
    "grading": "Grading of diabetic retinopathy on real photographs",
    "lesions": "Real lesions",
    "lesions_untouched": "Contrast that real lesions keep, in untouched photographs",
    "lesions_degraded": "Contrast that real lesions keep, in degraded photographs",
}


class Tables:
    def __init__(self, results: Path, layout: Layout) -> None:
        self.layout, self.scores, self.notes = layout, ScoreFiles(results), Notes(results, layout)
        controls = [row for row in layout.rows if row.is_control]
        self.methods = Summary(self.scores, layout.rows, layout.measures)
        self.ablation = Summary(
            self.scores, layout.ablation + controls, layout.measures if layout.ablation else []
        )
        self.further = {
            name: Summary(self.scores, layout.rows, each) for name, each in layout.further.items()
        }
        self.setting = layout.setting.replace("lambda_", "λ_")

    def __iter__(self) -> Iterator[Table]:
        layout = self.layout

        def shown_in(name: str) -> list[Measure]:
            return [measure for measure in layout.measures if name in measure.tables]

        yield self.table("table1", TITLES["table1"], self.methods, shown_in("table1"))
        if layout.ablation:
            title = f"Table 2. {self.notes.labels[layout.ablation[0].method]} at each {self.setting}"
            yield self.table("table2", title, self.ablation, shown_in("table2"), self.setting)
        titles = {
            name: f"Downstream tasks on {each.label}" for name, each in layout.test_sets.items()
        } | TITLES
        for name in dict.fromkeys(name for measure in layout.measures for name in measure.tables):
            if name not in ("table1", "table2"):
                yield self.table(name, titles.get(name, name.capitalize()), self.methods, shown_in(name))
        for name, summary in self.further.items():
            title = f"Enhancement of the test set {layout.test_sets[name].label}"
            yield self.table(f"test_{name}", title, summary, summary.measures)
        if (comparison := self.beside_published()).rows:
            yield comparison

    def write(self, folder: Path) -> None:
        for table in self:
            (folder / f"{table.name}.md").write_text(markdown(table), encoding="utf-8")
            (folder / f"{table.name}.tex").write_text(latex(table), encoding="utf-8")
        for name, frame in self.frames().items():
            frame.to_csv(folder / f"{name}.csv", index=False, float_format="%.8g")

    def table(
        self, name: str, title: str, summary: Summary, measures: list[Measure], first: str = "Method"
    ) -> Table:
        rows = []
        for row in summary.rows:
            label = Printed(row.label + " (external)" * row.external)
            entries = [entry(summary.cell(row, measure), measure) for measure in measures]
            rows.append((GROUPS.get(row.supervision, "Controls"), [label, *entries]))
        header = [first]
        for measure in measures:
            compared, total = summary.coverage[measure.name]
            header.append(
                measure.label + ARROWS[measure.better] + f" ({compared:,} of {total:,})" * (compared < total)
            )
        notes = [self.notes.about(summary.rows, measures), " ".join(legend(summary, measures))]
        return Table(name, f"{title} (preset {self.layout.preset})", header, rows, [*filter(None, notes)])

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
        rows, shown = [], []
        for summary, row, label, figures in sources:
            if figures:
                shown.append(row)
                printed = dict(zip(published.COLUMNS, figures, strict=False))
                ours = [Printed(entry(summary.cell(row, measure), measure).text) for measure in measures]
                theirs = [Printed(printed.get(measure.name, "–")) for measure in measures]
                rows.append((label, [Printed("measured here"), *ours]))
                rows.append((label, [Printed("published"), *theirs]))
        title = f"Our figures (preset {layout.preset}) beside the published ones"
        header = ["", *(measure.label for measure in measures)]
        return Table(
            "published", title, header, rows, [published.PROTOCOL, self.notes.about(shown, measures)]
        )

    def frames(self) -> dict[str, pd.DataFrame]:
        """The CSV files, by name."""
        layout = self.layout
        frames = {"table1": self.frame(self.methods, layout.rows, layout.photographs)}
        if layout.ablation:
            frames["table2"] = self.frame(self.ablation, layout.ablation, layout.photographs)
        frames |= {f"test_{name}": self.frame(each, layout.rows, name) for name, each in self.further.items()}
        if layout.by_degradation:
            frames[DEGRADATIONS] = self.by_degradation()
        return frames | {"comparisons": self.comparisons()}

    def frame(self, summary: Summary, rows: list[Row], test_set: str) -> pd.DataFrame:
        """Every column, each with its interval."""
        layout, images, records = self.layout, self.layout.test_sets[test_set], []
        for row in rows:
            record: dict[str, object] = (
                {"method": row.method} if row.value is None else {layout.setting: row.label}
            )
            cells = {measure.name: summary.cell(row, measure) for measure in summary.measures}
            first = [name for name in published.COLUMNS if name in cells]
            record |= {name: cells[name].estimate.value for name in (*first, *cells)}
            for name, cell in cells.items():
                value, margin = cell.estimate.value, cell.estimate.margin
                record |= {f"{name}_low": value - margin, f"{name}_high": value + margin}
            record |= {
                f"{name}_images": each.compared
                for name, each in summary.coverage.items()
                if each.compared < each.total
            }
            record |= {"failed": " ".join(name for name, cell in cells.items() if cell.failed)}
            record |= {"label": inert(row.label), "supervision": row.supervision, "external": row.external}
            record |= {"preset": layout.preset, "data": inert(images.label), "size": images.size}
            record |= {"samples": str(row.samples or ""), "seeds": len(row.runs) * row.trained}
            records.append(record | {"remarks": inert(" ".join(row.remarks))})
        return pd.DataFrame(records)

    def by_degradation(self) -> pd.DataFrame:
        rows = [row for row in self.layout.rows if not (row.is_reference or DEGRADATIONS in row.lacks)]
        frames = []
        for kind, measures in groupby(self.layout.by_degradation, lambda measure: measure.part):
            frame = self.frame(Summary(self.scores, rows, list(measures), tested=False), rows, DEGRADATIONS)
            if len(frame):
                frame.insert(1, "degradation", kind)
                frames.append(frame.drop(columns="failed"))
        return (
            pd.concat(frames).sort_index(kind="stable")
            if frames
            else pd.DataFrame(columns=["method", "degradation"])
        )

    def comparisons(self) -> pd.DataFrame:
        frames = []
        further = {f"test_{name}": summary for name, summary in self.further.items()}
        for table, summary in ({"table1": self.methods, "table2": self.ablation} | further).items():
            names = {row.key: row.method if row.value is None else row.label for row in summary.rows}
            for column, tests in summary.comparisons.items():
                frames.append(
                    tests.assign(a=tests["a"].map(names), b=tests["b"].map(names), table=table, column=column)
                )
        order = ["table", "column", "a", "b", "difference", "low", "high", "p", "p_holm"]
        return pd.concat(frames)[order] if frames else pd.DataFrame(columns=order)


def entry(cell: Cell, measure: Measure) -> Printed:
    value, margin = cell.estimate.value, cell.estimate.margin
    if math.isnan(value):
        return Printed("–")
    shown = f"{margin:,.{measure.digits}f}" if margin > 1e-9 else ""
    return Printed(f"{value:z,.{measure.digits}f}", shown, cell.best, "†" * cell.harmful + "‡" * cell.failed)
