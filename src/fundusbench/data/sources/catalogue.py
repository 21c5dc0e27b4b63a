"""From a description in `data/` to the list of a data set's files. No image is opened here."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fundusbench.data.listing import EXTENSIONS, find_images, folded, stem, walk
from fundusbench.data.sources.sheets import category, read_sheet
from fundusbench.errors import BenchError
from fundusbench.settings import Strict

PACKED = ".gz"  # STARE is distributed with each file compressed
QUALITIES = {
    "0": "good",
    "1": "usable",
    "2": "reject",
    "good": "good",
    "usable": "usable",
    "reject": "reject",
}


@dataclass(frozen=True)
class Entry:
    """One photograph. Files are relative to the data set's folder."""

    image: str  # its id
    file: str
    patient: str
    part: str = ""
    quality: str = "good"
    grade: str = ""
    label: str = ""
    mask: str = ""
    low: str = ""  # a ready-made poor version of `file`

    @property
    def files(self) -> list[str]:
        return [file for file in (self.file, self.label, self.mask, self.low) if file]


class Description(Strict):
    label: str = ""
    folder: str
    patient: re.Pattern[str] | None = None  # its first group finds the patient in a file's name
    help: str = ""  # how to obtain the data

    def patient_of(self, image: str) -> str:
        if not self.patient:
            return image
        if match := self.patient.search(image.rpartition("/")[2]):
            return match.group(min(1, self.patient.groups))
        raise BenchError(f"the `patient` pattern {self.patient.pattern} finds nothing in the name {image}")


class Photographs(Description):
    """A folder of photographs. With tables, only those that a table names are used."""

    kind: Literal["photographs"]
    tables: list[str] = []  # noqa: RUF012
    columns: dict[Literal["image", "patient", "quality", "grade"], str] = {}  # noqa: RUF012

    def entries(self) -> list[Entry]:
        folder = Path(self.folder)
        if not self.tables:
            return [Entry(image, file, self.patient_of(image)) for image, file in find_images(folder).items()]
        files = defaultdict(list)
        for file in walk(folder):
            files[folded(stem(file.rpartition("/")[2]))].append(file)

        columns: dict[str, str] = {"image": "image"} | {str(k): v for k, v in self.columns.items()}
        entries: dict[str, Entry] = {}
        for table in self.tables:
            for line, cells in read_sheet(folder / table, columns):
                try:
                    name = cells["image"].replace("\\", "/")
                    folders, _, last = folded(stem(name)).rpartition("/")
                    matches = files.get(last, [])
                    if folders:  # a table may name a file with or without its folders
                        matches = [file for file in matches if folded(stem(file)) == f"{folders}/{last}"]
                    if matches:
                        entry = self.entry(name, matches, cells)
                        if entries.setdefault(entry.file, entry) != entry:
                            raise BenchError(f"{name} is listed twice, with different labels")
                except BenchError as error:
                    raise BenchError(f"{folder / table}, line {line}: {error}") from None
        return sorted(entries.values(), key=lambda entry: entry.image)

    def entry(self, name: str, matches: list[str], cells: dict[str, str]) -> Entry:
        file = matches[0]
        if len(matches) > 1:
            exact = [each for each in matches if f"/{folded(each)}".endswith(f"/{folded(name)}")]
            if len(exact) != 1:
                raise BenchError(f"{name} could be {' or '.join(matches)}: give its path, or remove one")
            file = exact[0]
        # Spelt as the file is, and with no more folders than the table gives, so that moving it keeps its id.
        image = "/".join((stem(file) if len(matches) == 1 else file).split("/")[-1 - name.count("/") :])
        quality = QUALITIES.get(category(cells.get("quality", "good")))
        if not quality:
            raise BenchError(f"the quality is {cells['quality']!r}, not one of {', '.join(QUALITIES)}")
        if cells.get("patient") == "":
            raise BenchError(f"{name} has no patient")
        patient = category(cells["patient"]) if "patient" in cells else self.patient_of(image)
        return Entry(image, file, patient, quality=quality, grade=category(cells.get("grade", "")))


