"""The report's gallery: what every method made of the same typical, worst and really poor photographs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from fundusbench.data.images import Image
from fundusbench.report.album import Album
from fundusbench.report.layout import Measure, Row
from fundusbench.report.pictures import Pictures
from fundusbench.report.rows import every_row
from fundusbench.report.tables import Tables
from fundusbench.scoring.fidelity import Mask
from fundusbench.scoring.vessel_changes import lost_and_invented
from fundusbench.scoring.witness import CONFIRMED, LOST, UNCONFIRMED

TYPICAL = 4
WORST = 3  # of each method, as long as there are no more than
MOST_WORST = 8  # photographs in all. Each method's very worst is always shown.
WITNESSED = 6  # of each data set
BLUE, WHITE, GREEN = "#00c8ff", "#ffffff", "#3cff3c"

# What each colour means.
AGAINST_ORIGINAL = {BLUE: "a vessel of the original that is lost", WHITE: "a vessel that the original lacks"}
AGAINST_INPUT = {
    BLUE: "a vessel of the input that is lost",
    WHITE: "an added vessel, which may be true or not",
}
AGAINST_WITNESS = {
    GREEN: "added, and confirmed by the witness",
    WHITE: "added, and not confirmed",
    BLUE: "lost",
}
CODES = {GREEN: CONFIRMED, WHITE: UNCONFIRMED, BLUE: LOST}
BY_CHANCE = (
    "A pixel is confirmed where the witness is darker than its surroundings. By chance, so is about half of "
    "an invented vessel, which the table's scores allow for. Only a long stretch of green is evidence. "
    "Nothing is marked outside the witness's field of view."
)


class View(TypedDict):
    """What one pane shows, as the page's script reads it. Pictures are places in the album."""

    picture: int
    marks: int | None
    caption: str


class Case(TypedDict):
    key: str
    group: str
    name: str
    input: View
    reference: View | None
    reference_title: str
    outputs: dict[str, View]  # by row
    legend: list[tuple[str, str]]
    advice: str  # on reading the marks
    figure: dict[str, str] | None  # what the config's `figure` calls it


class Contents(TypedDict):
    methods: list[tuple[str, str]]  # each row's key and title
    cases: list[Case]
    images: list[str]
    note: str


class Choice(NamedTuple):
    group: str
    part: str
    place: int
    remark: str = ""


