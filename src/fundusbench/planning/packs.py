"""Planning the rows that come from a pack. Nothing of them is trained."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.packs.contents import WITHHELD, Maker, without_paths
from fundusbench.packs.requests import Images, Unpack, UnpackWeights
from fundusbench.planning.chosen_packs import OpenedPack
from fundusbench.planning.images import training_images
from fundusbench.planning.measurements import enhanced
from fundusbench.planning.models import segmenter
from fundusbench.planning.plan import Plan
from fundusbench.planning.protocol import DATASET, differences, files_behind, image_sets, protocol_of
from fundusbench.planning.runs import Run
from fundusbench.planning.tasks import tasks_of
from fundusbench.planning.workload import further_sets, measure_runs, test_sets
from fundusbench.plugins import discovery
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MethodMeta
from fundusbench.report.layout import Layout, Measure, Packed, Row
from fundusbench.runtime.recipes import same_code, training_code
from fundusbench.settings import Values


@dataclass
class Joining:
    """One pack, and the layout of the run that it joins."""

    plan: Plan
    pack: OpenedPack
    layout: Layout

    def __post_init__(self) -> None:
        self.contents, self.file = self.pack.contents, self.pack.choice.file
        self.job = f"packs/{self.pack.name}/results"
        ours, theirs = protocol_of(self.plan, test_sets(self.plan)), self.contents.protocol
        self.shared = [
            name
            for name, facts in ours.test_sets.items()
            if theirs.test_sets.get(name, {}).get(DATASET) == facts[DATASET]
        ]
        found = list(differences(ours, theirs, self.shared))
        if (size := self.contents.layout.size) != self.layout.size:
            found = [f"`size` is {self.layout.size} here and {size} in the pack"]
        if self.layout.photographs not in self.shared and not self.pack.weights:
            found.append(
                f"Table 1 tests {self.layout.photographs} here and {self.contents.layout.photographs} "
                "in the pack, which has no weights"
            )
        if found:
            more = f". And {len(found) - 5} more" * (len(found) > 5)
            raise BenchError(
                f"{self.file} has another protocol (that of its preset, {self.contents.layout.preset}), "
                f"so its rows cannot join. {'. '.join(found[:5])}{more}."
            )

    def join(self) -> tuple[list[Row], list[Row]]:
        """Its rows for Table 1 and for Table 2."""
        listed = [(row, self.layout.all_measures, self.runs_here(row)) for row in self.pack.rows]
        listed += [(row, self.layout.measures, []) for row in self.ablation()]
        held: dict[str, list[str]] = {}
        for row, measures, runs in listed:
            for run in row.runs:
                held[run] = sorted({*held.get(run, []), *self.held(row, measures, bool(runs))})
        self.unpack(held, any(row.trained and runs for row, _, runs in listed))
        rows = [self.joined(*each) for each in listed]
        return rows[: len(self.pack.rows)], rows[len(self.pack.rows) :]

    def ablation(self) -> list[Row]:
        chosen, theirs = self.plan.config.ablation, self.contents.layout
        if not (chosen and any(row.method == chosen.method for row in self.pack.rows)):
            return []
        rows = {
            row.value: row
            for row in theirs.ablation
            if (row.method, theirs.setting) == (chosen.method, chosen.setting)
        }
        if missing := ", ".join(f"{value:g}" for value in chosen.values if value not in rows):
            self.plan.notices.append(
                f"Table 2 leaves out {chosen.setting} = {missing}, which {self.file} lacks."
            )
        return [rows[value] for value in chosen.values if value in rows]

    @cached_property
    def packed_columns(self) -> dict[tuple[str, str, str, str], Measure]:
        return {
            place(each): each for each in self.contents.layout.all_measures if each.test_set in self.shared
        }

    def has(self, row: Row, measure: Measure) -> bool:
        theirs = self.contents.layout
        is_scored = any(each.key == row.key for each in theirs.rows) or place(measure) in map(
            place, theirs.measures
        )
        return place(measure) in self.packed_columns and is_scored and row.has(measure)

    def held(self, row: Row, measures: list[Measure], runs_here: bool) -> set[str]:
        """The scores that come from the pack. A folder that lacks a column is made here, if it can be."""
        whole = {each.source for each in measures if self.has(row, each)}
        return whole - {each.source for each in measures if runs_here and not self.has(row, each)}

    def unpack(self, held: dict[str, list[str]], runs_models: bool) -> None:
        plan, sets = self.plan, test_sets(self.plan)
        shared = {
            name: images
            for each in sets
            if each.name in self.shared
            for name, images in image_sets(plan, each).items()
            if name in self.contents.image_sets
        }
        unseen = [
            image_sets(plan, each)[each.name] for each in sets if runs_models and each.name not in self.shared
        ]
        sources = {source for each in held.values() for source in each}
        judged = any(task.meta.judge and task.source in sources for task in tasks_of(plan))
        training = Images(label="training", folder=training_images(plan), size=self.layout.size)
        request = Unpack(
            file=self.file, runs=held, shared=shared, training=training, unseen=unseen, judged=judged
        )
        inputs = {
            "images": [each.folder for each in (training, *shared.values(), *unseen)],
            "manifests": [each.manifest for each in unseen],
            "judge": segmenter(plan, "judge") if judged else None,
        }
        plan.add("unpack", self.job, request, inputs, watched=plan.checksums.of(self.file))

    def runs_here(self, row: Row) -> list[Run]:
        """None, unless our copy of the row's plug-in can run with the pack's settings and weights."""
        maker, plan = self.contents.makers.get(row.method), self.plan
        if not maker:
            return []
        settings = {
            key: value
            for key, value in maker.settings.items()
            if WITHHELD not in json.dumps(without_paths(value))
        }
        # With any other value in place of a withheld one, it would be another method under that name.
        if withheld := sorted(maker.settings.keys() - settings.keys() - {"pretrained"}):
            if not row.trained or row.method in self.pack.weights:
                plan.notices.append(
                    f"The row {row.method} has only the scores in {self.file}, which withholds its "
                    f"setting {withheld[0]!r}. It cannot be run here."
                )
            return []
        plugin = self.same_plugin(maker, settings)
        if row.method in plan.methods and not (plugin and self.is_as_configured(row.method, settings)):
            plan.notices.append(
                f"The row {row.method} comes from {self.file}, although its code or settings differ here. "
                "To train it, leave it out of that pack's `methods`."
            )
        if (
            not plugin
            or plugin.meta.trained != row.trained
            or (row.trained and row.method not in self.pack.weights)
        ):
            return []
        plan.methods.setdefault(plugin.name, plugin)
        return [
            Run(
                plugin.name,
                seed_of(run),
                settings,
                place=own_folder(run),
                model=self.model_of(run) * row.trained,
            )
            for run in row.runs
        ]

    def same_plugin(self, maker: Maker, settings: Values) -> Plugin[MethodMeta] | None:
        if (name := maker.plugin) not in discovery.found("methods"):
            return None
        try:
            self.plan.method_settings(plugin := discovery.read_method(name), settings)
            files = files_behind(self.plan, plugin, settings)
        except BenchError:
            return None
        is_same = same_code({name: maker.code}, {name: training_code(name, plugin.roots).digest})
        return plugin if is_same and maker.files in ("", files) else None

    def is_as_configured(self, name: str, settings: Values) -> bool:
        method = self.plan.methods[name]
        ours = (
            self.plan.method_settings(method, self.plan.variant_settings(name))
            if isinstance(method, Plugin)
            else {}
        )
        return settings.items() <= ours.items()

    def model_of(self, run: str) -> str:
        return f"packs/{self.pack.name}/weights.{Path(run).name}"

    def joined(self, row: Row, measures: list[Measure], runs: list[Run]) -> Row:
        held = self.held(row, measures, bool(runs))
        made, pictures = self.run_here(row, runs, [each for each in measures if each.source not in held])
        had = [
            each for each in measures if each.source in made or (each.source in held and self.has(row, each))
        ]
        origin = (
            f"the pack {Path(self.file).name} (preset {self.contents.layout.preset}, {self.contents.date})"
        )
        packed = Packed(
            origin=f"{row.packed.origin}, by way of {origin}" if row.packed else origin,
            job=self.job,
            runs={own_folder(run): f"{self.job}/{run}" for run in row.runs},
            holds=["model", *sorted(held)],
            unmeasured=sorted(
                {f"{each.source}/{each.field}" for each in measures}
                - {f"{each.source}/{each.field}" for each in had}
            ),
            pictures=pictures,
        )
        theirs = self.contents.layout.test_sets
        changes = {
            "runs": list(packed.runs),
            "first_phases": [f"{self.job}/{each}" for each in row.first_phases],
            "lacks": sorted({each.test_set for each in measures} - {each.test_set for each in had}),
            "remarks": [
                *row.remarks,
                *(each for name in theirs if name in self.shared for each in theirs[name].remarks),
            ],
            "packed": packed,
        }
        return row.model_copy(update=changes)

    def run_here(self, row: Row, runs: list[Run], missing: list[Measure]) -> tuple[set[str], list[str]]:
        """The folders of scores that are made here, and the test sets of which there will be pictures."""
        plan = self.plan
        if not runs:
            return set(), []
        with plan.only() as wanted:
            for run, packed in zip(runs, row.runs, strict=True):
                if run.model:
                    plan.add(
                        "unpack_weights",
                        run.model,
                        UnpackWeights(file=self.file, run=packed),
                        {"unpacked": self.job},
                        watched=plan.checksums.of(self.file),
                    )
            lacks = measure_runs(plan, runs, further_sets(plan))
            made = {each.source for each in missing if each.test_set not in lacks}
            wanted.update(f"{run.folder}/{source}" for run in runs for source in made)
            wanted.update(enhanced(plan, runs[0], each) for each in (plan.data.main, plan.data.vessels[0]))
        return made, [
            name for name in self.layout.test_sets if f"{runs[0].folder}/enhanced/{name}" in plan.jobs
        ]


def place(measure: Measure) -> tuple[str, str, str, str]:
    return measure.test_set, measure.source, measure.field, measure.part


def seed_of(run: str) -> int | None:
    return int(found[1]) if (found := re.search(r"\.seed(\d{1,10})$", run)) else None


def own_folder(run: str) -> str:
    """For what is made of a packed run here, apart from any run that was trained here."""
    return re.sub(r"(\.packed)?(\.seed\d+)?$", r".packed\2", run, count=1)
