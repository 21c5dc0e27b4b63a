"""Write the paper's figures, and one page that holds everything and opens offline."""

import io
from pathlib import Path

import jinja2
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from fundusbench.report import figures, plots
from fundusbench.report.gallery import Gallery, data_url
from fundusbench.report.layout import DEGRADATIONS
from fundusbench.report.pictures import Pictures
from fundusbench.report.tables import Tables
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Report
from fundusbench.stages.tables import with_declarations
from fundusbench.util.paths import PACKAGE


def run(job: Job, request: Report) -> None:
    layout = with_declarations(job.results, request)
    tables, pictures = Tables(job.results, layout), Pictures(job.results, layout)
    sns.set_theme("paper", "whitegrid", rc=plots.THEME)

    drawn = {"figure2": figures.figure2(pictures, layout)}
    if "segmenter" in job.inputs:
        drawn["figure1c"] = figures.figure1c(pictures, tables.layout, job.inputs["segmenter"])
    headline = list({each.name: each for each in layout.by_degradation if "table1" in each.tables}.values())
    if headline and len(frame := tables.by_degradation()):
        drawn[DEGRADATIONS] = plots.by_degradation(frame, headline, tables.notes.labels)
    for name, figure in drawn.items():
        figure.savefig(job.output / f"{name}.pdf")
    embedded = {name: png(figure) for name, figure in (drawn | report_plots(tables, job.results)).items()}
    for name in drawn:
        (job.output / f"{name}.png").write_bytes(embedded[name])

    template = jinja2.Template((PACKAGE / "report/report.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        preset=layout.preset,
        about=tables.notes.about(layout.rows, [each for each in layout.measures if "table1" in each.tables]),
        tables=list(tables),
        figures={name: data_url(content, "png") for name, content in embedded.items()},
        gallery=Gallery(tables, pictures).contents(),
    )
    job.output.with_name("report.html").write_text(page, encoding="utf-8")


def report_plots(tables: Tables, results: Path) -> dict[str, Figure]:
    layout, made = tables.layout, {}
    if scored := [each for each in layout.measures if each.source == "scores" and "table1" in each.tables]:
        made["per_image"] = plots.per_image(tables, scored)
    if tables.methods.gains and (
        headline := [each for each in layout.measures if {"table1", "table2"} <= {*each.tables}]
    ):
        made["differences"] = plots.differences(tables, headline)
    labelled = {row.label: row for row in layout.rows}
    labelled |= {f"{tables.setting} = {row.label}": row for row in layout.ablation}
    histories = {
        label: [pd.read_csv(results / run / "model/history.csv") for run in row.runs]
        for label, row in labelled.items()
        if not row.external
        and all((results / run / "model/history.csv").exists() for run in row.runs)
        and row.trained
    }
    return made | ({"curves": plots.training_curves(histories)} if histories else {})


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return file.getvalue()
