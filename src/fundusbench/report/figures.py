"""The paper's Fig. 1C and Fig. 2, from our results."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.ndimage import uniform_filter

from fundusbench.data.images import Image
from fundusbench.report.layout import BASELINE, Layout
from fundusbench.report.pictures import Pictures
from fundusbench.topology import TopologyLoss
from fundusbench.training.vessels import load_segmenter, predict

CYAN, BLUE, GREEN, YELLOW = "#00e5ff", "#1a66c9", "#1e9e4a", "#d9a400"


def show(axes: Axes, image: np.ndarray, box: tuple[int, int, int] | None = None) -> None:
    axes.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="none")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if box:
        top, left, side = box
        axes.add_patch(
            Rectangle((left - 0.5, top - 0.5), side, side, fill=False, edgecolor=CYAN, linewidth=1)
        )


def busiest(vessels: np.ndarray, side: int) -> tuple[int, int, int]:
    """The top, left and side of the square with the most vessel."""
    density = uniform_filter(vessels.astype(float), side, mode="constant")
    top, left = np.clip(
        np.array(np.unravel_index(density.argmax(), density.shape)) - side // 2, 0, len(vessels) - side
    )
    return int(top), int(left), side


def close_up(image: np.ndarray, box: tuple[int, int, int]) -> np.ndarray:
    top, left, side = box
    return image[top : top + side, left : left + side]


def figure2(pictures: Pictures, layout: Layout) -> Figure:
    """The first test image of each data set, as each method left it. Nothing is picked by its score."""
    photographs, vessels = layout.photographs, layout.vessels
    rows = sorted(layout.rows, key=lambda row: row.method != BASELINE)
    labelled = pictures.part(f"{vessels}/test")
    assert labelled
    label, side = labelled["label"][0] > 0, layout.size // 4
    centre, box = ((layout.size - side) // 2,) * 2 + (side,), busiest(label, side)

    names = ["(A) Enhanced", "Close-up", "(B) Enhanced", "Segmentation", "Close-up"]
    figure = Figure(figsize=(1.25 * (len(rows) + 1) + 0.3, 1.25 * len(names) + 0.4), layout="constrained")
    grid = figure.subplots(len(names), len(rows) + 1, squeeze=False)
    columns: list[tuple[str, Image, Image, np.ndarray | None]] = []
    for row in rows:
        found = pictures.left_by(f"segmentation.{vessels}", row, "vessels")
        outputs = (pictures.outputs(row, f"{dataset}/test")[0] for dataset in (photographs, vessels))
        columns.append((row.label, next(outputs), next(outputs), None if found is None else found[0]))
    test = pictures.part(f"{photographs}/test")
    assert test
    columns.append(("Ground truth", test["clean"][0], labelled["clean"][0], label))
    for axes, (title, photograph, enhanced, segmented) in zip(grid.T, columns, strict=True):
        segmented = np.zeros_like(label) if segmented is None else segmented
        axes[0].set_title(title, fontsize=9)
        show(axes[0], photograph, centre)
        show(axes[1], close_up(photograph, centre))
        show(axes[2], enhanced, box)
        show(axes[3], segmented, box)
        show(axes[4], close_up(segmented, box))
    for axes, name in zip(grid[:, 0], names, strict=True):
        axes.set_ylabel(name, fontsize=9)
    return figure


def figure1c(pictures: Pictures, layout: Layout, segmenter: Path) -> Figure:
    """S_N's maps of one tile before and after enhancement, and the matching that the topology loss finds."""
    row = next(row for row in layout.rows if row.method == layout.ablation[0].method)
    part, device, loss = f"{layout.photographs}/test", torch.device("cpu"), TopologyLoss()
    test = pictures.part(part)
    assert test
    after, before = predict(
        load_segmenter(segmenter, device), [pictures.outputs(row, part)[0], test["low"][0]], device
    )
    box = busiest(before, min(loss.patch_size, layout.size))
    maps = np.stack([close_up(after, box), close_up(before, box)])

    figure = Figure(figsize=(12, 3.5), layout="constrained")
    left, right, *diagrams = figure.subplots(1, 4)
    for axes, vessels, title in ((left, maps[1], "S_N(x)"), (right, maps[0], f"S_N(G(x)), {row.label}")):
        show(axes, vessels)
        axes.set_title(title)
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
