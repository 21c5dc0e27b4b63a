"""Putting the report's page together."""

from typing import NamedTuple

import jinja2
import pandas as pd

from fundusbench.report.album import data_url
from fundusbench.report.formats import Table, latex
from fundusbench.report.gallery import Contents
from fundusbench.report.layout import Measure
from fundusbench.report.leads import Standing, caveats, standings
from fundusbench.report.references import bibliography
from fundusbench.report.tables import Tables
from fundusbench.util.paths import PACKAGE

DIRECTIONS = {"higher": "Higher is better.", "lower": "Lower is better.", "neither": "It is not ranked."}


class Download(NamedTuple):
    name: str
    url: str


class Section(NamedTuple):
    """A table, and what goes under it."""

    table: Table
    files: list[Download]
    standings: list[Standing]
    rivals: dict[str, str]  # each row's label, by its key
    caveats: list[str]
    definitions: list[tuple[str, str]]
    is_headline: bool  # so its leads are shown unasked


class Plate(NamedTuple):
    """A figure."""

    name: str
    title: str
    caption: str
    url: str


class Trained(NamedTuple):
    run: str
    weights: str  # digests
    code: str
    finished: str
    hardware: str


class MethodRecord(NamedTuple):
    label: str
    remarks: list[str]
    models: list[Trained]
    settings: dict[str, str]


class Record(NamedTuple):
    """What was run."""

    facts: dict[str, str]
    methods: list[MethodRecord]
    shared: dict[str, dict[str, str]]  # the settings of each job that all rows have in common


def page(tables: Tables, gallery: Contents, figures: list[Plate], record: Record) -> str:
    layout, frames = tables.layout, tables.frames()
    loader = jinja2.FileSystemLoader(PACKAGE / "report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html").render(
        preset=layout.preset,
        about=tables.notes.about(layout.rows, tables.sources["table1"].measures),
        sections=[section(tables, table, frames[table.name]) for table in tables],
        comparisons=csv_file("comparisons", frames["comparisons"]),
        references=Download(
            "references.bib", data_url(bibliography(layout.references, layout.preset).encode(), "text/plain")
        ),
        gallery=gallery,
        figures=figures,
        record=record,
    )


def section(tables: Tables, table: Table, frame: pd.DataFrame) -> Section:
    tex = Download(f"{table.name}.tex", data_url(latex(table).encode(), "application/x-tex"))
    files = [csv_file(table.name, frame), tex]
    if table.name not in tables.sources:  # the published figures
        return Section(table, files, [], {}, [], [], is_headline=False)
    summary, measures = tables.sources[table.name]
    found = standings(summary, measures)
    return Section(
        table,
        files,
        standings=found,
        rivals={row.key: tables.full_label(row) for row in summary.rows if not row.is_reference},
        caveats=[*caveats(summary, [each.measure for each in found])],
        definitions=[(each.label, definition(tables, each)) for each in measures],
        is_headline=table.name in ("table1", "table2", *tables.layout.own),
    )


def definition(tables: Tables, measure: Measure) -> str:
    text = measure.definition or "Its file in eval/ gives no definition."
    where = f"On {tables.layout.test_sets[measure.test_set].label}; “{measure.name}” in the CSV file."
    return f"{text} {DIRECTIONS[measure.better]} {where}"


def csv_file(name: str, frame: pd.DataFrame) -> Download:
    return Download(
        f"{name}.csv", data_url(frame.to_csv(index=False, float_format="%.8g").encode(), "text/csv")
    )
