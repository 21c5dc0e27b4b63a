"""A job before it has run."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fundusbench.runtime.job import provenance
from fundusbench.runtime.source import code_digest
from fundusbench.util.files import fingerprint, replacing


@dataclass(frozen=True, eq=False)
class Planned:
    """A call of `fundusbench.stages.<rule>.run`, which fills the folder `results / name`."""

    results: Path
    rule: str
    name: str
    settings: dict[str, Any]
    inputs: dict[str, "Planned"] = field(default_factory=dict)
    plugins: tuple[str, ...] = ()  # modules that the job imports by name
    watched: str = ""  # a fingerprint of whatever else it reads
    files: list[str] = field(default_factory=list)  # in `results`, if its rule declares these and no folder

    @property
    def output(self) -> Path:
        return self.results / self.name

    @property
    def made(self) -> list[str]:
        """The outputs that its rule declares."""
        return [str(self.results / name) for name in self.files or [self.name]]

    @property
    def modules(self) -> list[str]:
        return [f"fundusbench.stages.{self.rule}", *self.plugins]

    @cached_property
    def code(self) -> str:
        return code_digest(*self.modules)

    @cached_property
    def key(self) -> str:
        """Changes with anything that could change the result, here or in an earlier job."""
        earlier = {name: job.key for name, job in self.inputs.items()}
        return fingerprint(self.name, self.code, self.settings, self.watched, earlier)

    @property
    def order(self) -> Path:
        """The file from which `fundusbench.runtime.runner` learns what to do."""
        return self.results / ".orders" / f"{self.key}.json"

    def write_order(self) -> None:
        order = {
            field: getattr(self, field) for field in ("name", "key", "code", "modules", "settings", "watched")
        }
        order["inputs"] = {name: [job.output, job.key] for name, job in self.inputs.items()}
        order["keep"] = self.rule not in ("fetch", "tables", "report")  # these also write elsewhere
        order |= {"output": self.output, "state": self.results / "checkpoints" / self.name}
        with replacing(self.order) as partial:
            partial.write_text(json.dumps(order, default=str))

    def expire(self) -> None:
        """Backdate an outdated or unfinished result, so that it is remade even without `.snakemake/`."""
        if self.output.exists() and provenance(self.output).get("key") != self.key:
            for path in [self.output, *self.output.iterdir()]:
                with suppress(FileNotFoundError):  # a job that outlived its Snakemake may be at work here
                    os.utime(path, (1, 1))
