"""Further test sets: each is enhanced and scored by itself, and trains nothing."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from helpers import clinic_with, photograph_in, planned, run_here, steps_taken
from skimage import metrics

from fundusbench.data.arrays import Part
from fundusbench.data.compressed import read_outputs
from fundusbench.data.degradation.faults import one_fault
from fundusbench.data.degradation.kinds import FAULTS, KINDS
from fundusbench.data.images import shrink, write_png
from fundusbench.data.synthetic import draw_retina
from fundusbench.errors import BenchError

pytestmark = pytest.mark.usefixtures("clinic")
RESULTS = Path("results/demo")


def table(name):
    return pd.read_csv(RESULTS / f"tables/{name}.csv", index_col="method", dtype={"degradation": str})


def describe(name, text):
    Path(f"data/{name}.yaml").write_text(text)


def only_touched(done, *names):
    return all(job == "tables" or any(name in job for name in names) for job in done) and steps_taken() == 0


def test_ready_made_pairs_and_further_photographs():
    for number in range(3):
        image = shrink(draw_retina(8, number, "left").image, 96)
        write_png(Path(f"real/clean/{number}.png"), image)
        write_png(Path(f"real/low/{number}.png"), image // 2)
    shutil.copytree("real/clean", "others")
    shutil.copy(photograph_in("inputs"), "others/seen.png")
    describe("real", "kind: pairs\nlabel: Real pairs\nfolder: real")
    describe("more", "kind: photographs\nfolder: others")
    before = table("table1")
    clinic_with(tests=["real", "more"])
    assert only_touched(run_here(), "real", "more") and table("table1").equals(before)

    part = Part(RESULTS / "data/real/32px/test")
    assert np.abs(part["low"] - part["clean"] / 2).max() <= 1.5
    expected = np.mean(list(map(metrics.peak_signal_noise_ratio, part["clean"], part["low"])))
    row = table("test_real").loc["identity"]
    assert row["psnr_low"] < row["psnr"] == pytest.approx(expected) and row["data"] == "Real pairs"
    notes = (RESULTS / "tables/test_real.md").read_text()
    assert (
        "Test pairs: Real pairs (3), at 32 px, with no simulated degradation" in notes and "more" not in notes
    )
    assert "Test photographs: more (3)" in (RESULTS / "tables/test_more.md").read_text()  # without the copy
    assert {"test_real", "test_more"} < set(pd.read_csv(RESULTS / "tables/comparisons.csv")["table"])


def test_another_degradation_part_or_size():
    describe("hazy", "kind: test\ndegradation: haze2\nsize: 48")
    describe("same", "kind: test")
    describe("good", "kind: test\ndegradation: none\npart: validation")
    clinic_with(tests=["hazy", "same", "good", "drive"])
    assert only_touched(run_here(), "hazy", "same", "good", "drive")
    assert "Test photographs: drawn retinas (1)" in (RESULTS / "tables/test_drive.md").read_text()
    assert table("test_same")["ssim"].equals(table("table1")["ssim"])
    assert table("test_good")["psnr"]["identity"] == 100 > table("test_good")["psnr"]["toy"]
    assert read_outputs(RESULTS / "runs/toy.seed0/enhanced/hazy", "test")[:].shape == (3, 48, 48, 3)
    assert "on which the checkpoints were chosen" in (RESULTS / "tables/test_good.md").read_text()
    assert "at 48 px, with haze of severity 2" in (RESULTS / "tables/test_hazy.md").read_text()


def test_every_degradation_with_one_model():
    clinic_with(degradations=3)
    assert only_touched(run_here(), "degradations")
    found = table("degradations")
    assert list(found)[:3] == ["degradation", "ssim", "psnr"]
    assert list(found.loc["toy", "degradation"]) == list(KINDS) and len(found) == 2 * 19
    psnr = found.loc["identity"].set_index("degradation")["psnr"]
    assert psnr["111"] == pytest.approx(table("table1")["psnr"]["identity"])
    assert all(psnr[f"{fault}1"] > psnr[f"{fault}2"] > psnr[f"{fault}3"] for fault in FAULTS)


def test_rows_that_differ_only_in_inference_share_their_trainings():
    clinic_with(seeds=[0, 1], ablation={"method": "toy", "setting": "strength", "values": [0.5, 1]})
    run_here()
    assert steps_taken() == 4 and "compared seed by seed" in (RESULTS / "tables/table2.md").read_text()


def test_noise_has_the_variance_of_its_model():
    grey, mask = np.full((512, 512, 3), 100, np.uint8), np.full((512, 512), 255, np.uint8)
    noisy = one_fault(grey, mask, "noise", 2, np.random.default_rng(0))
    assert (noisy.mean(), noisy.var()) == pytest.approx((100, 0.8 * 100 + 6**2), rel=0.01)


def test_a_vessel_set_for_testing_only():
    for number in (1, 2):
        retina = draw_retina(9, number, "left")
        for name, array in (
            ("stare-images/im000{}.ppm", retina.image),
            ("labels-ah/im000{}.ah.ppm", retina.vessels),
        ):
            (path := Path("stare", name.format(number))).parent.mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(array).resize((128, 128)).save(path)
    tasks = {"methods": ["toy"], "metrics": ["segmentation", "topology"], "folders": {"stare": "stare"}}
    clinic_with(**tasks, synthetic={"vessel_images": 2})
    run_here()
    clinic_with(**tasks, synthetic={"vessel_images": 2}, vessels=["drive", "stare"])
    assert only_touched(run_here(), "stare")
    assert table("table1")["auc_stare"]["toy"] > 0.5 and "cldice_stare" in table("table1")
    assert (
        "Vessels: STARE (2 for test, after training on 2 of drawn retinas)"
        in (RESULTS / "tables/stare.md").read_text()
    )
    with pytest.raises(BenchError, match="stare is for testing only"):
        planned(vessels=["stare"])


def test_a_folder_of_outputs_need_not_hold_a_test_set_that_was_added_later():
    run_here("export/inputs/clinic", "export/inputs/drive")
    shutil.copytree(RESULTS / "export/inputs", "enhanced")
    describe("same", "kind: test")
    clinic_with(
        methods=["mine", "identity"],
        external={"mine": {"outputs": "enhanced"}},
        tests=["same"],
        degradations=1,
    )
    run_here()
    assert np.isnan(table("test_same")["ssim"]["mine"]) and set(table("degradations").index) == {"identity"}
    assert "mine has no outputs" in (RESULTS / "tables/test_same.md").read_text()
