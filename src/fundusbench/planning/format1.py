"""Carrying on from a results folder of format 1, which version 0.1.0 wrote.

Its models and checkpoints get recipes, from the records and data that lie beside them. Nothing is moved or
changed: finished models are copied to the store, and each checkpoint gains a `recipe.json`.
"""

import json
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fundusbench.errors import BenchError
from fundusbench.planning import external
from fundusbench.planning.format1_code import old_digest
from fundusbench.planning.models import data_read, preparation
from fundusbench.planning.plan import Plan
from fundusbench.planning.runs import Run
from fundusbench.plugins import discovery
from fundusbench.plugins.meta import MethodMeta
from fundusbench.runtime.checksums import stamp
from fundusbench.runtime.job import Job
from fundusbench.runtime.models import RECIPE, Checkpoint, Model, Store
from fundusbench.runtime.provenance import PROVENANCE, Provenance, files_checksum, result_files
from fundusbench.runtime.recipes import LOOP, SEGMENTER_LOOP, SEGMENTING, Identity, Recipe, training_code
from fundusbench.stages.requests import Augment
from fundusbench.util.files import derived_seed, fingerprint, read_rows

RELEASED = "0.1.0"  # stands for that version's code in runtime/same_weights.yaml
MODELS = ("segmenters/*", "runs/*/trunk", "runs/*/model", "runs/*/command_model")
INPUTS = ("data/*/*px", "data/*/manifest", "pretrained/*", "export/*", *MODELS)
UNKNOWN = Identity(content="unknown")  # matches nothing, so such a model is kept and never used


class OldJob(BaseModel):
    """What both a finished result and a job's order say. `settings` is the keywords of the old stage."""

    name: str
    code: str
    settings: dict[str, Any]
    inputs: dict[str, str]  # their checksums
    checksum: str = ""


