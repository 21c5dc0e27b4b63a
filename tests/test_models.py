"""A trained model is kept, shared, and trained again only if its weights could differ."""

import contextlib
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import clinic_with, edit, photograph_in, planned, run_here, steps_taken
from typer.testing import CliRunner

from fundusbench.cli.app import app
from fundusbench.data.images import read_image, write_png
from fundusbench.errors import BenchError
from fundusbench.runtime.provenance import provenance
from fundusbench.util.paths import ROOT

pytestmark = pytest.mark.usefixtures("clinic")
MODEL, TOY = Path("results/demo/runs/toy.seed0/model"), Path("methods/toy.py")
WEIGHTS = MODEL / "weights.safetensors"
BRANCHING = '"branch": {"at": "turn", "settings": ["late"]}, "inference"'


def command(*words, answer=None):
    planned()  # forgets the files that were read
    return CliRunner().invoke(app, words, input=answer, catch_exceptions=False).output


def stored():
    return {path.read_bytes() for path in Path("results/models").glob("*/weights.safetensors")}


def darken(path):
    write_png(path, (0.9 * read_image(path)).astype(np.uint8))


def ssim(preset="demo"):
    return pd.read_csv(f"results/{preset}/tables/table1.csv", index_col="method")["ssim"]["toy"]


def replace_photograph(part):
    return lambda: darken(photograph_in(part))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda: edit(TOY, "START = 0.5", "START = 0.6"), "its code has changed (START in toy.py)"),
        (lambda: edit(TOY, "= 0.01\n", "= 0.02\n"), "`learning_rate` was 0.01 and is now 0.02"),
        (lambda: edit(TOY, '"paired"', '"unpaired"'), "`supervision` was paired and is now unpaired"),
        (lambda: clinic_with(training={"flips": False}), "`flips` was True and is now False"),
        (lambda: clinic_with(degradation={"seed": 1}), "`degradation.seed` was 0 and is now 1"),
        (lambda: clinic_with(size=48), "`size` was 32 and is now 48"),
        (replace_photograph("inputs"), "its training photographs have changed"),
        (replace_photograph("validation"), "its validation photographs have changed"),
    ],
)
def test_what_retrains_says_why_and_keeps_the_old_model(change, reason, capsys):
    before = WEIGHTS.read_bytes()
    change()
    (notice, *_) = planned().notices()
    assert "toy.seed0" in notice and (reason in notice or "photographs/" in notice)
    run_here()
    assert steps_taken() == 4
    assert f"runs/toy.seed0/model: training again, because {reason}" in capsys.readouterr().err
    assert stored() == {before, WEIGHTS.read_bytes()} and len(stored()) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda: edit(TOY, "        weight = ", "        print('a log')\n        weight = "),
        lambda: [os.utime(path, (5, 5)) for path in Path().rglob("*")],
        lambda: clinic_with(threads=2, device="cpu", slurm={"account": "lab"}),
        lambda: edit(TOY, "    late:", "    unread: int = 1\n    late:") or run_here("runs/toy.seed0/model"),
        lambda: shutil.rmtree("results/demo/checkpoints") or shutil.rmtree(".snakemake"),
        lambda: shutil.rmtree("results/models"),
    ],
)
def test_what_leaves_the_model_untouched(change):
    change()
    assert not list(planned().notices())
    assert "runs/toy.seed0/model" not in run_here()
    assert steps_taken() == 0 and stored() == {WEIGHTS.read_bytes()}


@pytest.mark.parametrize(
    ("change", "same_score"),
    [
        (replace_photograph("test"), False),
        (replace_photograph("targets"), True),  # a paired method never sees them
        (lambda: clinic_with(settings={"toy": {"strength": 0.5}}), False),
        (lambda: shutil.rmtree("results/demo"), True),
        (lambda: Path("photographs").rename("moved") and clinic_with(folders={"clinic": "moved"}), True),
        (lambda: WEIGHTS.write_bytes(b"damaged"), True),
        (lambda: (MODEL / "history.csv").unlink(), True),
    ],
)
def test_what_makes_other_results_again_and_trains_nothing(change, same_score):
    weights, score = WEIGHTS.read_bytes(), ssim()
    change()
    assert run_here()
    assert steps_taken() == 0 and WEIGHTS.read_bytes() == weights and (MODEL / "history.csv").exists()
    assert (ssim() == score) == same_score
    assert not run_here()


def test_forcing_and_a_second_preset_train_nothing():
    run_here(forced=True)
    Path("config/presets").mkdir()
    shutil.copy(ROOT / "config/presets/demo.yaml", "config/presets/mine.yaml")
    run_here(preset="mine")
    assert steps_taken() == 0 and ssim("mine") == ssim()
    run_here(preset="mine", seeds=[0, 1])
    assert steps_taken() == 4


