"""The second-photograph test: registration, its measures, and the cheats that it must catch."""

import cv2
import numpy as np
import pytest
import torch
from fundusbench.eval._dinov2 import features
from fundusbench.eval.witness import testify as hear_witnesses
from helpers import run_job

from fundusbench.data.arrays import COLUMNS, Part, write_arrays
from fundusbench.data.filters import local_mean
from fundusbench.data.images import shrink
from fundusbench.data.sources.manifest import Manifest
from fundusbench.data.synthetic import draw_retina
from fundusbench.data.synthetic_clinic import other_view, poorly_exposed
from fundusbench.errors import BenchError
from fundusbench.eval import kid, quality
from fundusbench.nn import pretrained
from fundusbench.nn.tensors import to_tensor
from fundusbench.planning.config import load_config
from fundusbench.planning.datasets import describe
from fundusbench.scoring.registration import View, register
from fundusbench.scoring.witness import Witness
from fundusbench.task import Cost, Evaluation
from fundusbench.training.vessels import load_segmenter, predict
from fundusbench.util.files import write_rows
from fundusbench.util.paths import PACKAGE

SIZE = 256


def view_of(retina):
    return View.of(retina.image, retina.mask)


@pytest.fixture(scope="module")
def eye():
    return draw_retina(3, 0, "left")


def test_registration_recovers_a_known_motion(eye):
    motion = np.vstack([cv2.getRotationMatrix2D((250, 260), 7, 1.05), [2e-5, -4e-5, 1]])
    motion[0, 2] += 90
    moved, mask = (cv2.warpPerspective(each, motion, (512, 512)) for each in (eye.image, eye.mask))
    poor = View.of(poorly_exposed(eye, np.random.default_rng(0)), eye.mask)
    fit = register(poor, View.of(moved, mask))
    points = np.float32([[[150, 150], [150, 350], [300, 250]]])
    assert not fit.fault
    assert np.abs(cv2.perspectiveTransform(points, fit.homography @ motion) - points).max() < 1


def test_registration_drops_other_eyes_duplicates_and_blanks(eye):
    own = view_of(eye)
    assert register(own, view_of(draw_retina(3, 1, "left"))).fault == "too few matches"
    assert register(own, View.of(np.roll(eye.image, 2, 1), eye.mask)).fault == "a near-duplicate"
    assert register(own, View.of(np.full_like(eye.image, 90), eye.mask)).fault == "too few matches"


def test_agreement_is_a_correlation_that_contrast_does_not_move():
    random, field = np.random.default_rng(0), np.ones((288, 288), bool)
    shared, own, other = 12 * random.standard_normal((3, 288, 288, 1)).repeat(3, axis=3)
    witness = Witness(np.uint8(128 + shared + other), field, field)
    for gain in (0.5, 1, 1.5):
        # Half of each one's variance is shared.
        output = np.uint8(np.rint(128 + gain * (shared + own)))
        assert witness.detail_agreement(output) == pytest.approx(0.5, abs=0.02)


def stored(folder, rows, pairs):
    write_rows(folder / "images.csv", [*COLUMNS, "dropped"], rows)
    arrays = ({"low": shrink(low, SIZE), "mask": shrink(mask, SIZE)} for low, mask in pairs)
    write_arrays(folder, len(rows), arrays)
    return Part(folder)


@pytest.fixture
def drawn_eyes(tmp_path):
    poor, second = [], []
    for patient in range(8):
        retina, random = draw_retina(4, patient, "left"), np.random.default_rng(patient)
        poor.append((poorly_exposed(retina, random), retina.mask))
        witness = view_of(other_view(retina, random))
        fit = register(View.of(*poor[-1]), witness)
        assert not fit.fault
        second.append(fit.warped(witness))
    rows = [{"image": n, "patient": n, "quality": "usable", "grade": "", "dropped": ""} for n in range(8)]
    return stored(tmp_path / "poor", rows, poor), stored(tmp_path / "witness", rows, second)