class Gallery:
    """`find_vessels` is the audit's judge. A run without one has no marks."""

    def __init__(
        self, tables: Tables, pictures: Pictures, find_vessels: Callable[[Image], Mask] | None
    ) -> None:
        self.tables, self.pictures, self.find_vessels = tables, pictures, find_vessels
        self.layout, self.album = tables.layout, Album()
        self.test = f"{self.layout.photographs}/test"
        self.rows = [
            row
            for row in every_row(tables)
            if not row.is_reference and (row.key, self.layout.photographs) in pictures.enhanced
        ]
        self.scores = {
            each: self.first_seeds(each) for each in self.layout.measures if each.source == "scores"
        }

    def contents(self) -> Contents:
        cases = [*map(self.case, self.choices())]
        cases += [case for name in self.layout.test_sets for case in self.witnessed(name)]
        images, note = self.album.encoded()
        methods = [(row.key, row.label) for row in self.rows]
        return Contents(methods=methods, cases=cases, images=images, note=note)

    def choices(self) -> Iterator[Choice]:
        def first(group: str, name: str, count: int | None = None) -> list[Choice]:
            part = self.pictures.part(name)
            return [Choice(group, name, place) for place in range(len(part))[:count]] if part else []

        yield from first("The first test photographs", self.test, TYPICAL)
        yield from self.worst()
        yield from first("Planted lesions", "probes/lesions", 1)
        yield from first("Unseen degradations", "probes/shifted", 1)
        yield from first("Really poor photographs", "probes/real")

    def worst(self) -> list[Choice]:
        ssim = next((values for each, values in self.scores.items() if each.name == "ssim"), {})
        lowest = {
            row.label: ssim[row.key].nsmallest(WORST).index.tolist()
            for row in self.rows
            if len(ssim.get(row.key, ()))
        }
        worst_for: dict[int, list[str]] = defaultdict(list)
        for label, places in lowest.items():
            worst_for[places[0]].append(label)
        runners_up = [place for rank in zip(*lowest.values(), strict=False) for place in rank]
        places = [*dict.fromkeys([*worst_for, *runners_up])][: max(MOST_WORST, len(worst_for))]

        def remark(titles: list[str]) -> str:
            return f"the worst for {', '.join(titles) if len(titles) < 4 else f'{len(titles)} methods'}"

        return [
            Choice("Lowest SSIM", self.test, place, remark(worst_for[place]) if place in worst_for else "")
            for place in places
        ]

    def case(self, choice: Choice) -> Case:
        part, place = self.pictures.part(choice.part), choice.place
        assert part
        image, quality = part.rows[place]["image"], part.rows[place]["quality"]
        low, field = part["low"][place], part["mask"][place] == 255
        original = None if choice.part == "probes/real" else part["clean"][place]
        find = self.find_vessels
        truth = find(low if original is None else original) & field if find else None

        def marked(picture: Image, caption: str = "") -> View:
            if not find or truth is None:
                return self.view(picture, caption=caption)
            lost, invented = lost_and_invented(truth, find(picture) & field)
            return self.view(picture, {BLUE: lost, WHITE: invented}, caption)

        outputs = {
            row.key: marked(output, self.caption(row, place) if choice.part == self.test else "")
            for row in self.rows
            if (output := self.pictures.output(row, choice.part, place)) is not None
        }
        remark = choice.remark or (quality if original is None else "")
        legend = {} if not find else AGAINST_INPUT if original is None else AGAINST_ORIGINAL
        return Case(
            key=f"{choice.group}/{image}",
            group=choice.group,
            name=f"{image} ({remark})" if remark else image,
            input=marked(low),
            reference=None if original is None else self.view(original),
            reference_title="Original",
            outputs=outputs,
            legend=[*legend.items()],
            advice="",
            figure={"data": self.layout.photographs, "image": image} if choice.part == self.test else None,
        )

    def witnessed(self, test_set: str) -> Iterator[Case]:
        """The first real poor photograph of each of the first patients, beside the second photograph."""
        task, name = f"witness.{test_set}", f"{test_set}/poor"
        marks = {row.key: self.pictures.left_by(task, row, "marks") for row in self.rows}
        if all(each is None for each in marks.values()):
            return
        poor, second = self.pictures.part(name), self.pictures.witnesses(test_set)
        assert poor
        firsts: dict[str, int] = {}
        for place, line in enumerate(second.rows):
            if not line["dropped"]:
                firsts.setdefault(line["patient"], place)

        for place in [*firsts.values()][:WITNESSED]:
            image, outputs = poor.rows[place]["image"], {}
            for row in self.rows:
                if (output := self.pictures.output(row, name, place)) is not None:
                    found = marks[row.key]
                    masks = (
                        None
                        if found is None
                        else {colour: found[place] == code for colour, code in CODES.items()}
                    )
                    outputs[row.key] = self.view(
                        output, masks, "" if found is None else counted(found[place])
                    )
            yield Case(
                key=f"{name}/{image}",
                group=f"Real poor photographs of {self.layout.test_sets[test_set].label}, with a witness",
                name=image,
                input=self.view(poor["low"][place]),
                reference=self.view(
                    second["low"][place],
                    caption=f"{second.rows[place]['witness']}, laid over the input",
                ),
                reference_title="Witness",
                outputs=outputs,
                legend=[*AGAINST_WITNESS.items()],
                advice=BY_CHANCE,
                figure=None,
            )

    def view(self, picture: Image, masks: dict[str, Mask] | None = None, caption: str = "") -> View:
        marks = self.album.add(overlay(masks)) if masks else None
        return View(picture=self.album.add(picture), marks=marks, caption=caption)

    def caption(self, row: Row, place: int) -> str:
        """This very picture's scores, in the metrics of Table 1."""
        return ", ".join(
            f"{each.label} {self.scores[each][row.key][place]:.{each.digits}f}"
            for each in self.scores
            if "table1" in each.tables and place in self.scores[each].get(row.key, ())
        )

    def first_seeds(self, measure: Measure) -> dict[str, pd.Series]:
        """Each row's values, by the place of the test photograph."""
        test = self.pictures.part(self.test)
        assert test
        places = {line["image"]: place for place, line in enumerate(test.rows)}
        rows = [row for row in self.rows if (row.key, measure.source) in self.pictures.measured]
        return {
            key: frame[frame["replicate"] == key].set_index("image")["value"].rename(places).dropna()
            for key, frame in self.tables.scores.of_rows(rows, measure).items()
        }


def counted(marks: Image) -> str:
    confirmed, unconfirmed, lost = (int((marks == code).sum()) for code in (CONFIRMED, UNCONFIRMED, LOST))
    return f"Centreline: {confirmed + unconfirmed:,} px added ({confirmed:,} confirmed), {lost:,} lost"


def overlay(masks: dict[str, Mask]) -> Image:
    """Each mask in its colour, on a transparent ground."""
    image = np.zeros((*next(iter(masks.values())).shape, 4), np.uint8)
    for colour, mask in masks.items():
        image[mask] = (*bytes.fromhex(colour[1:]), 255)
    return image
