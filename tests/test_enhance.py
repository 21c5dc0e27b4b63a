"""`fundusbench enhance`, its Python form and the shipped weights."""

import re
import shutil

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from helpers import REPOSITORY, fundusbench, narrow
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from test_commands import files
from torch.nn import functional as F

from benchmarks.shipped import detail_correlation
from fundusbench.cli.enhance import enhance
from fundusbench.data.degradation import alterations
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.field import Field, crop_photograph, find_field
from fundusbench.data.images import read_image, shrink, write_png
from fundusbench.errors import BenchError
from fundusbench.method import build
from fundusbench.restore import SHIPPED, Restorer
from fundusbench.restoring.change import apply
from fundusbench.scoring.fidelity import psnr
from fundusbench.training.checkpoint import write_state

CLEAN, MASK = crop_photograph(data.retina())
LOW = render(CLEAN, MASK, draw(0, "retina"))
FRAMED = np.pad(LOW[40:-40], ((0, 0), (31, 90), (0, 0))).clip(3)  # cut off, off-centre, on a grey surround


@pytest.fixture(scope="module")
def restore():
    return Restorer()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "a.JPG", "sub folder/глаз.tiff", "<b>&.bmp"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(FRAMED).save(tmp_path / "in" / name)
    (tmp_path / "in/._a.jpg").write_bytes(b"\0")
    return tmp_path


@pytest.mark.parametrize("radius", [3, 6, 12])
def test_a_white_reflection_stays_white_and_gets_no_dark_ring(restore, radius):
    dim = (0.7 * CLEAN).astype(np.uint8)
    glinting = cv2.circle(dim.copy(), (330, 180), radius, (255, 255, 255), -1)
    with_it, without = (restore(image).astype(int)[150:210, 300:360] for image in (glinting, dim))
    assert with_it[30, 30].min() > 220
    assert (with_it - without).min() > -10


def weights_of(name, path, **changes):
    torch.manual_seed(0)
    state = {
        "method": name,
        "settings": narrow(name),
        "size": 32,
        "weights": build(name, narrow(name), 32).weights(),
    }
    write_state(path, state | changes)
    return path


def test_the_shipped_weights_mend_a_degraded_retina_and_leave_a_clean_one(restore):
    assert sum(path.stat().st_size for path in SHIPPED.parents[1].rglob("*.safetensors")) < 5e6
    lows = [render(CLEAN, MASK, draw(seed, "retina")) for seed in range(8)]
    gains = [psnr(restore(low), CLEAN) - psnr(low, CLEAN) for low in lows]
    assert np.mean(gains) > 5 and min(gains) > 0
    assert psnr(restore(CLEAN), CLEAN) > 35


def test_the_shipped_weights_keep_lesions(restore):
    planted, kinds = alterations.plant_lesions(
        CLEAN, MASK, np.zeros_like(MASK, bool), np.random.default_rng(0)
    )
    shown = restore(render(planted, MASK, draw(0, "retina"))) - restore(LOW).astype(float)
    truth = planted - CLEAN.astype(float)
    for kind in (alterations.DARK, alterations.BRIGHT):
        assert (shown * truth)[kinds == kind].sum() > 0.8 * (truth**2)[kinds == kind].sum()


def test_size_surround_and_fine_detail_are_kept(restore):
    large = cv2.resize(FRAMED, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    large = (
        (large + np.random.default_rng(0).normal(0, 3, (*large.shape[:2], 1)) * (large > 20))
        .clip(0, 255)
        .astype(np.uint8)
    )
    result, outside = restore(large), find_field(large).frame_mask() == 0
    assert outside.mean() > 0.2 and (result[outside] == large[outside]).all()
    assert psnr(result, large) < 25 and detail_correlation(large, result) > 0.9


def test_at_its_own_size_the_result_is_the_networks(restore):
    low = shrink(LOW, 256)
    mask = torch.tensor(shrink(MASK, 256))[None, None] / 255
    direct = restore.method.enhance(torch.tensor(low).permute(2, 0, 1)[None] / 255, mask)[0].permute(1, 2, 0)
    assert psnr(restore(low), (direct * 255).round().byte().numpy(), shrink(MASK, 256) == 255) > 42


@given(st.integers(20, 90), st.integers(20, 90), st.integers(0, 9))
def test_strips_give_what_enlarging_whole_maps_does(width, height, margin):
    random = torch.Generator().manual_seed(width)
    image = torch.randint(256, (height, width + 2 * margin, 3), generator=random, dtype=torch.uint8)
    field = Field(
        (margin + width / 2, height / 2),
        (99, 99),
        (margin, 0, margin + width, height),
        (width + 2 * margin, height),
    )
    gains, offsets = torch.rand(9, 4, 4, generator=random) / 2, torch.rand(3, 32, 32, generator=random) / 4
    x, y, side = field.square
    a, b = (
        F.interpolate(maps[None], side, mode="bicubic", antialias=True)[
            0, :, -y : height - y, margin - x : margin - x + width
        ]
        for maps in (gains, offsets)
    )
    plain = torch.einsum("ijhw,hwj->hwi", a.unflatten(0, (3, 3)), image[:, margin : margin + width].float())
    plain = (plain + 255 * b.permute(1, 2, 0)).clamp(0, 255).numpy()
    assert (
        np.abs(
            apply(image.numpy(), field, gains[None], offsets[None])[:, margin : margin + width] - plain
        ).max()
        < 0.51
    )


def test_a_saved_jpeg_keeps_a_cameras_finest_detail(folder, restore):
    large = cv2.resize(CLEAN[128:384, 128:384], None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    grain = np.random.default_rng(0).normal(0, 2, (*large.shape[:2], 1))
    camera = PIL.Image.fromarray(np.uint8((0.8 * large + grain).clip(0, 255)))
    camera.save("camera.jpg", quality=95, subsampling=2)
    enhance(folder / "camera.jpg", folder / "result.jpg", None, None)
    before, after = read_image("camera.jpg"), read_image("result.jpg")
    assert detail_correlation(before, after) > 0.97
    np.testing.assert_array_equal(cv2.imread("result.jpg")[..., ::-1], after)


def test_a_grey_photograph_stays_grey(restore):
    assert np.ptp(restore(LOW[..., [1, 1, 1]]), axis=2).max() == 0


def test_a_strip_is_refused_before_it_is_padded_to_a_square(restore):
    with pytest.raises(BenchError, match="narrow strip"):
        restore(cv2.resize(LOW, (16_000, 400)))


def test_the_command_keeps_names_skips_finished_files_and_names_failures(folder, restore):
    (folder / "in/cut.png").write_bytes((folder / "in/a.png").read_bytes()[:5000])
    write_png(folder / "in/blank.png", 0 * LOW)
    write_png(folder / "in/empty eye.png", np.uint8(MASK[..., None] * [0.8, 0.5, 0.3]))
    (folder / "in/c.webp").touch()
    before = files(folder / "in")
    output = fundusbench(folder, "enhance", "in", "out", "--page", "review.html", status=1)
    assert (
        "c.webp" in output
        and "cut.png" in output
        and "blank.png: no retina" in output
        and "empty eye.png: no retina" in output
        and "Enhanced 4" in output
    )
    shutil.rmtree(folder / "out/.fundusbench-copies")  # of the TIFFs, for the page
    made = files(folder / "out")
    assert made.keys() == before.keys() - {"cut.png", "blank.png", "empty eye.png", "c.webp", "._a.jpg"} | {
        ".fundusbench-enhanced"
    }
    for name in ("a.png", "sub folder/глаз.tiff", "<b>&.bmp"):
        assert psnr(read_image(folder / "out" / name), restore(FRAMED)) > 60
    assert PIL.Image.open(folder / "out/a.JPG").format == "JPEG"
    page = (folder / "review.html").read_text()
    assert "<b>" not in page and "blank.png" in page and "empty eye.png" in page

    assert "Enhanced 0" in fundusbench(folder, "enhance", "in", "out", status=1)
    assert (files(folder / "out"), files(folder / "in")) == (made, before)


def test_a_changed_input_or_other_weights_are_enhanced_again(folder, capsys):
    source, out = folder / "in", folder / "in/enhanced"
    enhance(source, out, None, None)
    write_png(source / "a.png", CLEAN)
    enhance(source, out, None, None)
    assert read_image(out / "a.png").shape == CLEAN.shape
    enhance(source, out, weights_of("otre", folder / "otre"), None)
    assert re.findall(r"Enhanced (\d)", capsys.readouterr().out) == ["4", "1", "4"]
    enhance(source, source / "second", None, None)
    assert files(source / "second").keys() == files(out).keys()


def test_neither_inputs_nor_other_files_are_overwritten(folder):
    (folder / "out").mkdir()
    (folder / "out/a.png").write_text("mine")
    (folder / "link").symlink_to("in")
    shutil.copytree(folder / "in", folder / "in/in")
    before = files(folder / "in")
    for source, destination in (
        ("in", "in"),
        ("in", "link"),
        ("in/a.png", "in"),
        ("in/a.png", "in/a.png"),
        ("in", "."),
        ("in", "out"),
    ):
        with pytest.raises(BenchError):
            enhance(folder / source, folder / destination, None, None)
    assert before.items() <= files(folder / "in").items() and (folder / "out/a.png").read_text() == "mine"


def test_one_file_to_one_name_upright(folder, restore):
    exif = PIL.Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "a patient's name"
    PIL.Image.fromarray(np.rot90(FRAMED)).save("turned.png", exif=exif)
    enhance(folder / "turned.png", folder / "result.png", None, None)
    assert (read_image(folder / "result.png") == restore(FRAMED)).all()
    assert b"patient" not in (folder / "result.png").read_bytes()


@pytest.mark.parametrize("name", ["tpot", "cyclegan", "cunsb", "cofenet"])
def test_any_trained_method_runs_and_repeats(name, tmp_path):
    restore = Restorer(weights_of(name, tmp_path / "weights"))
    result = restore(FRAMED)
    assert result.shape == FRAMED.shape and (result != FRAMED).any() and (result == restore(FRAMED)).all()


def test_weights_that_do_not_fit_are_refused(tmp_path):
    for path, message in (
        (tmp_path / "absent", "there is no file"),
        (REPOSITORY / "LICENSE", "not written by fundusbench"),
        (SHIPPED.parents[1] / "vessels/weights.safetensors", "holds no finished method"),
        (weights_of("ott", tmp_path / "a", method="mine"), "needs methods/mine.py"),
        (weights_of("ott", tmp_path / "b", weights={}), "does not fit"),
    ):
        with pytest.raises(BenchError, match=message):
            Restorer(path)


def test_the_python_example_in_the_manual(folder):
    (code,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/enhance.md").read_text(), re.DOTALL)
    shutil.copy("in/a.JPG", "eye.jpg")
    exec(code, scope := {})
    assert scope["better"].shape == FRAMED.shape
