"""The plot of every method's training."""

from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fundusbench.report.plots import COLOUR, wrapped

MARK, SHADE = "#d9480f", "0.92"


class Curve(NamedTuple):
    """One seed's training."""

    history: pd.DataFrame
    scored_step: int | None = None  # of the checkpoint that was kept
    second_phase: int = 0  # the step after which it begins, if there is one


def training_curves(rows: list[tuple[str, list[Curve]]]) -> Figure:
    """For each label: every seed's validation SSIM above, and the first seed's losses below."""
    across = min(4, len(rows))
    down = -(-len(rows) // across)
    figure = Figure(figsize=(11, 4.6 * down), layout="constrained")
    grid = figure.subplots(2 * down, across, squeeze=False)
    for place in range(across * down):
        top, bottom = grid[2 * (place // across) :][:2, place % across]
        if place >= len(rows):
            top.remove()
            bottom.remove()
            continue
        label, seeds = rows[place]
        top.set(title=wrapped(label), ylabel="Validation SSIM")
        draw_validation(top, seeds)
        draw_losses(bottom, seeds[0].history)
        if start := seeds[0].second_phase:
            for axes in (top, bottom):
                axes.axvspan(
                    start, seeds[0].history["step"].max(), color=SHADE, zorder=0, label="second phase"
                )
        if top.get_legend_handles_labels()[0]:
            top.legend(fontsize=7)
    return figure


def draw_validation(axes: Axes, seeds: list[Curve]) -> None:
    for each in seeds:
        axes.plot(each.history["step"], each.history["validation"], color=COLOUR, linewidth=1.2)
    scored = pd.concat(each.history[each.history["step"] == each.scored_step] for each in seeds)
    if len(scored):
        axes.scatter(scored["step"], scored["validation"], color=MARK, zorder=3, label="scored checkpoint")


def draw_losses(axes: Axes, history: pd.DataFrame) -> None:
    terms = history.set_index("step").filter(regex="^(?!validation)")
    lines = axes.plot(terms.index, terms.to_numpy(), linewidth=1)
    axes.set(yscale="symlog" if terms.abs().max().max() > 10 else "linear", xlabel="Step", ylabel="Loss term")
    axes.yaxis.set_major_formatter("{x:g}")  # powers of ten need the maths that `THEME` turns off
    axes.legend(
        lines,
        terms.columns,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.28),
        ncols=2,
        fontsize=6,
        frameon=False,
        columnspacing=0.8,
        handlelength=1,
    )
