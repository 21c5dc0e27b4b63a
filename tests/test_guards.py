"""The guards of `enhance`. They must hold for any weights, so most tests use methods made to fail."""

import re

import cv2
import numpy as np
import pytest
import torch
from skimage import data

from benchmarks.everyday import everyday
from fundusbench.cli.enhance import enhance
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.field import crop_photograph
from fundusbench.data.images import read_image, write_png
from fundusbench.errors import BenchError
from fundusbench.method import Enhancer
from fundusbench.restore import Photograph, Restorer, why_no_retina

EYE, MASK = crop_photograph(data.retina())
Y, X = np.mgrid[:512, :512]
SPOT = np.hypot(X - 340, Y - 170)  # the distance from a place between the macula and an arcade
RIM = np.hypot(X - 255.5, Y - 255.5) / 256


def as_bytes(image):
    return np.rint(image).clip(0, 255).astype(np.uint8) & MASK[..., None]


class Acting(Enhancer):
    def __init__(self, act):
        super().__init__(None, 256)
        self.act = act

    def enhance(self, low):
        return self.act(low)


@pytest.fixture
def restorer(monkeypatch):
    def made(act):
        if act:
            monkeypatch.setattr("fundusbench.restore.load_method", lambda weights: (Acting(act), 256))
        return Restorer()

    return made


def paint_retina(low):
    return torch.tensor([0.8, 0.4, 0.25]).view(1, 3, 1, 1).expand_as(low)


@pytest.mark.parametrize("act", [paint_retina, None], ids=["painter", "shipped"])
@pytest.mark.parametrize("softness", [1, 40])
@pytest.mark.parametrize(
    ("colour", "noise", "flag"),
    [
        (255, 0, "Glare"),
        (225, 1, "Glare"),
        (0, 0, "Deep shadow"),
        (20, 0, "Deep shadow"),
        (12, 3, "Deep shadow"),
        (70, 1, "Deep shadow"),
    ],
)
def test_no_signal_stays_no_signal_and_is_flagged(restorer, act, softness, colour, noise, flag):
    cover = np.clip((70 + softness - SPOT) / softness, 0, 1)[..., None]
    image = as_bytes(
        0.8 * EYE * (1 - cover) + colour * cover + np.random.default_rng(0).normal(0, noise, EYE.shape)
    )
    (found,) = (photograph := Photograph(image)).flags
    assert found.startswith(flag) and not why_no_retina(photograph)
    assert 0.9 < sum(photograph.no_signal.shares) / (70 / 256) ** 2 < (1.1 + softness / 70) ** 2
    result = restorer(act)(image)[SPOT < 60].astype(float)
    assert np.ptp(result.mean(0)) < 3  # as grey as it was
    assert result.mean() == pytest.approx(colour, abs=2 if flag == "Glare" else 1 + colour / 2)


@pytest.mark.parametrize("exposure", [1, 0.3, 0.12])
def test_a_dim_photograph_or_a_shadow_with_vessels_is_not_flagged(exposure):
    assert not Photograph(as_bytes(EYE * exposure)).flags
    assert not Photograph(as_bytes(EYE * np.interp(X, [100, 400], [1, max(exposure, 0.25)])[..., None])).flags


@pytest.mark.parametrize("width", [4, 7, 12, 20, 30])
@pytest.mark.parametrize(("excess", "spread"), [(1.5, 1), (1, 1.5)], ids=["too deep", "too wide"])
def test_a_soft_reflection_never_becomes_a_dark_mark(restorer, width, excess, spread):
    def bump(sigma):
        return 60 * np.exp(-(SPOT**2) / (2 * sigma**2))

    plain = 0.7 * EYE
    removed = cv2.resize(excess * bump(spread * width), (256, 256), interpolation=cv2.INTER_AREA)
    result = restorer(lambda low: low - torch.tensor(removed / 255).float())(
        as_bytes(plain + bump(width)[..., None])
    )
    assert (bump(width) - excess * bump(spread * width)).min() < -15  # what the method alone would leave
    assert cv2.blur((result - plain).mean(2), (3, 3))[RIM < 0.95].min() > -5


def test_a_reflection_that_is_rightly_removed_stays_removed(restorer):
    bump = 60 * np.exp(-(SPOT**2) / (2 * 8**2))
    removed = torch.tensor(cv2.resize(bump, (256, 256), interpolation=cv2.INTER_AREA) / 255).float()
    result = restorer(lambda low: low - removed)(as_bytes(0.7 * EYE + bump[..., None]))
    assert np.abs(result - 0.7 * EYE)[RIM < 0.95].max() < 4


def brighten_what_is_not_black(low):
    return low + 0.3 * (low.amax(1, keepdim=True) > 0)


@pytest.mark.parametrize("act", [brighten_what_is_not_black, None], ids=["by blackness", "shipped"])
@pytest.mark.parametrize("peak", [7, 14])
def test_a_very_dark_photograph_keeps_a_whole_field_and_a_smooth_rim(restorer, act, peak):
    dark = EYE * (peak / 255 * (1 - 0.7 * RIM**2))[..., None]
    dark = as_bytes(
        dark + cv2.GaussianBlur(np.random.default_rng(0).normal(0, 3, X.shape), (0, 0), 2)[..., None]
    )
    field = Photograph(dark).field.frame_mask() > 0
    assert (field & (MASK > 0)).sum() > 0.97 * (field | (MASK > 0)).sum()
    result = restorer(act)(dark).max(2)
    assert np.median(result[field]) > 3 * peak
    edge = cv2.erode(np.uint8(field), np.ones((3, 3)), borderValue=0) > 0
    holes = cv2.morphologyEx(result, cv2.MORPH_BLACKHAT, np.ones((9, 9)))
    assert holes[edge].max() < 0.4 * np.median(result[field])


def is_refused(image):
    try:
        return bool(why_no_retina(Photograph(image)))
    except BenchError:
        return True


def test_everyday_pictures_are_no_retina():
    passing = {name for name, picture in everyday().items() if not is_refused(picture)}
    assert passing <= {"shepp_logan_phantom"}  # a smooth oval on black, which the manual names


def test_a_retina_is_known_in_many_forms():
    forms = {
        "red-free": EYE[..., [1, 1, 1]],
        "without a rim": EYE[110:400, 110:400],
        "red-free without a rim": EYE[110:400, 110:400, [1, 1, 1]],
        "on white": EYE | ~MASK[..., None],
        "small": cv2.resize(EYE, (96, 96), interpolation=cv2.INTER_AREA),
        "squashed": cv2.resize(EYE, (350, 512)),
        "out of focus": as_bytes(cv2.GaussianBlur(EYE, (0, 0), 8)),
        "very dark": EYE // 16,
        **{f"degraded {seed}": render(EYE, MASK, draw(seed, "retina")) for seed in range(4)},
    }
    assert [name for name, picture in forms.items() if is_refused(picture)] == []


def test_of_the_odd_files_only_the_one_without_a_retina_is_refused(real_data):
    refused = [path.name for path in (real_data / "odd").iterdir() if is_refused(read_image(path))]
    assert len(refused) == 1 and refused[0].startswith("no_visible_retina")


def test_no_retina_gets_no_result_unless_one_insists(tmp_path, capsys):
    pictures = {"cat": data.chelsea(), "black": 0 * EYE, "dot": EYE[200:201, 200:201]}
    for name, picture in (pictures | {"eye": as_bytes(EYE + 255.0 * (SPOT < 70)[..., None])}).items():
        write_png(tmp_path / f"in/{name}.png", picture)
    with pytest.raises(BenchError, match="3 skipped"):
        enhance(tmp_path / "in", tmp_path / "out", None, None)
    said = capsys.readouterr().err
    assert "cat.png: no retina found" in said and "--insist" in said
    assert re.search("eye.png: Glare hides [78]%", said)  # the disc covers 7.5%
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["eye.png"]

    enhance(tmp_path / "in", tmp_path / "out", None, None, insist=True)
    assert capsys.readouterr().err.count("No retina found") == 3
    for name, picture in pictures.items():
        assert read_image(tmp_path / f"out/{name}.png").shape == picture.shape
    assert not read_image(tmp_path / "out/black.png").any()


@pytest.mark.parametrize("level", [2, 3, 5])
def test_a_featureless_unlit_field_stays_dark(level):
    frame = np.zeros((300, 300, 3), np.uint8)
    cv2.circle(frame, (150, 150), 140, (level, level // 2, 0), -1)
    photograph = Photograph(frame, insist=True)
    assert Restorer().enhance(photograph).mean() < 2 * frame.mean()
    assert photograph.flags[0].startswith("Deep shadow")
