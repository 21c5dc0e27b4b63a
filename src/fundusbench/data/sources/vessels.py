"""Data sets of the kind `vessels`: photographs with vessel labels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from fundusbench.data.listing import folded, stem
from fundusbench.data.sources.description import Description, left_over
from fundusbench.data.sources.inventory import Entry, Inventory
from fundusbench.data.sources.patients import join_patients, plain_id
from fundusbench.errors import BenchError
from fundusbench.settings import Strict

PACKED = ".gz"  # STARE is distributed with each file compressed


class VesselPart(Strict):
    """Paths in which `{id}` stands for what a photograph's files have in common."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    image: str = Field(pattern=r"\{id\}")
    label: str = Field(pattern=r"\{id\}")
    mask: str = ""  # without one, the field of view is found in the photograph
    patients: list[str] | None = None  # only these

    def ids(self, files: list[str]) -> list[str]:
        image = self.image.removesuffix(PACKED)
        before, _, after = (re.escape(text) for text in stem(image).partition("{id}"))
        pattern = re.compile(f"{before}([^/]+){after}", re.IGNORECASE)
        suffix = Path(image).suffix.lower()
        unpacked = dict.fromkeys(file.removesuffix(PACKED) for file in files)
        matches = (pattern.fullmatch(stem(file)) for file in unpacked if file.lower().endswith(suffix))
        return [match[1] for match in matches if match]


class Vessels(Description):
    """A test part, and usually a training part."""

    kind: Literal["vessels"]
    train: VesselPart | None = None
    test: VesselPart

    def inventory(self) -> Inventory:
        files = self.all_files()
        train = self.part("train", self.train, files) if self.train else []
        test = self.part("test", self.test, files)
        entries = train + test
        if not self.patient and counted_apart(train, test):
            ids = ((entry, f"{entry.part}/{entry.image}") for entry in entries)
            entries = [replace(entry, image=image, patient=image) for entry, image in ids]
        else:
            key = plain_id if self.patient else str
            trained = {key(entry.patient) for entry in train}
            if shared := [entry.patient for entry in test if key(entry.patient) in trained]:
                raise BenchError(f"{self.folder}: patient {min(shared)} is in both `train` and `test`")
        entries, joined = join_patients(entries, named=bool(self.patient))
        unused = left_over("files that belong to no part", files, entries)
        return Inventory(entries, len(files), unused=unused, joined=joined)

    def part(self, name: str, part: VesselPart, files: list[str]) -> list[Entry]:
        # In reverse order, a file that was unpacked beside its archive takes the archive's place.
        present = {folded(file).removesuffix(PACKED): file for file in reversed(files)}

        def find(what: str, template: str, image: str) -> str:
            wanted = template.replace("{id}", image).removesuffix(PACKED)
            if wanted and folded(wanted) not in present:
                raise BenchError(f"{self.folder} lacks the {name} {what} {wanted}")
            return present.get(folded(wanted), "")

        ids = part.ids(files)
        annotations = {
            folded(each.replace("{id}", image)) for image in ids for each in (part.label, part.mask)
        }
        listed = {plain_id(patient): patient for patient in part.patients or []}
        entries = []
        for image in ids:
            file = find("image", part.image, image)
            if folded(file).removesuffix(PACKED) in annotations:  # a label that also fits the images' pattern
                continue
            if part.patients is None or plain_id(self.patient_of(image)) in listed:
                label, mask = find("label", part.label, image), find("mask", part.mask, image)
                entries.append(Entry(image, file, self.patient_of(image), name, label=label, mask=mask))
        found = {plain_id(entry.patient) for entry in entries}
        if ids and (missing := [patient for key, patient in listed.items() if key not in found]):
            raise BenchError(
                f"{self.folder} has no image of {', '.join(missing)}, listed under `{name}.patients`"
            )
        if not entries:
            raise BenchError(f"{self.folder} has no {name} images like {part.image}")
        return entries


def counted_apart(train: list[Entry], test: list[Entry]) -> bool:
    """Whether the parts give the same ids to different files, as when each counts from 1."""
    same_ids = {entry.image for entry in train} & {entry.image for entry in test}
    return bool(same_ids) and {entry.file for entry in train}.isdisjoint(entry.file for entry in test)
