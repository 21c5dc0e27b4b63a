"""`fundusbench pack`: a finished run as one file."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath

from pydantic import TypeAdapter

from fundusbench.cli.planned import reviewed
from fundusbench.data.arrays import parts_in
from fundusbench.data.sources.manifest import Manifest
from fundusbench.errors import BenchError
from fundusbench.packs.archive import WEIGHTS, Pack, add
from fundusbench.packs.contents import (
    CONTENTS,
    IMAGES,
    SEEN,
    TRAINING,
    WITHHELD,
    Contents,
    Maker,
    without_paths,
)
from fundusbench.packs.images import Summaries, summarise
from fundusbench.packs.overlap import marks_of
from fundusbench.packs.records import shareable, shareable_weights
from fundusbench.packs.scores import packed_history, packed_scores
from fundusbench.planning.config import load_config
from fundusbench.planning.images import manifest
from fundusbench.planning.protocol import files_behind, image_sets, protocol_of
from fundusbench.planning.review import Review
from fundusbench.planning.workload import test_sets
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.files import strings_in
from fundusbench.report.layout import ImageSet, Layout, Measure, Packed, Row
from fundusbench.report.names import hashing
from fundusbench.runtime.provenance import HISTORY, PROVENANCE, read_provenance
from fundusbench.runtime.recipes import training_code
from fundusbench.settings import Values
from fundusbench.stages.requests import Publish
from fundusbench.stages.tables import with_declarations
from fundusbench.util.files import replacing
from fundusbench.util.validation import validate
from fundusbench.util.version import VERSION

Member = tuple[str, str | bytes]


def pack(path: Path, weights: bool, overrides: Values) -> None:
    config = load_config(overrides)
    if path.resolve() in (Path(each.file).expanduser().resolve() for each in config.packs):
        raise BenchError(f"this run takes rows from {path}, so choose another name")
    if path.exists():
        try:
            with Pack(path) as earlier:
                earlier.contents()
        except BenchError:
            raise BenchError(f"{path} is there and is no pack, so choose another name") from None
    if config.sweeping:
        raise BenchError("a sweep has no tables to pack")
    packing = Packing(reviewed(config), weights)
    with replacing(path) as partial:
        with zipfile.ZipFile(partial, "w") as file:
            for name, content in packing.members():
                if name not in file.NameToInfo:
                    add(file, name, content)
        with Pack(partial):  # which refuses what is too large for others to read
            pass
    runs = {run for row in packing.layout.all_rows for run in row.runs}
    kind = f"the weights of {', '.join(packing.with_weights)}" if packing.with_weights else "no weights"
    print(f"{path} has {len(runs)} runs and {kind}: {path.stat().st_size / 1e6:,.2f} MB.")


class Packing:
    def __init__(self, review: Review, weights: bool) -> None:
        self.review, self.plan, self.results = review, review.plan, review.results
        tables = self.plan.jobs["tables"]
        if late := [name for name in tables.earlier if not review.holds(name)]:
            raise BenchError(
                f"this run has not finished: {review.outdated[late[0]]}. "
                "Run it first, or pack the finished rows with --methods."
            )
        self.layout = with_declarations(self.results, Publish.model_validate(tables.request))
        self.own_rows = [row for row in self.layout.rows if not (row.packed or row.external)]
        self.with_weights = [row.method for row in self.own_rows if weights and row.trained]
        sets = [each for test_set in test_sets(self.plan) for each in image_sets(self.plan, test_set).items()]
        self.folders = {name: each.folder for name, each in sets} | {TRAINING: self.layout.training.folder}

    def members(self) -> Iterator[Member]:
        yield CONTENTS, self.contents().model_dump_json()
        summaries = {name: summarise(self.results / folder) for name, folder in self.folders.items()}
        yield IMAGES, TypeAdapter(dict[str, Summaries]).dump_json(summaries)
        yield from self.scores()
        for row in self.layout.all_rows:
            for run in row.runs if row.trained else []:
                folder = self.results / row.folder(run, "model")
                yield from self.record(folder, f"{run}/model")
                if not row.external and (folder / HISTORY).exists():
                    yield f"{run}/model/{HISTORY}", packed_history(folder / HISTORY)
                if row in self.own_rows and row.method in self.with_weights:
                    yield f"{run}/model/{WEIGHTS}", shareable_weights(folder / WEIGHTS)
        if self.with_weights:
            names = (self.plan.config.photographs, self.plan.config.vessels[0])  # S_N learns from the second
            manifests = (Manifest(self.results / manifest(self.plan, name)) for name in names)
            yield SEEN, b"".join(marks_of(each.training_sketches(1)) for each in manifests)

    def scores(self) -> Iterator[Member]:
        layout = self.layout
        hidden = {name: hashing(self.results / each.folder) for name, each in layout.test_sets.items()}
        columns: dict[str, list[Measure]] = {}
        for measure in layout.all_measures:
            columns.setdefault(measure.source, []).append(measure)
        for row, measures in layout.shown():
            for source, test_set in {each.source: each.test_set for each in measures}.items():
                for run in row.runs:
                    folder = self.results / row.folder(run, source)
                    names = str if row.is_hashed(source) else hidden[test_set]
                    yield from packed_scores(
                        folder / "scores.csv", f"{run}/{source}", columns[source], names
                    ).items()
                    yield from self.record(folder, f"{run}/{source}")

    def record(self, folder: Path, name: str) -> Iterator[Member]:
        if record := read_provenance(folder):
            yield f"{name}/{PROVENANCE}", shareable(record).model_dump_json(exclude_none=True)

    def contents(self) -> Contents:
        plan, holding = self.plan, self.review.holding
        judge = holding.get("segmenters/judge")
        values = {
            "version": VERSION,
            "date": max(record.finished for record in holding.values())[:10],
            "layout": self.standalone_layout(),
            "protocol": protocol_of(plan, test_sets(plan)),
            "image_sets": list(self.folders),
            "makers": {row.method: self.maker(row) for row in self.own_rows},
            "judge": judge.weights if judge else "",
            "weights": self.with_weights,
        }
        return validate(Contents, values, "this run cannot be packed")

    def maker(self, row: Row) -> Maker:
        plugin = self.plan.methods[row.method]
        assert isinstance(plugin, Plugin)
        settings = self.plan.method_settings(plugin, self.plan.variant_settings(row.method))
        return Maker(
            plugin=plugin.name,
            code=training_code(plugin.name, plugin.roots).digest,
            settings={key: without_paths(value) for key, value in settings.items()},
            files=files_behind(self.plan, plugin, settings),
        )

    def file_names(self) -> list[str]:
        """Those in methods' settings, which a remark or a row's label may quote. Longest first."""
        requests = (job.request for job in self.plan.jobs.values() if job.stage == "enhance")
        texts = {text for request in requests for text in strings_in(request["settings"])}
        paths = {text for text in texts if re.search(r"\w[/\\]|[/\\]\w|\.[A-Za-z]", text)}
        names = {PurePath(path).name for path in paths if PurePath(path).suffix}
        return sorted(paths | names, key=lambda name: (-len(name), name))

    def standalone_layout(self) -> Layout:
        """It points to nothing outside the pack."""

        def counted(images: ImageSet) -> ImageSet:
            counts = {name: len(part) for name, part in parts_in(self.results / images.folder).items()}
            return images.model_copy(update={"counts": counts, "models": {}, "folder": ""})

        files = self.file_names()

        def discreet(text: str) -> str:
            for name in files:
                text = text.replace(name, WITHHELD)
            return text

        def detached(row: Row) -> Row:
            packed = row.packed and Packed(origin=row.packed.origin, unmeasured=row.packed.unmeasured)
            words = {"label": discreet(row.label), "remarks": [*map(discreet, row.remarks)]}
            return row.model_copy(update={"models": {}, "packed": packed, **words})

        layout = self.layout.with_rows(detached)
        sets = {name: counted(images) for name, images in layout.test_sets.items()}
        return layout.model_copy(update={"training": counted(layout.training), "test_sets": sets})
