"""Write the paper's figures, and one page that holds everything and opens offline."""

import io
from typing import Any

import jinja2
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from fundusbench.report import figures, plots
from fundusbench.report.gallery import Gallery, data_url
from fundusbench.report.layout import Layout
from fundusbench.report.pictures import Pictures
from fundusbench.report.tables import Tables
from fundusbench.runtime.job import Job
from fundusbench.util.paths import PACKAGE


def run(job: Job, layout: dict[str, Any]) -> None:
    tables, pictures = Tables(job.inputs, Layout(**layout)), Pictures(job.inputs)
    sns.set_theme("paper", "whitegrid", rc=plots.THEME)

    drawn = {"figure2": figures.figure2(pictures, tables.layout)}
    if "segmenter" in job.inputs:
        drawn["figure1c"] = figures.figure1c(pictures, tables.layout, job.inputs["segmenter"])
    for name, figure in drawn.items():
        figure.savefig(job.output / f"{name}.pdf")
    embedded = {name: png(figure) for name, figure in (drawn | report_plots(tables)).items()}
    for name in drawn:
        (job.output / f"{name}.png").write_bytes(embedded[name])

    template = jinja2.Template((PACKAGE / "report/report.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        preset=tables.layout.preset,
        about=tables.about(tables.layout.rows),
        tables=list(tables),
        figures={name: data_url(content, "png") for name, content in embedded.items()},
        gallery=Gallery(tables, pictures).contents(),
    )
    job.output.with_name("report.html").write_text(page, encoding="utf-8")


def report_plots(tables: Tables) -> dict[str, Figure]:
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
        label: [pd.read_csv(tables.inputs[f"{run}/model"] / "history.csv") for run in row.runs]
        for label, row in labelled.items()
        if row.trained and not row.external
    }
    return made | ({"curves": plots.training_curves(histories)} if histories else {})


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return file.getvalue()
