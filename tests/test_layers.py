"""A folder of the library imports only from those below it."""

import pytest

from fundusbench.runtime.source import read_module, resolve
from fundusbench.util.paths import PACKAGE

LAYERS = [
    {"__main__"},
    {"cli"},
    {"restore"},
    {"restoring"},
    {"planning"},
    {"plugins"},
    {"stages"},
    {"packs"},
    {"runtime"},
    {"report"},
    {"scoring"},
    {"training"},
    {"nn"},
    {"data"},
    {"method", "task", "settings", "precision", "topology"},
    {"methods", "eval"},  # which only make the plug-ins importable
    {"errors", "util"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
MODULES = [path.relative_to(PACKAGE).with_suffix("").parts for path in sorted(PACKAGE.rglob("*.py"))]


@pytest.mark.parametrize("top", sorted({parts[0] for parts in MODULES} - {"__init__"}))
def test_imports_go_only_downward(top):
    for parts in (parts for parts in MODULES if parts[0] == top):
        module = read_module(".".join(["fundusbench", *parts]).removesuffix(".__init__"))
        for _, imported in module.imported:
            if resolve(imported)[0]:
                assert DEPTH[imported.split(".")[1]] >= DEPTH[top], f"{module.name} imports {imported}"
