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


@pytest.fixture(scope="session")
def stages(tmp_path_factory):
    """Drawn data and small segmenters at 64 px, made by calling the jobs directly."""
    from helpers import run_job

    from fundusbench.planning.config import load_config
    from fundusbench.planning.plan import Plan

    changes = {"synthetic": {"patients": 9, "vessel_images": 3}, "split": {"validation": 2, "test": 6}}
    changes |= {"segmenter": {"samples": 160}, "judge": {"samples": 800}}
    plan, folder = Plan(load_config({"preset": "demo", **changes})), tmp_path_factory.mktemp("stages")
    jobs = plan.image_sets() | {role: plan.segmenter(role) for role in ("segmenter", "judge")}
    with contextlib.chdir(folder):
        for job in plan.jobs.values():
            run_job(
                job.rule, job.output, {name: each.output for name, each in job.inputs.items()}, **job.settings
            )
    return {name: folder / job.output for name, job in jobs.items()}
