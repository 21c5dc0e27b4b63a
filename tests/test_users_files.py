"""`enhance`, `degrade` and `score` on the files and plug-ins that users bring."""

import os
import shutil
import signal
import subprocess
import sys
import time

import imagecodecs
import numpy as np
import PIL.Image
import pydicom
import pytest
import torch
from forms import COLOUR, scaled, write_dicom
from helpers import REPOSITORY, fundusbench
from skimage import data, metrics
from test_commands import files
from test_formats import HEIC

from fundusbench.cli.degrade import degrade
from fundusbench.cli.enhance import Ledger, enhance
from fundusbench.cli.score import score
from fundusbench.data.field import crop_photograph
from fundusbench.data.formats.identify import format_of
from fundusbench.data.images import read_image, read_pixels, write_png
from fundusbench.errors import BenchError
from fundusbench.method import Enhancer
from fundusbench.restore import SHIPPED, Restorer
from fundusbench.util.files import checksum, fingerprint, read_rows

EYE, MASK = crop_photograph(data.retina(), 128)
DIM = EYE // 2
DEEP = scaled(DIM, 16) + np.random.default_rng(0).integers(0, 99, DIM.shape, np.uint16) * (
    MASK[..., None] > 0
)


@pytest.fixture
def source(tmp_path):
    write_png(tmp_path / "in/eye.png", DIM)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_results_keep_their_format_and_depth(source, out):
    names = {
        "a.png": "png 16",
        "b.tif": "tiff 16",
        "c.ppm": "ppm 16",
        "d.jp2": "jp2 16",
        "1.2.3": "dicom RLE 16",
    }
    for name, form in names.items():
        COLOUR[form](source / name, DEEP / 257)
    COLOUR["webp"](source / "e.webp", DIM)
    COLOUR["bmp"](source / "f.png", DIM)
    COLOUR["tiff"](source / "g.copy", DIM)
    enhance(source, out, None, out / "review.html")
    plain, deep = read_pixels(out / "eye.png"), read_pixels(out / "a.png")
    assert np.abs(plain - DIM.astype(int)).mean() > 5 and np.abs(deep / 257 - plain).mean() < 0.5
    assert len(np.unique(deep)) > 10_000
    for name in (*names, "e.webp", "g.copy"):
        assert format_of(out / name) == format_of(source / name)
        np.testing.assert_array_equal(read_pixels(out / name), deep if name in names else plain, strict=True)
    assert format_of(out / "f.png") == "PNG"


def test_a_stated_depth_gives_the_plain_result(source, out, capsys):
    (source / "twelve.png").write_bytes(imagecodecs.png_encode(scaled(DIM, 12)))
    with pytest.raises(BenchError, match="1 skipped"):
        enhance(source, out, None, None)
    assert "--bits 12" in capsys.readouterr().err
    enhance(source, out, None, None, 12)
    assert np.abs(read_pixels(out / "twelve.png") / 257 - read_image(out / "eye.png")).max() < 1
    degrade(source, out, 0, "111", 12)
    assert (out / "clean/twelve.png").read_bytes() == (out / "clean/eye.png").read_bytes()
    write_png(out / "full.png", EYE)
    score(source / "twelve.png", out / "full.png", out / "s.csv", ["ssim", "psnr"], 12)
    expected = metrics.peak_signal_noise_ratio(EYE, DIM)
    assert float(read_rows(out / "s.csv")[0]["psnr"]) == pytest.approx(expected, abs=0.01)


def test_a_dicom_result_cannot_pass_for_its_original(source, out):
    identifiers = {
        f"{name}InstanceUID": f"1.2.3.987654.{n}" for n, name in enumerate(("Study", "Series", "SOP"))
    }
    tags = dict.fromkeys(("PatientName", "PatientID", "InstitutionName", "ImageComments"), "secret")
    write_dicom(source / "IM1", DIM, PatientBirthDate="19470203", ImageLaterality="L", **tags, **identifiers)
    enhance(source, out, None, None)
    result = pydicom.dcmread(out / "IM1")
    assert not any(text in (out / "IM1").read_bytes() for text in (b"secret", b"987654", b"19470203"))
    assert result.ImageType == ["DERIVED", "SECONDARY"] and result.ImageLaterality == "L"
    assert all(result[name].value.is_valid for name in identifiers)
    np.testing.assert_array_equal(result.pixel_array, read_image(out / "eye.png"))