def test_a_mistyped_learning_rate_loses_nothing():
    weights = WEIGHTS.read_bytes()
    shutil.rmtree("results/demo/checkpoints")
    shutil.rmtree("results/models")
    clinic_with(training={"learning_rate": 1e38})
    with pytest.raises(Exception, match=r"nan|overflow"):
        run_here()
    assert not MODEL.exists() and stored() == {weights}
    steps_taken()
    clinic_with()
    run_here()
    assert steps_taken() == 0 and WEIGHTS.read_bytes() == weights


def test_a_model_folder_is_enough_by_itself_even_without_its_first_phase(tmp_path):
    edit(TOY, '"inference"', BRANCHING)
    run_here()
    assert steps_taken() == 4 and (MODEL.with_name("first_phase") / "checkpoint.safetensors").exists()
    colleagues = shutil.copytree(MODEL, tmp_path / "theirs", copy_function=shutil.copyfile)
    for place in (MODEL, Path("results/models/from a colleague")):
        shutil.rmtree("results")
        shutil.copytree(colleagues, place)
        run_here()
        assert steps_taken() == 0 and WEIGHTS.read_bytes() == (colleagues / WEIGHTS.name).read_bytes()
        assert not run_here()

    # Another branch needs that first phase after all, and further ones share it.
    for late, steps in ((2, 4), (3, 2)):
        clinic_with(settings={"toy": {"late": late}})
        run_here()
        assert steps_taken() == steps


def test_a_branch_without_its_first_phase_trains_both_to_the_same_weights():
    edit(TOY, '"inference"', BRANCHING)
    run_here()
    weights = WEIGHTS.read_bytes()
    command("clean", "toy", "--yes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "fundusbench.runtime.runner.Runner.has_only_finished_branches",
            lambda self, _: "first" in self.planned.name,
        )
        run_here()
    assert WEIGHTS.read_bytes() == weights and not (MODEL.with_name("first_phase") / "history.csv").exists()


def test_weights_of_unknown_origin_are_set_aside_and_not_used():
    ours = WEIGHTS.read_bytes()
    WEIGHTS.write_bytes(b"a colleague's")
    assert "is kept as results/models/unknown-" in next(planned().notices())
    run_here()
    assert stored() == {ours, b"a colleague's"} and WEIGHTS.read_bytes() == ours


def test_a_file_that_the_method_reads_counts_as_data():
    np.save("methods/_start.npy", 0.5)
    edit(
        TOY,
        "START = 0.5",
        'START = float(__import__("numpy").load(os.path.join(os.path.dirname(__file__), "_start.npy")))',
    )
    run_here()
    os.utime("methods/_start.npy", (5, 5))
    assert not run_here()
    np.save("methods/_start.npy", 0.7)
    assert "a file that it reads has changed" in next(planned().notices())
    with pytest.raises(BenchError, match="only an edit to code"):
        command("keep", "toy", "--reason", "no matter")


def test_other_weights_of_s_n_or_of_a_pretrained_network_retrain(tmp_path, monkeypatch):
    from safetensors.numpy import save_file

    monkeypatch.setenv("FUNDUSBENCH_CACHE", str(tmp_path))
    save_file({"a": np.zeros(1)}, cached := tmp_path / "resnet18.safetensors")
    edit(TOY, '"inference"', '"segmenter": True, "inference"')

    def steps_with(samples):
        clinic_with(training={"pretrained": "resnet18"}, segmenter={"samples": samples})
        run_here("runs/toy.seed0/model")
        return steps_taken()

    assert [steps_with(8), steps_with(16), steps_with(8)] == [4, 4, 0]
    os.utime(cached, (5, 5))
    assert steps_with(8) == 0
    save_file({"a": np.ones(1)}, cached)
    assert steps_with(8) == 4


def test_an_edit_can_be_declared_harmless_and_the_tables_say_so():
    weights = WEIGHTS.read_bytes()
    edit(TOY, "weight * (", "1.0 * weight * (")
    assert "fundusbench keep" in " ".join(planned().notices())
    assert "Keeping toy.seed0" in command("keep", "toy", "--reason", "times one")
    assert not list(planned().notices())
    run_here()
    assert steps_taken() == 0 and WEIGHTS.read_bytes() == weights
    said = "Toy was trained before an edit to its code that was declared harmless (times one)."
    assert all(
        said in Path(f"results/demo/tables/table1.{form}").read_text() for form in ("md", "tex", "csv")
    )
    assert provenance(MODEL).recipe.harmless_edits[0].changed == ["Method in toy.py"]

    edit(TOY, "1.0 * weight", "2.0 * weight")  # the declaration covers one version of the code
    assert "its code has changed" in next(planned().notices())
    edit(TOY, "2.0 * weight", "weight")
    run_here()
    assert steps_taken() == 0 and "harmless" not in Path("results/demo/tables/table1.md").read_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda: clinic_with(training={"samples": 10}),
        replace_photograph("inputs"),
        lambda: clinic_with(seeds=[1]),
    ],
)
def test_settings_seed_and_data_cannot_be_declared_harmless(change):
    edit(TOY, "weight * (", "1.0 * weight * (")
    change()
    with contextlib.suppress(BenchError):
        command("keep", "all", "--reason", "trust me")
    run_here()
    assert steps_taken() >= 4 and "harmless" not in Path("results/demo/tables/table1.md").read_text()


