import contextlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real photographs, which cannot be distributed with the code."""
    if "FUNDUSBENCH_TEST_DATA" not in os.environ:
        pytest.skip("set FUNDUSBENCH_TEST_DATA to a folder of real photographs")
    return Path(os.environ["FUNDUSBENCH_TEST_DATA"])


@pytest.fixture(scope="session")
def random_trunks(tmp_path_factory):
    """A cache with a random ResNet-18, so that no test needs the network."""
    import torch
    import torchvision
    from safetensors.torch import save_file

    cache = tmp_path_factory.mktemp("cache")
    torch.manual_seed(0)
    save_file(torchvision.models.resnet18().state_dict(), cache / "resnet18.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUNDUSBENCH_CACHE", str(cache))
        yield cache


@pytest.fixture(autouse=True)
def own_plugins():
    """No test sees the plug-ins of an earlier test's working folder."""
    from helpers import forget_plugins

    forget_plugins()


@pytest.fixture(scope="session")
def stages(tmp_path_factory):
    """Drawn data and small segmenters at 64 px, by name."""
    from helpers import run_here

    jobs = {name: f"data/{name}/64px" for name in ("eyeq", "drive", "probes")}
    jobs |= {"training": "data/eyeq/training/64px"} | {
        role: f"segmenters/{role}" for role in ("segmenter", "judge")
    }
    changes = {"synthetic": {"patients": 9, "vessel_images": 3}, "split": {"validation": 2, "test": 6}}
    changes |= {"segmenter": {"samples": 160}, "judge": {"samples": 800}}
    with contextlib.chdir(folder := tmp_path_factory.mktemp("stages")):
        run_here(*jobs.values(), preset="demo", **changes)
    return {name: folder / "results/demo" / job for name, job in jobs.items()}