def test_a_white_surround_is_untouched():
    white = np.where(MASK[..., None] > 0, DIM, np.uint8(255))
    restore = Restorer()
    result = restore(white)
    assert (result[MASK == 0] == 255).all()
    assert np.abs(result - restore(DIM).astype(int))[MASK > 0].mean() < 3


@pytest.mark.parametrize("command", ["enhance", "degrade"])
def test_every_picture_is_processed_or_named(source, out, capsys, command):
    (source / "loop.png").symlink_to("loop.png")
    (source / "lost").symlink_to("nowhere")
    (source / "phone.heic").write_bytes(HEIC)
    (source / "bmi.csv").write_text("BMI,age\n")
    os.mkfifo(source / "pipe.png")
    write_png(source / "both.png", np.hstack([DIM, DIM]))
    with pytest.raises(BenchError, match="5 skipped"):
        enhance(source, out, None, None) if command == "enhance" else degrade(source, out, 0, "111")
    lines = capsys.readouterr().err.splitlines()
    causes = {"loop.png": "symbolic", "lost": "No such", "phone.heic": "HEIC", "both.png": "two or more eyes"}
    for name, cause in (causes | {"pipe.png": "empty", "bmi.csv": "Ignoring"}).items():
        assert any(name in line and cause in line for line in lines), name
    assert any(out.rglob("eye.png"))


def test_results_in_a_record_of_the_first_release_are_checked(source, out, capsys):
    shutil.copy(source / "eye.png", source / "wrong.png")
    enhance(source, out, None, None)
    write_png(out / "wrong.png", EYE)
    origin = fingerprint(checksum(source / "eye.png"), checksum(SHIPPED))
    (out / Ledger.NAME).write_text("".join(f"\n1 {checksum(path)} {origin}" for path in out.glob("*.png")))
    enhance(source, out, None, None)
    assert "Enhanced 1 into" in capsys.readouterr().out
    assert checksum(out / "wrong.png") == checksum(out / "eye.png")


def test_only_our_own_page_is_replaced(source, out, tmp_path):
    page = tmp_path / "page.html"
    shutil.copy(REPOSITORY / "tests/stored/review_format_1.html", page)
    for _ in range(2):
        enhance(source, out, None, page)
        assert "eye.png" in page.read_text()
    for text in ("<h1>My notes</h1>", page.read_text().replace("</body>", "My notes</body>")):
        page.write_text(text)
        with pytest.raises(BenchError, match="did not write"):
            enhance(source, tmp_path / "other", None, page)
        assert page.read_text() == text and not (tmp_path / "other").exists()


def test_only_our_own_scores_are_replaced(source, tmp_path):
    csv = tmp_path / "scores.csv"
    for further in (["psnr_fov"], []):
        score(source, source, csv, ["ssim", "psnr", *further])
        assert list(read_rows(csv)[0]) == ["image", "ssim", "psnr", *further]
    for text in ("image,quality\neye,1\n", "image,ssim,psnr,notes\neye,1,100,sharp\n"):
        csv.write_text(text)
        with pytest.raises(BenchError, match="did not write"):
            score(source, source, csv, ["ssim", "psnr"])
        assert csv.read_text() == text


@pytest.mark.parametrize("name", ["clean/eye.png", "degraded/eye.png", "draws/eye.json"])
@pytest.mark.parametrize("edited", [False, True], ids=["own file", "edited output"])
def test_degrade_leaves_a_users_file_alone(source, out, name, edited):
    if edited:
        degrade(source, out, 0, "111")
    picture = read_image(out / name.replace("draws/eye.json", "clean/eye.png")) if edited else EYE.copy()
    picture[100:108, 100:108] = 255
    write_png(out / name, picture)
    before = files(out)
    with pytest.raises(BenchError, match="1 skipped"):
        degrade(source, out, 1, "111")
    assert files(out) == before


def test_degrade_replaces_its_own_pairs(source, out, tmp_path):
    degrade(source, out, 0, "111")
    for seed, (image, lost) in enumerate(
        [(EYE, ""), (DIM[20:-20], ""), (None, "clean"), (None, "degraded")], 1
    ):
        if lost:
            shutil.rmtree(out / lost)
        else:
            write_png(source / "eye.png", image)
        degrade(source, out, seed, "111")
        degrade(source, tmp_path / str(seed), seed, "111")
        assert files(out) == files(tmp_path / str(seed))


