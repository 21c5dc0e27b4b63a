"""Results other than models appear whole, and are never stale."""

import json
import multiprocessing
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import clinic_with, edit, planned, run_here

from fundusbench.errors import BenchError
from fundusbench.planning import datasets
from fundusbench.planning.session import Session
from fundusbench.runtime.locks import locked
from fundusbench.runtime.runner import Runner

pytestmark = pytest.mark.usefixtures("clinic")
RESULTS = Path("results/demo")
COUNTING = """
import numpy as np
import mylibrary

META = {"label": "Mine", "better": "higher", "files": ["offset.txt"]}

def score(candidate, reference, mask):
    open("calls.log", "a").write("x")
    scale = np.load(__import__("os").path.join("models", "v1", "scale.npy"))
    return mylibrary.ONE * scale + float(open("offset.txt").read())
"""


def table():
    return pd.read_csv(RESULTS / "tables/table1.csv", index_col="method")


def overwrite(path):
    """In place, and so also in every hard link."""
    with path.open("rb+") as file:
        file.seek(-3, 2)
        file.write(b"777")


@pytest.mark.parametrize("harm", [Path.unlink, overwrite])
@pytest.mark.parametrize(
    "file",
    [
        "data/clinic/32px/test/clean.npy",
        "runs/toy.seed0/enhanced/clinic/test/output.zip",
        "runs/identity/scores/scores.csv",
        "runs/identity/scores/provenance.json",
        "tables/table1.tex",
    ],
)
def test_a_deleted_or_damaged_file_is_made_again(file, harm):
    content, before = (RESULTS / file).read_bytes(), table()
    harm(RESULTS / file)
    assert file.startswith(run_here()[0])
    assert (RESULTS / file).read_bytes() == content and table().equals(before)


def test_a_folder_with_only_its_provenance_is_not_trusted():
    shutil.rmtree(RESULTS / "runs/identity/enhanced/clinic/test")
    assert run_here()[0] == "runs/identity/enhanced/clinic"


def test_a_job_that_fails_midway_leaves_nothing_and_one_that_ends_leaves_all():
    Path("eval").mkdir()
    Path("eval/mine.py").write_text(
        'import os\nMETA = {"label": "Mine", "better": "higher"}\n'
        "def score(*images):\n"
        "    assert not os.path.exists('results/demo/runs/toy.seed0/scores')\n"
        "    return 1 / os.path.exists('go')\n"
    )
    clinic_with(methods=["toy"], metrics=["mine"])
    with pytest.raises(ZeroDivisionError):
        run_here()
    assert not (RESULTS / "runs/toy.seed0/scores").exists()
    Path("go").touch()
    run_here()
    assert table()["mine"]["toy"] == 1


def test_scores_follow_libraries_and_the_plugins_own_files_and_forcing_recomputes(monkeypatch, tmp_path):
    def install(version):
        (tmp_path / "site/mylibrary-0.dist-info/METADATA").write_text(
            f"Name: mylibrary\nVersion: {version}\n"
        )

    def calls(**options):
        Path("calls.log").write_text("")
        run_here(**options)
        return len(Path("calls.log").read_text())

    for folder in (tmp_path / "site/mylibrary-0.dist-info", Path("eval"), Path("models/v1")):
        folder.mkdir(parents=True)
    (tmp_path / "site/mylibrary.py").write_text("ONE = 1")
    monkeypatch.syspath_prepend(tmp_path / "site")
    install("1.0")
    np.save("models/v1/scale.npy", 2)
    Path("offset.txt").write_text("10")
    Path("eval/mine.py").write_text(COUNTING)
    clinic_with(methods=["identity"], metrics=["mine"])
    assert (calls(), calls(), calls(forced=True)) == (3, 0, 3)
    shutil.rmtree(RESULTS / "runs/identity/scores")  # as Snakemake does before a needless rerun
    assert calls() == 0
    install("1.1")
    assert calls() == 3
    np.save("models/v1/scale.npy", 3)
    assert calls() == 3 and table()["mine"]["identity"] == 13
    Path("offset.txt").write_text("20")
    assert calls() == 3 and table()["mine"]["identity"] == 23


def test_an_untrained_methods_outputs_follow_its_weights_file():
    Path("methods/fixed.py").write_text(
        "import numpy as np\nfrom fundusbench.method import Enhancer\n"
        "from fundusbench.settings import Strict\n"
        'META = {"label": "Fixed", "supervision": "none"}\n'
        "class Settings(Strict):\n    weights: str = ''\n"
        "class Method(Enhancer):\n    def enhance(self, low):\n"
        "        return low * float(np.load(self.settings.weights))\n"
    )
    clinic_with(methods=["fixed", "identity"], settings={"fixed": {"weights": "gain.npy"}})
    for gain in (1, 0.5):
        np.save("gain.npy", gain)
        run_here()
        assert (table()["ssim"]["fixed"] == table()["ssim"]["identity"]) == (gain == 1)


def test_the_split_follows_the_shipped_weights_patients(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets, "SHIPPED_PATIENTS", patients := tmp_path / "patients.txt")
    clinic_with(split={"unseen_by_shipped": True})
    for seen in ("0 1 2 3 4 5", "3 4 5 6 7 8"):
        patients.write_text(seen)
        run_here("data/clinic/manifest")
        manifest = pd.read_csv(RESULTS / "data/clinic/manifest/manifest.csv", dtype=str)
        assert set(manifest.query("part == 'test'")["patient"]) == set("012345678") - set(seen)


def runner(name):
    (session := Session.start({}, use_conda=False)).force()
    plan = session.plan
    inputs = {role: [RESULTS / each for each in names] for role, names in plan.jobs[name].inputs.items()}
    return lambda: Runner(plan, plan.jobs[name], inputs).run()


def test_a_queued_job_refuses_edited_code_and_another_runs_inputs():
    planned()
    enhance, score = runner("runs/toy.seed0/enhanced/clinic"), runner("runs/identity/scores")
    edit(Path("methods/toy.py"), "START = 0.5", "START = 0.6")
    planned()
    with pytest.raises(BenchError, match="code has changed"):
        enhance()
    record = RESULTS / "runs/identity/enhanced/clinic/provenance.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"request": "another"}))
    with pytest.raises(BenchError, match="made from other code"):
        score()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_twin_waits_for_the_job_that_outlived_its_snakemake():
    planned()
    job, scores = runner("runs/identity/scores"), RESULTS / "runs/identity/scores"
    shutil.rmtree(scores)
    context = multiprocessing.get_context("fork")
    go = context.Event()
    (twin := context.Process(target=lambda: go.wait() and job())).start()
    with locked(RESULTS / "checkpoints/runs/identity/scores"):
        go.set()
        time.sleep(1.5)
        assert not scores.exists()
    twin.join(60)
    assert (scores / "scores.csv").exists()
