"""A results folder that version 0.1.0 wrote carries on. The test makes one with that version's own code."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import CLINIC, REPOSITORY, TINY, TOY, call, edit, planned, run_here, steps_taken

from fundusbench.planning.config import merged

RELEASE = "d4206e8"
RESULTS = Path("results/demo")
OLD_TOY = (
    TOY.replace(', "inference": ["strength"]', "")
    .replace(
        "import torch\n",
        "import torch\nfrom fundusbench.losses import ssim\n"
        "from fundusbench.methods._start import START\n"
        "from fundusbench.methods import otre\n",
    )
    .replace("START = 0.5\n", "")
    .replace('{"error":', '{"ssim": -ssim(self.enhance(batch.low), batch.clean), "error":')
)
COMMAND = "import sys; open('steps.log', 'a').write('0\\n'); open(sys.argv[1] + '/weights', 'w').write('w')"
CONFIG = merged(TINY, CLINIC) | {
    "methods": ["tpot", "toy", "gain"],
    "segmenter": {"samples": 16},
    "synthetic": CLINIC["synthetic"],  # only the keys that the release knows
    "external": {
        "gain": {
            "supervision": "unpaired",
            "train": f"{sys.executable} gain.py {{model}}",
            "enhance": "cp -r {input}/. {output}",
        }
    },
}
del CONFIG["degradations"]


@pytest.fixture(scope="module")
def released(tmp_path_factory, finished_clinic):
    """TPOT, a plug-in and a command are finished for seed 0, and the plug-in is half done for seed 1."""
    code, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("old")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone with the commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    for name in ("photographs", "data", "methods", "config"):
        shutil.copytree(finished_clinic / name, folder / name)
    (folder / "methods/toy.py").write_text(OLD_TOY)
    (folder / "methods/_start.py").write_text("START = 0.5")
    (folder / "gain.py").write_text(COMMAND)
    (folder / "config/config.yaml").write_text(yaml.safe_dump(CONFIG))
    run = ["fundusbench", "run"]
    call(
        folder,
        *run,
        "models",
        RESULTS / "runs/gain.seed0/command_model",
        RESULTS / "runs/toy.seed0/scores",
        PYTHONPATH=code / "src",
    )
    call(
        folder,
        *run,
        "models",
        "--methods",
        "toy",
        "--seeds",
        "1",
        PYTHONPATH=code / "src",
        STOP_AT=1,
        status=None,
    )
    (folder / "steps.log").unlink()
    return folder


@pytest.fixture
def old(released, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "old"))


def weights():
    return {path: path.read_bytes() for path in RESULTS.glob("runs/*0/model/weights.safetensors")}


def test_finished_models_and_half_done_checkpoints_carry_on(old, capsys):
    before, scores = weights(), pd.read_csv(RESULTS / "runs/toy.seed0/scores/scores.csv")
    assert not [notice for notice in planned().notices() if not notice.startswith("Kept")]
    run_here(degradations=0)
    said = capsys.readouterr().err
    assert steps_taken() == 0 and weights() == before and len(before) == 2
    assert said.count("not trained again") == 5  # with TPOT's first phase, and S_N
    again = pd.read_csv(RESULTS / "runs/toy.seed0/scores/scores.csv")
    pd.testing.assert_frame_equal(again, scores, rtol=1e-13, atol=0)  # SSIM's sums may run in another order
    assert not run_here(degradations=0)

    run_here("runs/toy.seed1/model", methods=["toy"], seeds=[1])
    assert steps_taken() == 2 and "resuming at step 2 of 4" in capsys.readouterr().err
    run_here("runs/tpot.seed0/model", settings={"tpot": {"lambda_topo": 3}})
    assert "first_phase" not in capsys.readouterr().err.replace("first_phase: not trained again", "")


def test_a_model_that_snakemake_had_deleted_is_found_among_the_checkpoints(old):
    before = weights()
    shutil.rmtree(RESULTS / "runs")
    run_here("runs/toy.seed0/model", "runs/tpot.seed0/model")
    assert steps_taken() == 0 and weights() == before


@pytest.mark.parametrize(
    "change",
    [
        lambda: edit(Path("methods/_start.py"), "0.5", "0.6"),
        lambda: edit(Path("config/config.yaml"), "samples: 8", "samples: 7"),
        lambda: [shutil.move(f"photographs/{n}.png", f"photographs/{n}0.png") for n in range(9)],
    ],
)
def test_what_has_changed_since_is_still_trained_again(old, change):
    before = weights()
    change()
    run_here("runs/toy.seed0/model")
    assert steps_taken() == 4
    assert set(before.values()) < {path.read_bytes() for path in Path("results/models").glob("*/weights.*")}
