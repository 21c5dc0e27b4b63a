"""Modules that plug-ins written for version 0.1 import by another name.

Editing such a plug-in's imports would cut it off from the models that it has trained.
"""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "fundusbench.data.alterations": "fundusbench.data.degradation.alterations",
    "fundusbench.data.manifest": "fundusbench.data.sources.manifest",
    "fundusbench.fidelity": "fundusbench.scoring.fidelity",
    "fundusbench.losses": "fundusbench.nn.losses",
    "fundusbench.networks": "fundusbench.nn",
    "fundusbench.pretrained": "fundusbench.nn.pretrained",
    "fundusbench.tensors": "fundusbench.nn.tensors",
    "fundusbench.training.muon": "fundusbench.methods._muon",
    "fundusbench.training.simulation": "fundusbench.methods._simulation",
    "fundusbench.trial": "fundusbench.task",
    "fundusbench.wasserstein": "fundusbench.nn.wasserstein",
}


def present_name(dotted: str) -> str:
    """Of a module, or of anything in one."""
    for old, new in MOVED.items():
        if f"{dotted}.".startswith(f"{old}."):
            return new + dotted.removeprefix(old)
    return dotted


class Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if present_name(name) != name else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(present_name(module.__name__))


def forward_imports() -> None:
    if not any(isinstance(finder, Forwarder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Forwarder())