def test_a_half_done_training_outlives_a_harmless_edit_and_leaves_no_result(monkeypatch):
    clinic_with(seeds=[1])
    monkeypatch.setenv("STOP_AT", "1")
    with pytest.raises(BenchError, match="stopped at step 2"):
        run_here()
    assert steps_taken() == 2 and not Path("results/demo/runs/toy.seed1").exists()
    edit(TOY, "weight * (", "1.0 * weight * (")
    command("keep", "toy", "--reason", "times one")
    run_here()
    assert steps_taken() == 2 and "times one" in Path("results/demo/tables/table1.md").read_text()


def test_the_default_of_a_setting_that_came_later_still_counts():
    edit(TOY, "    late:", "    start: float = 0.5\n    late:")
    edit(TOY, ", START)", ", settings.start)")
    command("keep", "toy", "--reason", "now a setting")
    run_here()
    assert steps_taken() == 0
    edit(TOY, "start: float = 0.5", "start: float = 0.9")
    assert "`start` was 0.5 and is now 0.9" in next(planned().notices())


@pytest.mark.parametrize("new", ["self.more = torch.nn.Linear(1, 1); self.gain = ", "self.renamed = "])
def test_an_edit_to_the_networks_tensors_is_never_harmless(new, monkeypatch):
    edit(TOY, "self.gain = ", new)
    with pytest.raises(BenchError, match=r"does not fit methods/toy\.py"):
        command("keep", "toy", "--reason", "tidy")
    monkeypatch.setattr("fundusbench.cli.keep.require_same_network", lambda *_: None)
    command("keep", "toy", "--reason", "tidy")
    with pytest.raises(BenchError, match=r"does not fit methods/toy\.py"):
        run_here()


def interrupted(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(BenchError, match="stopped at step 2"):
        patch.setenv("STOP_AT", "1")
        run_here()
    steps_taken()


def test_an_edit_can_be_declared_after_its_training_has_begun(monkeypatch):
    edit(TOY, "weight * (", "1.0 * weight * (")
    interrupted(monkeypatch)
    assert "an edit to Method in toy.py" in command("keep", "toy", "--reason", "times one")
    run_here()
    assert steps_taken() == 0


def test_a_declaration_does_not_revive_a_model_from_before_a_real_edit(monkeypatch):
    old = WEIGHTS.read_bytes()
    edit(TOY, "START = 0.5", "START = 0.9")
    interrupted(monkeypatch)
    edit(TOY, "weight * (", "1.0 * weight * (")
    command("keep", "toy", "--reason", "times one")
    run_here()
    assert steps_taken() == 2 and WEIGHTS.read_bytes() != old


def test_a_file_that_the_method_writes_is_not_its_data():
    edit(TOY, '"steps.log", "a") as log', '"steps.log", "a") as log, LOSSES.open("a")')
    edit(TOY, "START = 0.5", 'START = 0.5\nLOSSES = __import__("pathlib").Path("losses.json")')
    run_here()
    assert Path("losses.json").exists() and not run_here()


def test_clean_spares_the_checkpoint_of_a_damaged_model():
    for path in Path("results").rglob("weights.safetensors"):
        path.unlink()
    command("clean", "--yes")
    run_here()
    assert steps_taken() == 0


def test_clean_shows_what_it_would_free_and_asks():
    old = WEIGHTS.read_bytes()
    clinic_with(training={"learning_rate": 0.02})
    run_here()
    for answer in ("n\n", ""):
        shown = command("clean", answer=answer)
        assert "FINISHED MODEL" in shown and "`learning_rate` was 0.01" in shown and "to free" in shown
        assert old in stored()
    command("clean", answer="y\n")
    assert stored() == {WEIGHTS.read_bytes()}
    assert not list(Path("results").rglob("checkpoint.safetensors")) and not run_here()
    assert "nothing to free" in command("clean")

    steps_taken()
    command("clean", "toy", "--yes")
    run_here()
    assert steps_taken() == 4


def test_clean_spares_a_model_that_only_this_config_or_another_preset_uses():
    shutil.rmtree("results/demo/runs")
    shutil.rmtree("results/demo/data")
    command("clean", "--yes")
    shutil.rmtree("results/demo")
    Path("config/presets").mkdir()
    shutil.copy(ROOT / "config/presets/demo.yaml", "config/presets/mine.yaml")
    command("clean", "--yes", "--config", "size=48", "--preset", "mine", "--methods", "identity")
    assert len(stored()) == 1
