"""Write the tables."""

from typing import Any

from fundusbench.report.formats import latex, markdown
from fundusbench.report.layout import Layout
from fundusbench.report.tables import Tables
from fundusbench.runtime.job import Job


def run(job: Job, layout: dict[str, Any]) -> None:
    tables = Tables(job.inputs, Layout(**layout))
    for table in tables:
        (job.output / f"{table.name}.md").write_text(markdown(table), encoding="utf-8")
        (job.output / f"{table.name}.tex").write_text(latex(table), encoding="utf-8")
    frames = {"table1": tables.frame(tables.methods, tables.layout.rows), "comparisons": tables.comparisons()}
    if tables.layout.ablation:
        frames["table2"] = tables.frame(tables.ablation, tables.layout.ablation)
    for name, frame in frames.items():
        frame.to_csv(job.output / f"{name}.csv", index=False, float_format="%.8g")
