"""The paper's Fig. 2: a column for each method, and a few strips for each photograph."""

import math
import textwrap
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fundusbench.data.arrays import Part
from fundusbench.data.images import Image
from fundusbench.errors import BenchError
from fundusbench.report.boxes import Square, busiest, dark_lines
from fundusbench.report.figure_choice import ChosenPhotograph, FigureChoice
from fundusbench.report.layout import BASELINE, Row
from fundusbench.report.pictures import Pictures

CYAN = "#00e5ff"
MOST_ACROSS = 9  # further columns go into another block below, so that a page's width keeps them legible
# In inches: a picture, the gap between two, a strip's name, and a line of text.
CELL, GAP, MARGIN, LINE = 1.1, 0.04, 0.25, 0.15
FONT, LETTERS = 9, 16  # in points, and how many fit above a picture


@dataclass(frozen=True)
class Photograph:
    test_set: str
    part: Part
    index: int
    box: Square
    labelled: bool

    @property
    def name(self) -> str:
        return self.part.rows[self.index]["image"]


class Column(NamedTuple):
    title: str
    pictures: list[Image | None]  # one for each photograph
    vessels: list[np.ndarray | None]

    def repeats(self, other: "Column") -> bool:
        pairs = zip(self.pictures, other.pictures, strict=True)
        return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)  # type: ignore[arg-type]


class Strip(NamedTuple):
    name: str
    pictures: list[np.ndarray | None]  # one for each column
    box: Square | None = None


class Figure2:
    """By default it shows the first image of each data set. Nothing is picked by its score."""

    def __init__(self, pictures: Pictures, rows: list[Row], choice: FigureChoice) -> None:
        layout, self.pictures = pictures.layout, pictures
        chosen = choice.photographs or [ChosenPhotograph(), ChosenPhotograph(data=layout.vessels)]
        self.photographs = [self.find(each) for each in chosen]
        self.columns: list[Column] = []
        self.left_out: list[str] = []

        if choice.methods:
            rows = [next(row for row in rows if row.name == name) for name in dict.fromkeys(choice.methods)]
        else:
            listed = {row.key for row in layout.rows}
            rows = sorted((row for row in rows if row.key in listed), key=lambda row: row.method != BASELINE)
        if not any(row.method == BASELINE and self.has_pictures(row) for row in rows):
            self.columns.append(self.given("Input", "low"))
        truth = self.given("Ground truth", "clean")
        for row in filter(self.has_pictures, rows):
            column = self.made_by(row)
            twin = next((each for each in [*self.columns, truth] if column.repeats(each)), None)
            if twin and not choice.methods:
                self.left_out.append(f"{column.title} is left out, since it equals {twin.title}.")
            else:
                self.columns.append(column)
        self.columns.append(truth)

    def find(self, chosen: ChosenPhotograph) -> Photograph:
        layout = self.pictures.layout
        test_set = chosen.data or layout.photographs
        images, part = layout.test_sets[test_set], self.pictures.part(f"{test_set}/test")
        assert part
        names = [row["image"] for row in part.rows]
        if chosen.image and chosen.image not in names:
            raise BenchError(
                f"figure.photographs: `{chosen.image}` is no test image of {test_set}. "
                f"{part.folder / 'images.csv'} lists them, such as `{names[0]}`."
            )
        index, labelled = names.index(chosen.image or names[0]), images.kind == "vessels"
        if chosen.box:
            box = Square.of(chosen.box, images.size)
        else:
            vessels = (
                part["label"][index] > 0
                if labelled
                else dark_lines(part["clean"][index], part["mask"][index])
            )
            box = busiest(vessels, images.size // 4)
        return Photograph(test_set, part, index, box, labelled)

    def has_pictures(self, row: Row) -> bool:
        return any(each is not None for each in self.made_by(row).pictures)

    def given(self, title: str, array: str) -> Column:
        labels = [
            each.part["label"][each.index] > 0 if each.labelled and array == "clean" else None
            for each in self.photographs
        ]
        return Column(title, [each.part[array][each.index] for each in self.photographs], labels)

    def made_by(self, row: Row) -> Column:
        column = Column(row.label, [], [])
        for each in self.photographs:
            column.pictures.append(self.pictures.output(row, f"{each.test_set}/test", each.index))
            found = self.pictures.left_by(f"segmentation.{each.test_set}", row, "vessels")
            column.vessels.append(None if found is None else found[each.index])
        return column

    def strips(self) -> list[Strip]:
        """A labelled photograph's close-up is of its segmentation, if the run has any."""
        strips = []
        for place, photograph in enumerate(self.photographs):
            box = photograph.box
            pictures = [column.pictures[place] for column in self.columns]
            strips.append(Strip(f"({ascii_uppercase[place]}) Enhanced", pictures, box))
            if any(column.vessels[place] is not None for column in self.columns[:-1]):
                strips.append(Strip("Segmentation", [column.vessels[place] for column in self.columns], box))
            strips.append(
                Strip("Close-up", [None if each is None else box.cut(each) for each in strips[-1].pictures])
            )
        return strips

    def caption(self) -> str:
        test_sets = self.pictures.layout.test_sets
        named = (
            f"({letter}) {each.name} of {test_sets[each.test_set].label}."
            for letter, each in zip(ascii_uppercase, self.photographs, strict=False)
        )
        return " ".join([*named, "Each method is shown with its first seed.", *self.left_out])

    def draw(self) -> Figure:
        """One pair of axes, in inches from the top left, since hundreds take long to lay out."""
        strips, step = self.strips(), CELL + GAP
        blocks = np.array_split(range(len(self.columns)), math.ceil(len(self.columns) / MOST_ACROSS))
        figure = Figure()
        axes, top = figure.add_axes((0, 0, 1, 1)), 0.0
        for block in blocks:
            titles = [
                textwrap.wrap(self.columns[place].title, LETTERS, max_lines=4, placeholder="…")
                for place in block
            ]
            top += LINE * (max(map(len, titles)) + 1)
            lefts = MARGIN + step * np.arange(len(block))
            for left, lines in zip(lefts, titles, strict=True):
                axes.text(left + CELL / 2, top - GAP, "\n".join(lines), size=FONT, ha="center", va="bottom")
            for strip in strips:
                axes.text(
                    MARGIN / 2, top + CELL / 2, strip.name, size=FONT, ha="center", va="center", rotation=90
                )
                for left, place in zip(lefts, block, strict=True):
                    draw_cell(axes, strip.pictures[place], strip.box, left, top)
                top += step
        width = MARGIN + step * len(blocks[0])
        figure.set_size_inches(width, top)
        axes.set(xlim=(0, width), ylim=(top, 0))
        axes.set_axis_off()
        return figure


def draw_cell(axes: Axes, picture: np.ndarray | None, box: Square | None, left: float, top: float) -> None:
    if picture is None:
        axes.text(left + CELL / 2, top + CELL / 2, "–", size=FONT, ha="center", va="center")
        return
    extent = (left, left + CELL, top + CELL, top)
    axes.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="none", extent=extent, aspect="auto")
    if box:
        down, across, side = (CELL * each / len(picture) for each in box)
        axes.add_patch(
            Rectangle((left + across, top + down), side, side, fill=False, edgecolor=CYAN, linewidth=1)
        )
