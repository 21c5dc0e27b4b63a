"""The store of finished models, which all presets share, and the checkpoints of unfinished ones.

Snakemake deletes a job's output before it runs the job, and again if it fails. So no rule owns the store,
and a run's folder holds only a copy. Nothing here deletes a model.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fundusbench.runtime.checksums import Checksums
from fundusbench.runtime.provenance import HISTORY, PROVENANCE, Provenance, read_provenance
from fundusbench.runtime.recipes import Recipe, Wanted
from fundusbench.util.files import fingerprint, replacing, replacing_folder

STORE = "models"  # beside the presets' folders
RECIPE = "recipe.json"  # beside a checkpoint
MODEL_FOLDERS = ("runs/*/model", "runs/*/first_phase", "segmenters/*")  # under a preset's folder


@dataclass(frozen=True)
class Model:
    folder: Path
    record: Provenance
    recipe: Recipe

    def is_usable(self, checksums: Checksums) -> bool:
        return set(self.record.damaged(self.folder, checksums)) <= {HISTORY}

    def save_recipe(self) -> None:
        self.record.save(self.folder)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    recipe: Recipe

    def save_recipe(self) -> None:
        with replacing(self.folder / RECIPE) as partial:
            partial.write_text(self.recipe.model_dump_json(indent=1), encoding="utf-8")


def read_model(folder: Path) -> Model | None:
    record = read_provenance(folder)
    return Model(folder, record, record.recipe) if record and record.recipe else None


class Store:
    def __init__(self, results: Path, checksums: Checksums) -> None:
        """`results` is any preset's folder."""
        self.folder, self.checksums = results.with_name(STORE), checksums
        self.read: dict[Path, Model | None] = {}

    def models(self) -> list[Model]:
        """From the oldest to the newest. The folders may have any names."""
        for folder in self.folder.glob("[!.]*/"):
            self.read[folder] = self.read.get(folder) or read_model(folder)
        return sorted(filter(None, self.read.values()), key=lambda model: model.record.finished)

    def find(self, wanted: Wanted) -> Model | None:
        def merit(model: Model) -> tuple[bool, bool]:
            return model.record.weights == wanted.in_place, wanted.has_code_of(model.recipe)

        fitting = (model for model in self.models() if wanted.accepts(model.recipe))
        return max((model for model in fitting if model.is_usable(self.checksums)), key=merit, default=None)

    def add(self, model: Model) -> Model:
        """Copy it here, unless it is here. A link would not do, since files get overwritten in place."""
        for stored in self.models():
            same = (stored.record.weights, stored.recipe.key) == (model.record.weights, model.recipe.key)
            if same and stored.is_usable(self.checksums):
                edits = stored.recipe.harmless_edits
                if further := [edit for edit in model.recipe.harmless_edits if edit not in edits]:
                    edits += further
                    stored.save_recipe()
                return stored
        name = model.record.name.removeprefix("runs/").removeprefix("segmenters/").removesuffix("/model")
        folder = self.place(name.replace("/", "."), fingerprint(model.record.weights, model.recipe.key))
        with replacing_folder(folder) as partial:
            copy_model(model.folder, partial)
            model.record.save(partial)
        self.read[folder] = stored = Model(folder, model.record, model.recipe)
        return stored

    def set_aside(self, folder: Path, checksum: str) -> Path | None:
        """Keep weights of unknown origin, which a job would overwrite. Returns where, the first time."""
        if (kept := self.place("unknown", checksum)).exists():
            return None
        with replacing_folder(kept) as partial:
            copy_model(folder, partial)
            if (record := partial / PROVENANCE).exists():
                record.rename(partial / f"doubtful-{PROVENANCE}")
        return kept

    def place(self, name: str, digest: str) -> Path:
        return self.folder / f"{name}-{digest[:10]}"

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Those of every preset."""
        for pattern in ("runs/*/*/*", "segmenters/*/*"):
            for path in sorted(self.folder.parent.glob(f"*/checkpoints/{pattern}/{RECIPE}")):
                try:
                    yield Checkpoint(path.parent, Recipe.model_validate_json(path.read_bytes()))
                except (OSError, ValueError):
                    continue

    def find_checkpoint(self, wanted: Wanted) -> Checkpoint | None:
        """One that the user has asked to keep wins over one that was begun after the edit."""
        fitting = (each for each in self.checkpoints() if wanted.accepts(each.recipe))
        return min(fitting, key=lambda each: wanted.has_code_of(each.recipe), default=None)

    def predecessor(self, results: Path, name: str) -> Recipe | None:
        """What the job `name` of this preset last finished or, failing that, began."""
        made = [
            each for each in self.models() if (each.record.preset, each.record.name) == (results.name, name)
        ]
        if model := read_model(results / name) or next(reversed(made), None):
            return model.recipe
        begun = [each for each in self.checkpoints() if each.folder.parent == results / "checkpoints" / name]
        return max(begun, key=lambda each: each.folder.stat().st_mtime).recipe if begun else None


def copy_model(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns(".snakemake*"), dirs_exist_ok=True)
