"""What the fork server does once, so that no job has to."""

import importlib
import pkgutil
import sys
from contextlib import suppress

from fundusbench.runtime.digests import code_of
from fundusbench.runtime.job import PlannedJob
from fundusbench.runtime.runner import is_code_as_planned
from fundusbench.runtime.source import PLUGIN_FOLDERS, resolve
from fundusbench.runtime.stage import versions
from fundusbench.util.paths import PACKAGE, search_path

# Importing these starts no thread, which a fork would lose. A job imports any other library for itself.
FORKABLE = {"cv2", "lpips", "numpy", "pandas", "PIL", "scipy", "skimage", "sklearn", "torch", "torchvision"}


def preload(job: PlannedJob) -> None:
    """Plug-ins themselves are left to the job, since one may change a library for its whole process."""
    imported = (name for plugin in code_of(job.roots).plugins for _, name in plugin.imported)
    for name in (*job.roots, *sorted(imported)):
        module, (library, *_) = resolve(name)[0], name.split(".")
        if module and not module.is_plugin:
            importlib.import_module(module.name)
        elif library in FORKABLE:
            with suppress(ImportError, AttributeError):  # a plug-in may import it only if it is there
                pkgutil.resolve_name(name.removesuffix(".*"))
    if "torch.optim" in sys.modules and job.stage in ("segmenter", "train", "evaluate"):
        importlib.import_module("torch._dynamo")  # as every optimiser does, and it takes as long as torch
    if pillow := sys.modules.get("PIL.Image"):  # it loads its formats on first use, the commonest first
        pillow.preinit()
        pillow.init()
    is_code_as_planned(job)  # these two remember what they read
    versions(job)


def reseed() -> None:
    """Or every fork would draw the same numbers, in code that sets no seed."""
    if random := sys.modules.get("numpy.random"):
        random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def source_stamps() -> dict[str, int]:
    """When each file of the library and the plug-ins was last changed."""
    folders = [PACKAGE, *(folder for name in PLUGIN_FOLDERS for folder in search_path(name))]
    paths = (path for folder in folders for path in folder.rglob("*.py"))
    return {str(path): path.stat().st_ctime_ns for path in paths if path.exists()}
