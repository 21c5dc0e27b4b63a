"""Does the simulator predict reality? Each method's simulated score against each real one."""

import math
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fundusbench.report.formats import inert
from fundusbench.report.layout import BASELINE, Measure, Row
from fundusbench.report.plots import COLOUR, wrapped
from fundusbench.report.tables import ARROWS, Tables
from fundusbench.scoring.statistics import Correlation, rank_correlation

ACROSS = 3
GREY = "0.35"
CAPTION = (
    "Each dot is a method's mean, and the dashed line is no enhancement. Up and to the right is better in "
    "every panel. ρ is Spearman's rank correlation with its 95% interval, and is positive where the "
    "simulator orders the methods as the real photographs do. The interval takes the methods for a sample of "
    "methods, and leaves out the error of each mean, which the tables give."
)


class Point(NamedTuple):
    row: Row
    simulated: float
    real: float


class Relation(NamedTuple):
    simulated: Measure
    real: Measure
    points: list[Point]

    @property
    def correlation(self) -> Correlation:
        """Of merit, so that it is positive where the two agree, even if one is better when lower."""
        sign = 1 if self.simulated.better == self.real.better else -1
        return rank_correlation(
            [each.simulated for each in self.points], [sign * each.real for each in self.points]
        )


def relations(tables: Tables) -> list[Relation]:
    """Of each metric in Table 1 with each ranked score of real photographs."""
    layout, summary = tables.layout, tables.methods
    ranked = [each for each in layout.measures if each.better != "neither"]
    metrics = [each for each in ranked if each.source == "scores" and "table1" in each.tables]
    found = []
    for real in (each for each in ranked if layout.test_sets[each.test_set].kind == "real"):
        for simulated in metrics:
            every = (
                Point(
                    row, summary.cell(row, simulated).estimate.value, summary.cell(row, real).estimate.value
                )
                for row in layout.rows
                if not row.is_reference
            )
            if points := [each for each in every if math.isfinite(each.simulated + each.real)]:
                found.append(Relation(simulated, real, points))
    return found


def frame(found: list[Relation]) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (inert(each.simulated.name), inert(each.real.name), len(each.points), *each.correlation)
            for each in found
        ],
        columns=["simulated", "real", "methods", "rho", "low", "high"],
    )


def draw(found: list[Relation], rows: list[Row]) -> Figure:
    """A panel for each real score, against the first metric. Dots are numbered, since names would overlap."""
    shown = [each for each in found if each.simulated == found[0].simulated]
    drawn = {point.row.key for each in shown for point in each.points}
    rows = [row for row in rows if row.key in drawn]
    numbers = {row.key: number for number, row in enumerate(rows, 1)}

    across = min(ACROSS, len(shown))
    down = math.ceil(len(shown) / across)
    figure = Figure(figsize=(11, 3.3 * down + 0.2 * math.ceil(len(rows) / 4) + 0.2), layout="constrained")
    for place, relation in enumerate(shown, 1):
        axes = figure.add_subplot(down, across, place)
        draw_panel(axes, relation, numbers)
        axes.set_title("\n".join(stated(each) for each in found if each.real == relation.real), fontsize=9)
    figure.legend(
        [Line2D([], [], linestyle="none")] * len(rows),
        [f"{numbers[row.key]}  {wrapped(row.label)}" for row in rows],
        loc="outside lower center",
        ncols=4,
        frameon=False,
        handlelength=0,
    )
    return figure


def draw_panel(axes: Axes, relation: Relation, numbers: dict[str, int]) -> None:
    for row, simulated, real in relation.points:
        colour = GREY if row.is_control else COLOUR
        axes.scatter(simulated, real, s=130, facecolor="#ffffffb0", edgecolor=colour, zorder=2)
        axes.text(
            simulated, real, str(numbers[row.key]), size=7, color=colour, ha="center", va="center_baseline"
        )
        if row.method == BASELINE:
            axes.axhline(real, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    axes.margins(0.08)
    axes.set_xlabel(f"Simulated: {relation.simulated.label}{ARROWS[relation.simulated.better]}")
    axes.set_ylabel(wrapped(relation.real.label + ARROWS[relation.real.better]))
    axes.xaxis.set_inverted(relation.simulated.better == "lower")
    axes.yaxis.set_inverted(relation.real.better == "lower")


def stated(relation: Relation) -> str:
    value, low, high = relation.correlation
    if math.isnan(value):
        return f"With {relation.simulated.label}: too few methods differ to give ρ"
    return f"With {relation.simulated.label}: ρ = {value:z.2f} ({low:z.2f} to {high:z.2f})"
