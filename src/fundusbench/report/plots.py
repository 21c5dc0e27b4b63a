"""The report's plots."""

import textwrap
from collections.abc import Iterator

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fundusbench.report.layout import BASELINE, Measure
from fundusbench.report.tables import Tables

COLOUR = "#1a66c9"
THEME = {"text.parse_math": False, "pdf.fonttype": 42}  # a label with dollar signs stays text


def wrapped(label: str) -> str:
    return textwrap.fill(label, 30, max_lines=2, placeholder="…")


def panels(measures: list[Measure], rows: int) -> tuple[Figure, Iterator[tuple[Axes, Measure]]]:
    figure = Figure(figsize=(11, 1 + 0.32 * rows), layout="constrained")
    return figure, zip(
        figure.subplots(1, len(measures), sharey=True, squeeze=False)[0], measures, strict=True
    )


def per_image(tables: Tables, measures: list[Measure]) -> Figure:
    rows = [row for row in tables.layout.rows if not row.is_reference] or tables.layout.rows
    figure, pairs = panels(measures, len(rows))
    for axes, measure in pairs:
        frames = (tables.methods.frames.get((row.key, measure.name)) for row in rows)
        values = [[] if each is None else [*each.groupby("image")["value"].mean()] for each in frames]
        sns.boxplot(
            values, orient="h", color=COLOUR, fill=False, fliersize=2, linewidth=1, width=0.6, ax=axes
        )
        axes.set_yticks(range(len(rows)), [row.label for row in rows])
        axes.set_xlabel(measure.label)
    return figure


def differences(tables: Tables, measures: list[Measure]) -> Figure:
    """Each method minus no enhancement."""
    summary = tables.methods
    rows = [row for row in summary.rows if row.method != BASELINE and not row.is_reference]
    figure, pairs = panels(measures, len(rows))
    for axes, measure in pairs:
        for place, row in enumerate(rows):
            if gain := summary.gains.get((row.key, measure.name)):
                axes.errorbar(gain.value, place, xerr=gain.margin, fmt="o", markersize=4, color=COLOUR)
        axes.axvline(0, color="0.3", linewidth=1)
        axes.set_yticks(range(len(rows)), [row.label for row in rows])
        axes.set(xlabel=f"Change in {measure.label}", ylim=(len(rows) - 0.5, -0.5))
    return figure


def by_degradation(frame: pd.DataFrame, measures: list[Measure], labels: dict[str, str]) -> Figure:
    """No enhancement's score under each degradation, and how far each method moves it."""
    figure = Figure(
        figsize=(11, len(measures) * (1.3 + 0.26 * frame["method"].nunique())), layout="constrained"
    )
    for axes, measure in zip(figure.subplots(len(measures), squeeze=False)[:, 0], measures, strict=True):
        values = frame.pivot(index="method", columns="degradation", values=measure.name)
        values = values.loc[frame["method"].unique(), frame["degradation"].unique()]
        compared = BASELINE in values.index
        change = values - (values.loc[BASELINE] if compared else values.mean())
        merit = change.fillna(0) * (-1 if measure.better == "lower" else 1)
        # A few large changes must not pale the rest.
        reach = float(merit.abs().stack().quantile(0.9)) or 1
        sns.heatmap(
            merit,
            annot=values,
            fmt=f".{max(measure.digits - 1, 0)}f",
            annot_kws={"fontsize": 7},
            cmap="RdBu",
            vmin=-1.3 * reach,
            vmax=1.3 * reach,
            cbar=False,
            linewidths=0.5,
            yticklabels=[labels[method] for method in values.index],
            ax=axes,
        )
        than = "no enhancement" if compared else "the methods' mean"
        axes.set(title=f"{measure.label}: blue is better than {than}, and red worse", xlabel="", ylabel="")
        axes.tick_params(rotation=0, labelsize=7)
    return figure
