"""The paper's Fig. 1C, from our results."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from fundusbench.report.boxes import busiest
from fundusbench.report.layout import Row
from fundusbench.report.pictures import Pictures
from fundusbench.topology import TopologyLoss
from fundusbench.training.vessels import load_segmenter, predict

BLUE, GREEN, YELLOW = "#1a66c9", "#1e9e4a", "#d9a400"


def figure1c(pictures: Pictures, row: Row, segmenter: Path) -> Figure:
    """S_N's maps of one tile before and after enhancement, and the matching that the topology loss finds."""
    layout = pictures.layout
    part, device, loss = f"{layout.photographs}/test", torch.device("cpu"), TopologyLoss()
    test, output = pictures.part(part), pictures.output(row, part, 0)
    assert test and output is not None
    after, before = predict(load_segmenter(segmenter, device), [output, test["low"][0]], device)
    box = busiest(before, min(loss.patch_size, layout.size))
    maps = np.stack([box.cut(after), box.cut(before)])

    figure = Figure(figsize=(12, 3.5), layout="constrained")
    left, right, *diagrams = figure.subplots(1, 4)
    for axes, vessels, title in ((left, maps[1], "S_N(x)"), (right, maps[0], f"S_N(G(x)), {row.label}")):
        axes.imshow(vessels, cmap="gray", vmin=0, vmax=1, interpolation="none")
        axes.set(title=title, xticks=[], yticks=[])
    for axes, matching, title in zip(diagrams, loss.match(maps)[0], ("Components", "Loops"), strict=True):
        moved, partners, surplus, missing = (maps.take(pixels) for pixels in matching)
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
        for starts, ends in ((moved, partners), (surplus, surplus.mean(1, keepdims=True).repeat(2, 1))):
            axes.plot(
                [starts[:, 0], ends[:, 0]], [starts[:, 1], ends[:, 1]], color="0.5", linewidth=0.8, zorder=1
            )
        axes.scatter(*np.concatenate([partners, missing]).T, marker="x", color=YELLOW, label="input")
        axes.scatter(*moved.T, s=14, color=BLUE, label="output, matched")
        axes.scatter(*surplus.T, s=14, color=GREEN, label="output, to be removed")
        axes.set(title=title, xlabel="Birth", ylabel="Death", aspect="equal")
    diagrams[0].legend(loc="upper left", fontsize=8, frameon=False)
    return figure