class Migration:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store, self.results = plan, store, plan.config.results
        self.carried: dict[Path, Model] = {}  # the old folders, and their models in the store

    def run(self) -> None:
        stored = {model.record.checksum: model for model in self.store.models()}
        for folder, old in self.old_results(MODELS):
            if self.checksum(folder) == old.checksum:
                if not (old.checksum in stored and stored[old.checksum].is_usable(self.plan.checksums)):
                    stored[old.checksum] = self.store.add(self.model(folder, old))
                self.carried[folder] = stored[old.checksum]
        for folder, old in self.unlabelled_checkpoints():
            Checkpoint(folder, self.recipe(old)).save_recipe()

    def old_results(self, patterns: tuple[str, ...]) -> Iterator[tuple[Path, OldJob]]:
        """Also the copies that were kept among the checkpoints."""
        for pattern in (*patterns, *(f"checkpoints/{each}/latest" for each in patterns)):
            for path in sorted(self.results.glob(f"{pattern}/{PROVENANCE}")):
                try:
                    if (values := json.loads(path.read_bytes())).get("format") == 1:
                        yield path.parent, OldJob.model_validate(values)
                except (OSError, ValueError):
                    continue

    def checksum(self, folder: Path) -> str:
        return fingerprint([(name, self.plan.checksums.of(folder / name)) for name in result_files(folder)])

    @cached_property
    def inputs(self) -> dict[str, tuple[Path, OldJob]]:
        """By checksum."""
        return {old.checksum: (folder, old) for folder, old in self.old_results(INPUTS)}

    def unlabelled_checkpoints(self) -> Iterator[tuple[Path, OldJob]]:
        """A checkpoint's folder is named after its job's code, settings and inputs, which an order lists."""
        folders = (
            path for each in MODELS for path in self.results.glob(f"checkpoints/{each}/{'[0-9a-f]' * 16}")
        )
        if not (waiting := {folder for folder in folders if not (folder / RECIPE).exists()}):
            return
        present = {old.name: checksum for checksum, (_, old) in self.inputs.items()}
        for path in sorted(self.results.glob(".orders/*.json")):
            order = json.loads(path.read_bytes())
            names = {
                role: str(Path(folder).relative_to(self.results))
                for role, (folder, _) in order["inputs"].items()
            }
            old = OldJob.model_validate(
                order | {"inputs": {role: present.get(name, "") for role, name in names.items()}}
            )
            folder = self.results / "checkpoints" / old.name / fingerprint(old.code, old.settings, old.inputs)
            if folder in waiting:
                waiting.remove(folder)
                yield folder, old

    def model(self, folder: Path, old: OldJob) -> Model:
        values, recipe = json.loads((folder / PROVENANCE).read_bytes()), self.recipe(old)
        name = old.name.replace("/trunk", "/first_phase").replace("/command_model", "/model")
        kept = {key: value for key, value in values.items() if key not in ("format", "key", "watched")}
        record = Provenance.model_validate(
            kept | {"name": name, "preset": self.results.name, "recipe": recipe}
        )
        record.describe_files(folder)
        return Model(folder, record, recipe)

    def recipe(self, old: OldJob) -> Recipe:
        if old.name.startswith("segmenters/"):
            return self.segmenter_recipe(old)
        return self.command_recipe(old) if old.name.endswith("/command_model") else self.method_recipe(old)

    def segmenter_recipe(self, old: OldJob) -> Recipe:
        role, size = old.settings["role"], old.settings["size"]
        released = old.code == old_digest("fundusbench.jobs.segmenter", own_plugins=False)
        return Recipe(
            name=role,
            code={SEGMENTER_LOOP: RELEASED if released else old.code},
            settings=old.settings["settings"],
            preparation={"size": size},
            seed=derived_seed(role),
            reads={"data/examples": self.examples(old.inputs["manifest"], Augment(role=role, size=size))},
        )

    def examples(self, manifest: str, request: Augment) -> Identity:
        """They were never stored, so they are made again, if the photographs are as they were."""
        if manifest not in self.inputs:
            return UNKNOWN
        from fundusbench.stages import augment  # which imports NumPy

        folder = self.inputs[manifest][0]
        source = Path((folder / ".source").read_text(encoding="utf-8"))
        if not source.is_dir():  # the data set has been moved
            source = Path(self.plan.data.descriptions[self.plan.config.vessels[0]].folder)
        for row in read_rows(folder / "manifest.csv"):
            files = (source / row[kind] for kind in ("file", "label", "mask") if row[kind])
            if row["part"] == "train" and " ".join(map(self.plan.checksums.of, files)) != row["sha256"]:
                return UNKNOWN
        with tempfile.TemporaryDirectory() as temporary:
            job = Job("examples", Path(temporary, "examples"), {"manifest": Path(temporary)}, Path(temporary))
            Path(temporary, "manifest.csv").write_bytes((folder / "manifest.csv").read_bytes())
            Path(temporary, ".source").write_text(str(source), encoding="utf-8")
            try:
                augment.run(job, request)
            except BenchError:
                return UNKNOWN
        return Identity(content=job.identities["examples"].content)

    def method_recipe(self, old: OldJob) -> Recipe:
        name, settings, paired = (old.settings[key] for key in ("method", "settings", "paired"))
        prepared, reads = self.data(old.inputs["data"], paired)
        code, method = {name: old.code, LOOP: old.code}, self.method(name)
        modules = "fundusbench.jobs.train", f"fundusbench.methods.{name}"
        if old.code == old_digest(*modules, own_plugins=False):
            code = {name: RELEASED, LOOP: RELEASED}
        elif method and old.code == old_digest(*modules, own_plugins=True):
            code = {name: training_code(name, method.roots).digest, LOOP: RELEASED}
        if method:  # format 1 did not follow a method's own files, so today's must do
            reads["files"] = Identity(content=self.plan.own_files(method, settings))
        if "segmenter" in old.inputs:
            code[SEGMENTING] = code[LOOP]
            reads["segmenter/weights"] = self.file_in(old.inputs["segmenter"], "weights.safetensors")
        if "pretrained" in old.inputs:
            reads["pretrained/weights"] = self.file_in(old.inputs["pretrained"], "sha256.txt")
        trunk, branch = self.inputs.get(old.inputs.get("trunk", "")), method and method.meta.branch
        start = settings.get(branch.at, 0) if branch and "trunk" in old.inputs else 0
        return Recipe(
            name=name,
            code=code,
            settings=settings,
            preparation=prepared,
            seed=old.settings["seed"],
            start=trunk[1].settings["stop"] if trunk else start,
            stop=old.settings.get("stop", 1),
            reads=reads,
        )

    def method(self, name: str) -> discovery.Plugin[MethodMeta] | None:
        try:
            return discovery.read_method(name) if name in discovery.found("methods") else None
        except BenchError:
            return None

    def file_in(self, checksum: str, name: str) -> Identity:
        """As the job that makes this file now identifies it."""
        if checksum not in self.inputs:
            return UNKNOWN
        path = self.inputs[checksum][0] / name
        return Identity(
            content=path.read_text().strip() if name == "sha256.txt" else files_checksum({name: stamp(path)})
        )

    def command_recipe(self, old: OldJob) -> Recipe:
        name, exported = old.name.split("/")[1].partition(".")[0], self.inputs.get(old.inputs["images"])
        paired = bool(exported and exported[1].settings["supervision"] == "paired")
        prepared, reads = self.data(exported[1].inputs["data"] if exported else "", paired)
        code = {name: old.settings["source"]}
        if (method := self.plan.config.external.get(name)) and method.train:
            files = external.source_of(self.plan, name, method, f"{method.train} {method.enhance}")
            today = external.recipe_of(self.plan, method, Run(name, old.settings["seed"]))
            reads |= today.reads
            if fingerprint(list(files.items())) == old.settings["source"]:
                code = today.code
        settings, seed = {"train": old.settings["command"]}, old.settings["seed"]
        return Recipe(name=name, code=code, settings=settings, preparation=prepared, seed=seed, reads=reads)

    def data(self, checksum: str, paired: bool) -> tuple[dict[str, Any], dict[str, Identity]]:
        """How the training photographs were prepared, and their identities."""
        folder, old = self.inputs.get(checksum, (None, None))
        if not (folder and old and self.checksum(folder) == checksum):
            config = self.plan.config
            prepared = preparation(config.size, config.degradation.code, config.degradation.seed, paired)
            return prepared, dict.fromkeys(data_read(paired), UNKNOWN)
        reads = {}
        for name in data_read(paired):
            arrays = (folder / name.removeprefix("data/")).glob("*.npy")
            reads[name] = Identity(
                content=fingerprint({path.name: self.plan.checksums.of(path) for path in arrays})
            )
        rows = read_rows(folder / "inputs/images.csv") + read_rows(folder / "targets/images.csv")
        reads["data/grades"] = Identity(content=fingerprint([row["grade"] for row in rows]))
        return preparation(old.settings["size"], old.settings["code"], old.settings["seed"], paired), reads
