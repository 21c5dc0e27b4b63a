import json

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from helpers import configure, fundusbench
from skimage import data, metrics

from fundusbench.cli.run import arguments
from fundusbench.data.degradation.cofenet import Draws, render
from fundusbench.data.field import read_cropped
from fundusbench.data.images import read_image, shrink, write_png


@pytest.fixture
def photographs(tmp_path):
    retina = shrink(data.retina(), 300)
    for name in ("a.jpg", "a.png", "sub folder/глаз.TIFF", "=b.bmp"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(retina).save(tmp_path / "in" / name)
    for litter in ("Thumbs.db", "._a.jpg"):
        (tmp_path / "in" / litter).write_bytes(b"\0")
    return tmp_path


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_degrade_writes_pairs_that_follow_from_their_draws_and_score_pairs_them(photographs):
    fundusbench(photographs, "degrade", "in", "out", "--seed", "3")
    out = photographs / "out"
    assert (
        set(files(out / "clean"))
        == set(files(out / "degraded"))
        == {"a.jpg.png", "a.png.png", "sub folder/глаз.png", "=b.png"}
    )
    draws = Draws(**json.loads((out / "draws/=b.json").read_text()))
    clean, degraded = (read_image(out / kind / "=b.png") for kind in ("clean", "degraded"))
    assert (render(*read_cropped(photographs / "in/=b.bmp"), draws) == degraded).all() and clean.shape == (
        512,
        512,
        3,
    )

    fundusbench(photographs, "degrade", "in", "again", "--seed", "3")
    fundusbench(photographs, "degrade", "in", "other")
    assert files(out) == files(photographs / "again") != files(photographs / "other")

    assert "Mean of 4 images" in fundusbench(
        photographs, "score", "out/clean", "out/degraded", "--csv", "s.csv", "--metric", "psnr_fov"
    )
    scores = pd.read_csv(photographs / "s.csv", index_col="image")
    assert list(scores) == ["ssim", "psnr", "psnr_fov"] and (scores["psnr_fov"] < scores["psnr"]).all()
    assert scores["psnr"]["'=b"] == pytest.approx(metrics.peak_signal_noise_ratio(clean, degraded))


def test_a_damaged_file_is_named_and_the_rest_are_processed(photographs):
    (photographs / "in/cut.jpg").write_bytes((photographs / "in/a.jpg").read_bytes()[:2000])
    assert "cut.jpg" in fundusbench(photographs, "degrade", "in", "out", status=1)
    assert len(files(photographs / "out/degraded")) == 4


def test_inputs_are_never_overwritten(photographs):
    for _ in range(2):  # earlier outputs inside the inputs are not taken for photographs
        assert "Wrote 4 pairs" in fundusbench(photographs, "degrade", "in", "in/out")
    write_png(photographs / "mine/clean/a.png", shrink(data.retina(), 100))
    before = files(photographs)
    for source, destination in (("in/out/clean", "in/out"), ("mine", "mine"), ("mine/clean/a.png", "mine")):
        assert "where the outputs go" in fundusbench(photographs, "degrade", source, destination, status=1)
    assert "--csv" in fundusbench(photographs, "score", "in", "in", "--csv", "in/a.png", status=1)
    assert files(photographs) == before


def test_score_names_what_it_cannot_pair(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    for name in ("a/same.png", "a/lonely.png", "a/sized.png", "b/stray.png"):
        write_png(tmp_path / name, image)
    PIL.Image.fromarray(image).save(tmp_path / "b/Same.BMP")
    write_png(tmp_path / "b/sized.png", image[:15])
    output = fundusbench(tmp_path, "score", "a", "b", "--csv", "s.csv", status=1)
    assert all(text in output for text in ("lonely.png", "stray.png", "sized.png: its size is 30×15"))
    assert pd.read_csv(tmp_path / "s.csv").to_dict("records") == [{"image": "same", "ssim": 1, "psnr": 100}]


def test_check_estimates_a_run_and_names_what_is_missing(tmp_path):
    output = fundusbench(configure(tmp_path), "check")
    assert all(text in output for text in ("disk: about", "tpot", "segmenter", "all"))
    configure(tmp_path, methods=["context_ot"], device="cuda")
    output = fundusbench(tmp_path, "check", status=1, FUNDUSBENCH_CACHE=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert "resnet18 weights are missing" in output and "needs a GPU" in output


def test_runs_options_join_a_config_that_is_given_too():
    given = ["--config", "size=32", "probes=2", "-n", "-C", "repeats=1"]
    joined = ["-n", "--config", 'eyeq="a: b"', "size=32", "probes=2", "repeats=1"]
    assert arguments({"eyeq": "a: b"}, False, given)[-6:] == joined


def test_other_commands_take_config_as_run_does(tmp_path):
    output = fundusbench(tmp_path, "status", "--config", "methods=[ott]", "seeds=[7]", "--config", "size=32")
    assert "ott.seed7" in output and "tpot" not in output


def test_run_names_the_option_that_was_meant(tmp_path):
    assert "use --methods" in fundusbench(tmp_path, "run", "--method", "tpot", status=1)
