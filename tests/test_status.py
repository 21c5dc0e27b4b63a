"""`fundusbench status`, on a run that is half done."""

import contextlib
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import forget_plugins, fundusbench, run_here
from paced import paced_project, tell

from fundusbench.cli.status import status
from fundusbench.errors import BenchError
from fundusbench.runtime.locks import locked
from fundusbench.training import loop

RESULTS = Path("results/demo")
CONFIG = {
    "methods": ["paced", "identity", "clahe"],
    "seeds": [0, 1, 2],
    "training": {"samples": 40},
    "settings": {"paced": {"pause": 0.1}},
}


@pytest.fixture(scope="module")
def half_done(tmp_path_factory):
    """The first seed and `identity` are scored. The second seed broke at step 5 of 20."""
    with contextlib.chdir(folder := paced_project(tmp_path_factory.mktemp("status"), **CONFIG)):
        run_here("runs/paced.seed0/scores", "runs/paced.seed0/enhanced/drive", "runs/identity/scores")
        tell("break", 1, 5)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ValueError, match="told to break"):
            patch.setattr(loop, "SHORTEST_WAIT", 0)
            patch.setattr(loop, "WORK_PER_SAVE", 0)
            run_here("runs/paced.seed1/model")
        fundusbench(folder, "run", RESULTS / "runs/paced.seed1/model", status=None)  # this leaves a log
    return folder


@pytest.fixture
def shown(half_done, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(half_done, tmp_path / "copy"))
    forget_plugins()

    def shown(tables=False, **overrides):
        capsys.readouterr()
        status(overrides, tables)
        return re.sub(" +", " ", capsys.readouterr().out)

    return shown


def test_progress_time_left_and_failures(shown):
    text = shown()
    assert (
        "identity waiting 2/3\n" in text
        and "paced.seed0 done 4/4\n" in text
        and "clahe waiting 0/3\n" in text
    )
    assert 1 <= int(re.search(r"paced.seed1 FAILED 0/4 step 5 of 20 \(25%\) 00:(\d+)", text)[1]) < 30
    assert 2 <= int(re.search(r"paced.seed2 waiting 0/4 about 00:(\d+)", text)[1]) < 40
    assert re.search(
        r"runs/paced.seed1/model: .*told to break\n See results/demo/logs/runs/paced.seed1/model.log", text
    )
    with locked(RESULTS / "checkpoints/runs/paced.seed1/model"):
        text = shown()
    assert "paced.seed1 running" in text and "told to break" not in text


def test_partial_tables_hold_what_has_finished_and_say_so(shown):
    assert "results/demo/partial_tables" in shown(tables=True)
    folder = RESULTS / "partial_tables"
    assert not (RESULTS / "tables").exists()
    assert all("PARTIAL" in path.read_text() for path in folder.iterdir())
    notes = (folder / "table1.md").read_text()
    assert "Paced has 1 of its 3 seeds so far." in notes and "Not finished yet: CLAHE." in notes

    run_here(methods="paced,identity", seeds=0)
    partial, whole = (pd.read_csv(each / "table1.csv") for each in (folder, RESULTS / "tables"))
    columns = ["method", "psnr", "psnr_low", "psnr_high", "seeds"]
    pd.testing.assert_frame_equal(partial[columns], whole[columns])


def test_scores_of_other_settings_are_not_taken_for_finished(shown):
    paced_project(Path(), **CONFIG | {"training": {"samples": 42}, "methods": ["paced"]})
    assert "paced.seed0 waiting 0/4" in shown()
    with pytest.raises(BenchError, match="no run has all of its scores yet"):
        shown(tables=True)