class Pairs(Description):
    """Poor photographs, each with its clean partner under the same name. All are for testing."""

    kind: Literal["pairs"]
    low: str = "low"
    clean: str = "clean"

    def entries(self) -> list[Entry]:
        folder = Path(self.folder)
        low, clean = (
            {folded(image): (image, f"{side}/{file}") for image, file in find_images(folder / side).items()}
            for side in (self.low, self.clean)
        )
        if alone := sorted((low | clean)[name][1] for name in low.keys() ^ clean.keys()):
            raise BenchError(
                f"{folder} has {len(alone):,} without a partner of the same name: {', '.join(alone[:5])}"
            )
        if not clean:
            raise BenchError(f"{folder / self.clean} has no images")
        return [
            Entry(image, file, self.patient_of(image), "test", low=low[name][1])
            for name, (image, file) in clean.items()
        ]


class VesselPart(Strict):
    """Paths in which `{id}` stands for what a photograph's files have in common."""

    image: str = Field(pattern=r"\{id\}")
    label: str = Field(pattern=r"\{id\}")
    mask: str = ""  # without one, the field of view is found in the photograph
    patients: list[str] | None = None  # only these

    def ids(self, files: list[str]) -> list[str]:
        before, _, after = (re.escape(text) for text in stem(self.image).partition("{id}"))
        pattern = re.compile(f"{before}([^/]+){after}", re.IGNORECASE)
        suffix = Path(self.image).suffix.lower()
        matches = (pattern.fullmatch(stem(file)) for file in files if file.lower().endswith(suffix))
        return [match[1] for match in matches if match]


class Vessels(Description):
    """Photographs with vessel labels, in a test part and usually a training part."""

    kind: Literal["vessels"]
    train: VesselPart | None = None
    test: VesselPart

    def entries(self) -> list[Entry]:
        files = walk(Path(self.folder), (*EXTENSIONS, *(each + PACKED for each in EXTENSIONS)))
        train = self.part("train", self.train, files) if self.train else []
        test = self.part("test", self.test, files)
        if not self.patient and counted_apart(train, test):
            ids = ((entry, f"{entry.part}/{entry.image}") for entry in train + test)
            return [replace(entry, image=image, patient=image) for entry, image in ids]
        if shared := {entry.patient for entry in train} & {entry.patient for entry in test}:
            raise BenchError(f"{self.folder}: patient {min(shared)} is in both `train` and `test`")
        return train + test

    def part(self, name: str, part: VesselPart, files: list[str]) -> list[Entry]:
        # In reverse order, a file that was unpacked beside its archive takes the archive's place.
        present = {folded(file).removesuffix(PACKED): file for file in reversed(files)}

        def find(what: str, template: str, image: str) -> str:
            wanted = template.replace("{id}", image)
            if wanted and folded(wanted) not in present:
                raise BenchError(f"{self.folder} lacks the {name} {what} {wanted}")
            return present.get(folded(wanted), "")

        ids = list(dict.fromkeys(part.ids([file.removesuffix(PACKED) for file in files])))
        annotations = {
            folded(each.replace("{id}", image)) for image in ids for each in (part.label, part.mask)
        }
        entries = []
        for image in ids:
            file = find("image", part.image, image)
            if folded(file) in annotations:  # a label whose name also fits the images' pattern
                continue
            if part.patients is None or self.patient_of(image) in part.patients:
                label, mask = find("label", part.label, image), find("mask", part.mask, image)
                entries.append(Entry(image, file, self.patient_of(image), name, label=label, mask=mask))
        if not entries:
            raise BenchError(f"{self.folder} has no {name} images like {part.image}")
        return entries


def counted_apart(train: list[Entry], test: list[Entry]) -> bool:
    """Whether the parts give the same ids to different files, as when each counts from 1."""
    same_ids = {entry.image for entry in train} & {entry.image for entry in test}
    return bool(same_ids) and {entry.file for entry in train}.isdisjoint(entry.file for entry in test)


DataSet = Annotated[Photographs | Pairs | Vessels, Field(discriminator="kind")]
