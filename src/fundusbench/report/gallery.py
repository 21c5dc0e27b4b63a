"""The report's gallery: what each method made of typical, worst and really poor photographs."""

import base64
import io
from typing import TypedDict

import numpy as np
import PIL.Image

from fundusbench.data.images import Image
from fundusbench.report.layout import Row
from fundusbench.report.pictures import Pictures
from fundusbench.report.tables import Tables

TYPICAL, WORST = 4, 3
OVERLAY = np.array(
    [(0, 0, 0, 0), (0, 220, 255, 255), (80, 255, 60, 255)], np.uint8
)  # nothing, lost, invented


class Case(TypedDict):
    """As the page's script reads it. Pictures are places in the list of images."""

    group: str
    name: str
    pictures: dict[str, int]  # before, after and, where there is one, clean and overlay


class MethodCases(TypedDict):
    label: str
    cases: list[Case]


class Contents(TypedDict):
    methods: list[MethodCases]
    images: list[str]


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


class Gallery:
    """Cases name their pictures by place in `images`, so that each is embedded once."""

    def __init__(self, tables: Tables, pictures: Pictures) -> None:
        self.tables, self.pictures = tables, pictures
        self.images: dict[str, int] = {}

    def contents(self) -> Contents:
        rows = [row for row in self.tables.layout.rows if not row.is_reference]
        methods = [MethodCases(label=row.label, cases=self.cases(row)) for row in rows]
        return {"methods": methods, "images": list(self.images)}

    def embed(self, image: Image) -> int:
        file = io.BytesIO()
        PIL.Image.fromarray(image).save(file, "WEBP", lossless=True, method=1, quality=20)
        return self.images.setdefault(data_url(file.getvalue(), "webp"), len(self.images))

    def cases(self, row: Row) -> list[Case]:
        test = f"{self.tables.layout.photographs}/test"
        audited = self.pictures.part("probes/plain")
        changes = self.pictures.left_by("audit.probes", row, "changes")
        places = {each["image"]: place for place, each in enumerate(audited.rows)} if audited else {}

        def cases(group: str, name: str, indices: list[int] | None = None) -> list[Case]:
            if not (part := self.pictures.part(name)):
                return []
            found = []
            for index in (
                range(len(part)) if indices is None else [each for each in indices if each < len(part)]
            ):
                image, quality = part.rows[index]["image"], part.rows[index]["quality"]
                arrays = {"before": part["low"][index], "after": self.pictures.outputs(row, name)[index]}
                if quality == "good":
                    arrays["clean"] = part["clean"][index]
                if changes is not None and image in places and name in (test, "probes/plain"):
                    arrays["overlay"] = OVERLAY[changes[places[image]]]
                shown = image if quality == "good" else f"{image} ({quality})"
                embedded = {key: self.embed(array) for key, array in arrays.items()}
                found.append(Case(group=group, name=shown, pictures=embedded))
            return found

        ssim = next((each for each in self.tables.layout.measures if each.name == "ssim"), None)
        scores = self.tables.scores.file(row.key, ssim.source)["ssim"].astype(float) if ssim else None
        worst = [] if scores is None else scores.nsmallest(WORST).index.tolist()
        return [
            *cases("Test photographs", "probes/plain" if audited else test, [*range(TYPICAL)]),
            *cases("Its lowest SSIM", test, worst),
            *cases("Planted lesions", "probes/lesions", [0]),
            *cases("Unseen degradations", "probes/shifted", [0]),
            *cases("Really poor photographs", "probes/real"),
        ]
