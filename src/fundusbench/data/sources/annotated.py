"""Data sets of the kinds `vessels` and `lesions`: photographs with masks, found by their paths."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from fundusbench.data.listing import folded, stem
from fundusbench.data.sources.description import Description, left_over
from fundusbench.data.sources.inventory import Entry, Inventory, Lesion
from fundusbench.data.sources.patients import join_patients, plain_id
from fundusbench.errors import BenchError
from fundusbench.settings import Strict

PACKED = ".gz"  # STARE is distributed with each file compressed

Template = Annotated[str, Field(pattern=r"\{id\}")]


class Paths(Strict):
    """Paths in which `{id}` stands for what a photograph's files have in common."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    image: Template
    patients: list[str] | None = None  # only these

    @property
    def required(self) -> dict[str, str]:
        """The paths of the files that each photograph has, by the field of its entry."""
        return {}

    @property
    def optional(self) -> dict[str, str]:
        """The same for those that only some have."""
        return {}

    def ids(self, files: list[str]) -> list[str]:
        image = self.image.removesuffix(PACKED)
        before, _, after = (re.escape(text) for text in stem(image).partition("{id}"))
        pattern = re.compile(f"{before}([^/]+){after}", re.IGNORECASE)
        suffix = Path(image).suffix.lower()
        unpacked = dict.fromkeys(file.removesuffix(PACKED) for file in files)
        matches = (pattern.fullmatch(stem(file)) for file in unpacked if file.lower().endswith(suffix))
        return [match[1] for match in matches if match]


class WithMasks(Description):
    """A test part, and usually a training part."""

    train: Paths | None = None
    test: Paths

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

    def part(self, name: str, part: Paths, files: list[str]) -> list[Entry]:
        # In reverse order, a file that was unpacked beside its archive takes the archive's place.
        present = {folded(file).removesuffix(PACKED): file for file in reversed(files)}

        def find(what: str, template: str, image: str) -> str:
            wanted = template.replace("{id}", image).removesuffix(PACKED)
            if wanted and folded(wanted) not in present and what not in part.optional:
                raise BenchError(f"{self.folder} lacks the {name} {what} {wanted}")
            return present.get(folded(wanted), "")

        ids = part.ids(files)
        templates = part.required | part.optional
        annotations = {folded(each.replace("{id}", image)) for image in ids for each in templates.values()}
        listed = {plain_id(patient): patient for patient in part.patients or []}
        entries = []
        for image in ids:
            file = find("image", part.image, image)
            if folded(file).removesuffix(PACKED) in annotations:  # a label that also fits the images' pattern
                continue
            if part.patients is None or plain_id(self.patient_of(image)) in listed:
                masks = {what: find(what, template, image) for what, template in templates.items()}
                entries.append(Entry(image, file, self.patient_of(image), name, **masks))
        found = {plain_id(entry.patient) for entry in entries}
        if ids and (missing := [patient for key, patient in listed.items() if key not in found]):
            raise BenchError(
                f"{self.folder} has no image of {', '.join(missing)}, listed under `{name}.patients`"
            )
        if not entries:
            raise BenchError(f"{self.folder} has no {name} images like {part.image}")
        for what, template in part.optional.items():  # a slip in the path must not pass for healthy eyes
            if not any(getattr(entry, what) for entry in entries):
                raise BenchError(f"{self.folder} has no {name} masks like {template}")
        return entries


def counted_apart(train: list[Entry], test: list[Entry]) -> bool:
    """Whether the parts give the same ids to different files, as when each counts from 1."""
    same_ids = {entry.image for entry in train} & {entry.image for entry in test}
    return bool(same_ids) and {entry.file for entry in train}.isdisjoint(entry.file for entry in test)


class VesselPaths(Paths):
    label: Template
    mask: str = ""  # without one, the field of view is found in the photograph

    @property
    def required(self) -> dict[str, str]:
        return {"label": self.label, "mask": self.mask}


class Vessels(WithMasks):
    kind: Literal["vessels"]
    train: VesselPaths | None = None
    test: VesselPaths


class LesionPaths(Paths):
    lesions: dict[Lesion, Template] = Field(min_length=1)  # a missing file means no such lesion

    @property
    def optional(self) -> dict[str, str]:
        return {kind: template for kind, template in self.lesions.items()}  # noqa: C416


class Lesions(WithMasks):
    kind: Literal["lesions"]
    train: LesionPaths | None = None
    test: LesionPaths