def test_score_sees_all_16_bits(tmp_path):
    noisy = DEEP + np.random.default_rng(1).integers(0, 99, DEEP.shape, np.uint16)
    for name, image in (("a.png", DEEP), ("b.png", noisy)):
        (tmp_path / name).write_bytes(imagecodecs.png_encode(image))
    score(tmp_path / "a.png", tmp_path / "b.png", tmp_path / "s.csv", ["ssim", "psnr"])
    (row,) = read_rows(tmp_path / "s.csv")
    options = {
        "channel_axis": 2,
        "gaussian_weights": True,
        "use_sample_covariance": False,
        "data_range": 65535,
    }
    assert float(row["psnr"]) == pytest.approx(metrics.peak_signal_noise_ratio(DEEP, noisy))
    assert float(row["ssim"]) == pytest.approx(metrics.structural_similarity(DEEP, noisy, **options))


def test_metrics_get_their_own_8_bit_copies_and_no_partial_mean(source, out, tmp_path):
    bodies = {
        "wipe": "candidate[:] = reference[:] = mask[:] = 0\n    return 0",
        "peak": "return reference[mask].max() - candidate[mask].max()",
        "picky": "return 1 if (candidate == reference).all() else float('nan')",
    }
    (tmp_path / "eval").mkdir()
    for name, body in bodies.items():
        meta = {"label": name, "better": "lower", "digits": 2}
        text = f"META = {meta}\ndef score(candidate, reference, mask):\n    {body}\n"
        (tmp_path / f"eval/{name}.py").write_text(text)
    shutil.copytree(source, out)
    COLOUR["png 16"](source / "other.png", EYE)
    COLOUR["png 16"](out / "other.png", DIM)
    options = [word for name in bodies for word in ("--metric", name)]
    output = fundusbench(tmp_path, "score", "in", "out", "--csv", "s.csv", *options, status=1)
    assert "other.png: picky gave nan" in output and "no mean: only 1 of 2 images" in output
    rows = read_rows(tmp_path / "s.csv")
    assert [(float(row["peak"]), row["picky"]) for row in rows] == [(0, "1.0"), (EYE.max() - DIM.max(), "")]


class Careless(Enhancer):
    """Changes nothing, but leaves its arguments rescaled."""

    def enhance(self, low):
        return (low.mul_(2).sub_(1) + 1) / 2

    def gains(self, low):
        assert low.min() >= 0
        return super().gains(low.zero_())


def restorer_of(method, monkeypatch):
    monkeypatch.setattr("fundusbench.restore.load_method", lambda weights: (method, 64))
    return Restorer()


def test_a_method_that_edits_its_input_gives_the_right_result(monkeypatch):
    np.testing.assert_array_equal(restorer_of(Careless(None, 64), monkeypatch)(DIM), DIM)


@pytest.mark.parametrize(
    ("function", "result"),
    [
        ("enhance", np.ones((1, 3, 64, 64))),
        ("gains", np.ones((1, 9, 1, 1))),
        ("gains", torch.ones(1, 3, 1, 1)),
        ("gains", torch.ones(1, 9, 1, 1) / 0),
    ],
)
def test_a_methods_wrong_result_is_named(monkeypatch, function, result):
    method = Careless(None, 64)
    setattr(method, function, lambda low: result)
    with pytest.raises(BenchError, match=rf"{function}\(\)"):
        restorer_of(method, monkeypatch)


def test_ctrl_c_gives_one_line_and_whole_files(source, out):
    for number in range(300):
        (source / f"{number}.png").symlink_to("eye.png")
    with subprocess.Popen(
        [sys.executable, "-m", "fundusbench", "degrade", source, out],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as command:
        while not (out / "degraded").exists() and command.poll() is None:
            time.sleep(0.02)
        command.send_signal(signal.SIGINT)
        (line,) = command.communicate()[0].splitlines()
    assert line.startswith("Interrupted") and command.returncode == 130
    assert {PIL.Image.open(path).size for path in (out / "degraded").iterdir()} == {(512, 512)}
