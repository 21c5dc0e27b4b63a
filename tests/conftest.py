import contextlib
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
os.environ.setdefault("OMP_NUM_THREADS", "1")

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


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
    jobs |= {"training": "data/eyeq/training/64px", "real": "data/eyeq/poor_training/64px"} | {
        role: f"segmenters/{role}" for role in ("segmenter", "judge")
    }
    changes = {
        "synthetic": {"patients": 9, "vessel_images": 3, "poor": 4, "real": 0, "lesion_images": 0},
        "split": {"validation": 2, "test": 6},
    }
    changes |= {"segmenter": {"samples": 160}, "judge": {"samples": 800}}
    with contextlib.chdir(folder := tmp_path_factory.mktemp("stages")):
        run_here(*jobs.values(), preset="demo", **changes)
    return {name: folder / "results/demo" / job for name, job in jobs.items()}


@pytest.fixture(scope="session")
def finished_clinic(tmp_path_factory):
    from helpers import TOY, clinic_with, run_here, steps_taken

    from fundusbench.data.images import shrink, write_png
    from fundusbench.data.synthetic import draw_retina

    with contextlib.chdir(folder := tmp_path_factory.mktemp("clinic")):
        for patient in range(9):
            write_png(Path(f"photographs/{patient}.png"), shrink(draw_retina(7, patient, "left").image, 160))
        for name, text in {
            "data/clinic.yaml": "kind: photographs\nfolder: photographs",
            "methods/toy.py": TOY,
        }.items():
            Path(name).parent.mkdir()
            Path(name).write_text(text)
        clinic_with()
        run_here()
        assert steps_taken() == 4
    return folder


@pytest.fixture
def clinic(finished_clinic, tmp_path, monkeypatch):
    """Works in a project of nine photographs, where the method `toy` has reached the tables."""
    monkeypatch.chdir(shutil.copytree(finished_clinic, tmp_path / "clinic"))
    return Path.cwd()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Playwright passes --no-sandbox unless it is told otherwise, and only root needs that.
        yield playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )
