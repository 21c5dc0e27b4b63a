"""The record that lies in every finished result's folder."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from fundusbench.runtime.checksums import Checksums, Stamp, stamp
from fundusbench.runtime.recipes import Identity, Recipe
from fundusbench.util.files import fingerprint, replacing

FORMAT = 2
PROVENANCE = "provenance.json"
WATCHED = ".watched.json"  # the stamps of the user's own files that the job read. Their paths stay here.
HISTORY = "history.csv"


class Hardware(BaseModel):
    host: str = ""
    cpu: str = ""
    threads: int = 1
    gpu: str | None = None


class Provenance(BaseModel):
    model_config = ConfigDict(extra="allow")  # a job's own notes

    format: int = FORMAT
    name: str
    preset: str
    code: str
    settings: dict[str, JsonValue]
    request: str = ""  # a digest of those two, of the libraries' versions, and of what planning watched
    inputs: dict[str, str] = Field(default_factory=dict)  # the checksums of earlier results
    checksum: str = ""
    files: dict[str, Stamp] = Field(default_factory=dict)
    identities: dict[str, Identity] = Field(default_factory=dict)  # of what a training may read here
    recipe: Recipe | None = None  # of a model

    versions: dict[str, str] = Field(default_factory=dict)
    environment: str = ""
    hardware: Hardware = Hardware()
    finished: str = ""
    seconds: float = 0
    training_seconds: float | None = None
    parameters: int | None = None
    images_per_second: float | None = None

    @property
    def weights(self) -> str:
        """The checksum of a model, without its history."""
        return files_checksum({name: each for name, each in self.files.items() if name != HISTORY})

    def seal(self, folder: Path, beside: Iterable[str] = ()) -> None:
        """Record the files as they are now, and save this among them."""
        self.describe_files(folder, beside)
        self.save(folder)

    def describe_files(self, folder: Path, beside: Iterable[str] = ()) -> None:
        names = [*result_files(folder), *(f"../{name}" for name in beside)]
        self.files = {name: stamp(folder / name) for name in names}
        self.checksum = files_checksum(self.files)
        if self.recipe:
            self.identities = {"weights": Identity(content=self.weights, source=self.recipe.source)}

    def save(self, folder: Path) -> None:
        with replacing(folder / PROVENANCE) as partial:
            partial.write_text(self.model_dump_json(indent=1, exclude_none=True) + "\n", encoding="utf-8")

    def damaged(self, folder: Path, checksums: Checksums) -> list[str]:
        """The files that are gone, or have other bytes."""
        return [name for name, each in self.files.items() if not checksums.unchanged(folder / name, each)]


def read_provenance(folder: Path) -> Provenance | None:
    """Nothing, unless the folder holds a finished result in today's format."""
    try:
        record = Provenance.model_validate_json((folder / PROVENANCE).read_bytes())
    except (OSError, ValueError):
        return None
    return record if record.format == FORMAT else None


def provenance(folder: Path) -> Provenance:
    """Of a job's input, which is known to be finished."""
    return Provenance.model_validate_json((folder / PROVENANCE).read_bytes())


def identities(records: Mapping[str, Provenance]) -> dict[str, Identity]:
    """Of a job's inputs, under the names that a recipe gives them."""
    return {f"{role}/{name}": each for role in records for name, each in records[role].identities.items()}


def result_files(folder: Path) -> list[str]:
    paths = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file() and path != folder / PROVENANCE)
    return [str(path.relative_to(folder)) for path in paths]


def files_checksum(files: Mapping[str, Stamp]) -> str:
    return fingerprint([(name, each.sha256) for name, each in files.items()])


def changed_sources(folder: Path, checksums: Checksums) -> list[str]:
    """The user's files whose bytes are not those that the job read."""
    try:
        watched = json.loads((folder / WATCHED).read_bytes())
    except (OSError, ValueError):
        return [str(folder / WATCHED)]
    return [path for path, each in watched.items() if not checksums.unchanged(path, Stamp(*each))]
