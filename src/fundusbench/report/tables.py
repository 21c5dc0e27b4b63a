"""Laying a run's results out as tables."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fundusbench.report import published
from fundusbench.report.formats import Printed, Table, inert, latex, markdown
from fundusbench.report.layout import DEGRADATIONS, Layout, Measure, Row
from fundusbench.report.notes import Notes, legend
from fundusbench.report.references import bibliography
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


class Source(NamedTuple):
    """What lies behind a table."""

    summary: Summary
    measures: list[Measure]  # those of the summary that it shows


class Tables:
    def __init__(self, results: Path, layout: Layout) -> None:
        self.layout, self.scores, self.notes = layout, ScoreFiles(results, layout), Notes(results, layout)
        controls = [row for row in layout.rows if row.is_control]
        self.methods = Summary(self.scores, layout.rows, layout.measures)
        self.ablation = Summary(
            self.scores, layout.ablation + controls, layout.measures if layout.ablation else []
        )
        self.further = {
            name: Summary(self.scores, layout.rows, each) for name, each in layout.further.items()
        }
        self.own = {name: Summary(self.scores, each.rows, each.measures) for name, each in layout.own.items()}
        self.setting = layout.setting.replace("lambda_", "λ_")

        whole = {f"test_{name}": summary for name, summary in self.further.items()} | self.own
        self.sources = {  # of every table but `published`
            name: Source(whole[name], whole[name].measures)
            if name in whole
            else Source(
                self.ablation if name == "table2" else self.methods,
                [measure for measure in layout.measures if name in measure.tables],
            )
            for name in (*layout.table_names, *layout.own)
        }

    def __iter__(self) -> Iterator[Table]:
        yield from map(self.table, self.sources)
        if (comparison := self.beside_published()).rows:
            yield comparison

    def title(self, name: str) -> str:
        layout, titles = self.layout, {}
        for key, images in layout.test_sets.items():
            titles[key] = f"Downstream tasks on {images.label}"
            titles[f"test_{key}"] = f"Enhancement of the test set {images.label}"
        if layout.ablation:
            titles["table2"] = f"Table 2. {self.notes.subject(layout.ablation[0])} at each {self.setting}"
        return f"{(titles | TITLES).get(name, name.capitalize())} (preset {layout.preset})"

    def full_label(self, row: Row) -> str:
        """For use outside its table."""
        return row.label if row.value is None else f"{self.notes.subject(row)}, {self.setting} = {row.label}"

    def write(self, folder: Path) -> None:
        for table in self:
            (folder / f"{table.name}.md").write_text(markdown(table), encoding="utf-8")
            (folder / f"{table.name}.tex").write_text(latex(table), encoding="utf-8")
        for name, frame in self.frames().items():
            frame.to_csv(folder / f"{name}.csv", index=False, float_format="%.8g")
        (folder / "references.bib").write_text(
            bibliography(self.layout.references, self.layout.preset), encoding="utf-8"
        )

    def table(self, name: str) -> Table:
        (summary, measures), own, rows = self.sources[name], self.layout.own.get(name), []
        groups = own.groups if own else [GROUPS.get(row.supervision, "Controls") for row in summary.rows]
        for group, row in zip(groups, summary.rows, strict=True):
            if row.is_reference and measures and all(each.test_set in row.lacks for each in measures):
                continue  # a real photograph has no clean original
            label = Printed(row.label + " (external)" * row.external, mark="§" * bool(row.packed))
            entries = [entry(summary.cell(row, measure), measure) for measure in measures]
            rows.append((group, [label, *entries]))
        header = [own.heading if own else self.setting if name == "table2" else "Method"]
        for measure in measures:
            compared, total = summary.coverage[measure.name]
            header.append(
                measure.label + ARROWS[measure.better] + f" ({compared:,} of {total:,})" * (compared < total)
            )
        notes = [self.notes.about(summary.rows, measures), " ".join(legend(summary, measures))]
        title = own.caption if own else self.title(name)
        return Table(name, title, header, rows, [*filter(None, notes)], own.label if own else "")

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
        frames = {}
        for name, (summary, measures) in self.sources.items():
            rows = layout.ablation if name == "table2" else summary.rows
            if name in ("table1", "table2"):  # these also have the columns of the smaller tables
                frames[name] = self.frame(summary, rows, summary.measures, [layout.photographs])
            else:
                frames[name] = self.frame(summary, rows, measures, [each.test_set for each in measures])
        if (comparison := self.beside_published()).rows:
            records = [[inert(label), *(each.text for each in cells)] for label, cells in comparison.rows]
            frame = pd.DataFrame(records, columns=["label", "source", *map(inert, comparison.header[1:])])
            frames["published"] = frame.replace("–", "").assign(preset=layout.preset)
        if layout.by_degradation:
            frames[DEGRADATIONS] = self.by_degradation
        return frames | {"comparisons": self.comparisons()}

    def frame(
        self, summary: Summary, rows: list[Row], measures: list[Measure], test_sets: list[str]
    ) -> pd.DataFrame:
        """Each column with its interval."""
        layout, records = self.layout, []
        images = [layout.test_sets[name] for name in test_sets]
        data = "; ".join(dict.fromkeys(each.label for each in images))
        size = "; ".join(dict.fromkeys(str(each.size) for each in images))
        for row in rows:
            record: dict[str, object] = (
                {"method": row.method} if row.value is None else {layout.setting: row.label}
            )
            cells = {measure.name: summary.cell(row, measure) for measure in measures}
            first = [name for name in published.COLUMNS if name in cells and summary not in self.own.values()]
            record |= {name: cells[name].estimate.value for name in (*first, *cells)}
            for name, cell in cells.items():
                value, margin = cell.estimate.value, cell.estimate.margin
                record |= {f"{name}_low": value - margin, f"{name}_high": value + margin}
            record |= {
                f"{name}_images": each.compared
                for name, each in summary.coverage.items()
                if name in cells and each.compared < each.total
            }
            record |= {"failed": " ".join(name for name, cell in cells.items() if cell.failed)}
            record |= {"label": inert(row.label), "supervision": row.supervision, "external": row.external}
            record |= {"preset": layout.preset, "data": inert(data), "size": size}
            record |= {"samples": str(row.samples or ""), "seeds": len(row.runs) * row.trained}
            if any(each.packed for each in rows):
                record["pack"] = inert(row.packed.origin) if row.packed else ""
            records.append(record | {"remarks": inert(" ".join(row.remarks))})
        return pd.DataFrame(records)

    @cached_property
    def by_degradation(self) -> pd.DataFrame:
        rows = [row for row in self.layout.rows if not (row.is_reference or DEGRADATIONS in row.lacks)]
        frames = []
        for kind, measures in groupby(self.layout.by_degradation, lambda measure: measure.part):
            summary = Summary(self.scores, rows, list(measures), tested=False)
            frame = self.frame(summary, rows, summary.measures, [DEGRADATIONS])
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
        for table, summary in (
            {"table1": self.methods, "table2": self.ablation} | further | self.own
        ).items():
            names = {row.key: row.method if row.value is None else row.label for row in summary.rows}
            if table in self.own:  # a method may be there with several settings
                names = {row.key: row.name for row in summary.rows}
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