@pytest.fixture(scope="module")
def deepdrid(tmp_path_factory, real_data):
    """The first patients of its training folder: poor photographs, their witnesses, and good ones."""
    tmp_path = tmp_path_factory.mktemp("deepdrid")
    config = load_config({"folders": {"deepdrid": str(real_data / "DeepDRiD")}})
    description = describe(config, "deepdrid", "real")
    (table := tmp_path / "few.csv").write_text(
        "".join(open(f"{description.folder}/{description.train[0]}").readlines()[:57])  # noqa: PTH123, SIM115
    )
    description = description.model_dump() | {"tables": [str(table)], "train": []}
    manifest = run_job("prepare", tmp_path / "manifest", {}, description=description)
    parts = {each: {"part": "test", "degradation": None, "real": each} for each in ("poor", "good")}
    images = run_job("degrade", tmp_path / "images", {"manifest": manifest}, size=SIZE, parts=parts)
    made = run_job("register", tmp_path / "made", {"manifest": manifest, "images": images}, size=SIZE)
    witness = Part(made / "witness")
    eyes = {row["image"]: row["eye"] for row in Manifest(manifest).rows}
    assert all(eyes[row["image"]] == eyes[row["witness"]] for row in witness.rows)
    assert sum(not row["dropped"] for row in witness.rows) > 0.8 * len(witness) > 8
    return Part(images / "poor"), witness, Part(images / "good")


@pytest.mark.parametrize("eyes", ["drawn_eyes", "deepdrid"])
def test_the_measures_catch_the_four_cheats(eyes, tmp_path, request):
    poor, witness, *_ = request.getfixturevalue(eyes)
    device = torch.device("cpu")
    segmenter, maps = load_segmenter(PACKAGE / "weights/vessels", device), {}

    def find_vessels(image):
        if (key := image.tobytes()) not in maps:
            maps[key] = predict(segmenter, [image], device)[0] > 0.5
        return maps[key]

    def scores(outputs):
        outputs = np.uint8(np.rint(outputs).clip(0, 255))
        parts, cost = {"poor": poor, "witness": witness}, Cost(None, None, None)
        evaluation = Evaluation(
            "", "", parts, {"poor": outputs}, {}, None, cost, 0, "cpu", tmp_path, tmp_path
        )
        rows = hear_witnesses(evaluation, find_vessels)
        names = ("detail_agreement", "vessels_gained", "added_confirmed", "added")
        return {
            name: np.mean([each[name] for each in rows if each.get(name, np.nan) > -9] or 0) for name in names
        }

    low = np.float32(poor["low"])
    others = np.roll(low, len(low) // 2, axis=0)[:, ::-1]
    vessels = np.array(
        [local_mean(np.float32(find_vessels(np.uint8(each))), each[..., 0] >= 0, 0.7) for each in others]
    )
    honest = scores(low)
    cheats = {
        "blur": scores([cv2.GaussianBlur(each, (0, 0), 1.5) for each in low]),
        "noise": scores(low + 4 * np.random.default_rng(0).standard_normal(low.shape)),
        "another eye's vessels": scores(low * (1 - 0.2 * vessels[..., None])),
        "another eye": scores(others),
    }
    assert honest["vessels_gained"] == 0 and honest["detail_agreement"] > 0.35
    for name, cheat in cheats.items():
        assert cheat["detail_agreement"] < honest["detail_agreement"] - 0.01, name
        # Vessels that are only laid over lose nothing, and must gain nothing.
        assert cheat["vessels_gained"] < (0.03 if name == "another eye's vessels" else -0.03), name
    for name in ("another eye's vessels", "another eye"):
        assert cheats[name]["added"] > 0.3 and abs(cheats[name]["added_confirmed"]) < 0.1, name
    assert abs(cheats["another eye"]["detail_agreement"]) < 0.05


def test_another_good_photograph_wins_kid_and_quality_and_fails_the_witness(deepdrid):
    """It downloads 120 MB of weights, once."""
    poor, second, good = deepdrid
    try:
        for weights in ("dinov2_small", "densenet121"):
            pretrained.fetch(weights)
    except BenchError as error:
        pytest.skip(str(error))
    others, reference = good["low"][:14], good["low"][-14:]
    assert {row["patient"] for row in good.rows[:12]}.isdisjoint(row["patient"] for row in good.rows[-12:])
    honest, cheat, wanted = (
        features(np.array([shrink(each, 128) for each in images]), "cpu")
        for images in (poor["low"], others[:12], reference[-12:])
    )
    assert kid.score_set(cheat, wanted) < kid.score_set(honest, wanted)

    device = torch.device("cpu")
    network = quality.densenet(device)
    honest, cheat = (
        quality.chance_of_bad(network, to_tensor(images[::3][:5], device)).mean()
        for images in (poor["low"], others)
    )
    assert cheat + 0.2 < honest and 0.6 < honest < 1  # all of DeepDRiD's poor photographs get about 0.78

    kept = [index for index, row in enumerate(second.rows) if not row["dropped"]][-8:]
    witnesses = [Witness(second["low"][n], second["mask"][n] == 255, poor["mask"][n] == 255) for n in kept]
    assert (
        abs(np.mean([each.detail_agreement(image) for each, image in zip(witnesses, others, strict=False)]))
        < 0.05
    )
