import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from fundusbench.eval.segmentation import pooled_scores
from fundusbench.eval.topology import betti, cldice, label_betti
from helpers import run_job
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage import draw, measure, metrics
from sklearn import metrics as sklearn

from fundusbench.data import enlarged
from fundusbench.data.arrays import parts_in
from fundusbench.data.compressed import write_outputs
from fundusbench.data.enlarged import local_contrast
from fundusbench.data.sources.catalogue import Vessels
from fundusbench.eval import lpips
from fundusbench.nn import pretrained
from fundusbench.planning.config import load_config
from fundusbench.runtime.provenance import Provenance
from fundusbench.scoring.fidelity import psnr, ssim
from fundusbench.settings import SegmenterSettings
from fundusbench.training import vessels
from fundusbench.util.files import read_rows
from fundusbench.util.paths import ROOT
from fundusbench.util.validation import read_yaml


@given(st.integers(0, 99), st.integers(11, 300), st.integers(11, 40))
def test_ssim_and_psnr_match_scikit_image(seed, height, width):
    random = np.random.default_rng(seed)
    a = random.integers(0, 200, (height, width, 3), np.uint8)
    b = a + random.integers(0, 50, a.shape, np.uint8)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": 2}
    expected, local = metrics.structural_similarity(a, b, full=True, **options)
    assert ssim(a, b) == pytest.approx(expected, abs=1e-8)
    assert psnr(a, b) == pytest.approx(metrics.peak_signal_noise_ratio(a, b), abs=1e-8)
    mask = random.random((height, width)) < 0.5
    mask[5, 5] = True
    assert ssim(a, b, mask) == pytest.approx(local[5:-5, 5:-5][mask[5:-5, 5:-5]].mean(), abs=1e-8)
    assert psnr(a, b, mask) == pytest.approx(metrics.peak_signal_noise_ratio(a[mask], b[mask]), abs=1e-8)
    assert (ssim(a, a), psnr(a, a)) == pytest.approx((1, 100))


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_ssim_matches_scikit_image_across_tiles_of_which_some_are_equal(depth):
    random, white = np.random.default_rng(0), np.iinfo(depth).max
    a = random.integers(white - 9, white, (101, 1111, 3), depth)  # bright and flat, where rounding hurts most
    b = a.copy()
    b[45:, 500:] -= random.integers(0, white // 20, b[45:, 500:].shape, depth)
    mask = random.random(a.shape[:2]) < 0.5
    expected, local = metrics.structural_similarity(
        a, b, full=True, gaussian_weights=True, use_sample_covariance=False, data_range=white, channel_axis=2
    )
    assert ssim(a, b) == pytest.approx(expected, abs=1e-10)
    assert ssim(a, b, mask) == pytest.approx(local[5:-5, 5:-5][mask[5:-5, 5:-5]].mean(), abs=1e-10)


def test_lpips_is_the_librarys_with_the_cached_trunk(monkeypatch):
    torch.manual_seed(0)
    with pytest.warns(UserWarning), monkeypatch.context() as patch:
        patch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # or the library cannot read its own file
        library = lpips.lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    trunk = {"features." + key.partition(".")[2]: value for key, value in library.net.state_dict().items()}
    monkeypatch.setattr(pretrained, "load", {"vgg16": trunk}.get)
    images = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    expected = library(*map(lpips.lpips.im2tensor, images)).item()
    assert lpips.score(*images, None) == pytest.approx(expected, rel=1e-4)


def test_downstream_scores_are_scikit_learns_on_the_pooled_field_pixels():
    random = np.random.default_rng(0)
    labels, masks = random.random((2, 5, 60, 60)) < np.array([0.12, 0.7])[:, None, None, None]
    maps = 1 / (1 + np.exp(3 - 5 * labels - random.normal(0, 2, labels.shape)))
    rows = pooled_scores(maps, labels, masks)
    for suffix, chosen in (("", slice(None)), ("_alone", slice(2, 3))):
        truth, scores = labels[chosen][masks[chosen]], maps[chosen][masks[chosen]]
        expected = {
            "auc": sklearn.roc_auc_score(truth, scores),
            "pr": sklearn.average_precision_score(truth, scores),
            "f1": sklearn.f1_score(truth, scores > 0.5),
            "sp": sklearn.recall_score(truth, scores > 0.5, pos_label=False),
        }
        for name, value in expected.items():
            assert np.mean([row[name + suffix] for row in rows[chosen]]) == pytest.approx(value, abs=1e-9)


def test_the_pseudo_values_spread_is_the_jackknifes_standard_error():
    random = np.random.default_rng(1)
    labels, masks = random.random((2, 6, 40, 40)) < np.array([0.12, 0.7])[:, None, None, None]
    skill = random.uniform(1, 6, (6, 1, 1))  # images differ, so that there is a spread
    maps = 1 / (1 + np.exp(2 - skill * labels - random.normal(0, 1, labels.shape)))
    rows = pd.DataFrame(pooled_scores(maps, labels, masks))
    scorers = {"auc": sklearn.roc_auc_score, "f1": lambda truth, level: sklearn.f1_score(truth, level > 0.5)}
    for name, score in scorers.items():
        others = (masks & (np.arange(6) != left_out)[:, None, None] for left_out in range(6))
        without = [score(labels[chosen], maps[chosen]) for chosen in others]
        assert rows[name].sem() == pytest.approx((5 * np.var(without)) ** 0.5)


def rings(*centres):
    image = np.zeros((60, 90), bool)
    for centre in centres:
        image[draw.circle_perimeter(30, centre, 12)] = True
    return image


def test_betti_numbers_of_known_shapes():
    assert betti(rings()) == (0, 0)
    assert betti(rings(20)) == (1, 1)
    assert betti(rings(20, 60)) == (2, 2)
    assert betti(rings(20, 35)) == (1, 3)
    assert betti(np.eye(9, dtype=bool)) == (1, 0)
    assert betti(np.ones((9, 9), bool)) == (1, 0)


@given(st.integers(0, 999))
def test_betti_numbers_match_scikit_image(seed):
    image = gaussian_filter(np.random.default_rng(seed).normal(size=(40, 40)), 0.8) > 0
    components = measure.label(image, connectivity=2).max()
    assert betti(image) == (components, components - measure.euler_number(image, connectivity=2))


def test_cldice_ignores_thickness_and_counts_length():
    line, thick, half = np.zeros((3, 9, 100), bool)
    line[4], thick[3:6], half[4, :50] = True, True, True
    assert cldice(thick, line) > 0.98
    assert cldice(half, line) == pytest.approx(2 / 3)
    assert cldice(np.roll(line, 3, 0), line) == cldice(~line & line, line) == 0


def test_drives_test_labels_have_three_components_on_average(real_data):
    drive = Vessels(**read_yaml(ROOT / "data/drive.yaml") | {"folder": str(real_data / "DRIVE")})
    labels = [real_data / "DRIVE" / each.label for each in drive.entries() if each.part == "test"]
    assert np.mean([label_betti(path)[0] for path in labels]) == 3.0


def blurs(image):
    return cv2.GaussianBlur(image, (0, 0), 1.5)


def paints_vessels(image):
    lines = np.zeros(image.shape[:2], bool)
    lines[::7] = True
    return np.where(lines[..., None], image * (0.8, 0.6, 0.7), image).astype(np.uint8)


def removes_spots(image):
    """Flattens bright specks, whether they are dust or exudate."""
    return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def enhanced(folder, images, enhancer, source="low"):
    for part in parts_in(images).values():
        write_outputs(folder, part, map(enhancer, np.array(part[source])))
    Provenance(name="enhanced", preset="demo", code="", settings={}).seal(folder)
    return {"enhanced": folder, "images": images}


@pytest.fixture
def audit(stages, tmp_path):
    def scores(enhancer, source="low"):
        inputs = enhanced(tmp_path / "enhanced", stages["probes"], enhancer, source) | {
            "judge": stages["judge"]
        }
        run_job(
            "evaluate", tmp_path / "audit", inputs, task="audit", dataset="probes", settings={}, seeds=[0]
        )
        rows = read_rows(tmp_path / "audit/scores.csv")
        return {key: np.nanmean([float(row[key] or "nan") for row in rows]) for key in list(rows[0])[3:]}

    return scores


def test_the_audit_finds_no_fault_with_the_originals(audit):
    perfect = {"vessels_lost": 0, "vessels_invented": 0, "erased_returned": 0, "clean_psnr": 100, "failed": 0}
    assert audit(np.copy, "clean") == pytest.approx(perfect | {"dark_lesions": 1, "bright_lesions": 1})


def test_the_audit_catches_bad_enhancers(audit):
    honest, blurred, painted, despotted = map(audit, (np.copy, blurs, paints_vessels, removes_spots))
    assert blurred["vessels_lost"] > honest["vessels_lost"] + 0.2
    assert blurred["dark_lesions"] < honest["dark_lesions"] / 2
    assert painted["vessels_invented"] > honest["vessels_invented"] + 0.2
    assert despotted["bright_lesions"] < honest["bright_lesions"] / 2
    assert all(each["clean_psnr"] < 40 for each in (blurred, painted, despotted))


def test_the_audit_notices_when_erased_vessels_come_back(stages, audit):
    parts = parts_in(stages["probes"])
    whole = dict(zip(map(bytes, parts["erased"]["clean"]), parts["plain"]["clean"], strict=True))
    assert audit(lambda image: whole.get(bytes(image), image), "clean")["erased_returned"] == 1


def test_local_contrast_ignores_a_slope_of_light():
    flat = np.full((200, 200, 3), 30, np.uint8)
    flat[:, 100] = 20
    sloped = flat + np.arange(200, dtype=np.uint8)[:, None, None]
    inner = np.s_[20:-20]
    np.testing.assert_allclose(local_contrast(sloped)[inner], local_contrast(flat)[inner], atol=1)
    # A Gaussian of σ = 4 gives its centre a tenth of the weight.
    assert local_contrast(flat)[100, [50, 100], 0].tolist() == [128, 128 - 4 * 9]


def test_examples_that_are_not_held_give_the_crops_of_the_whole_images(monkeypatch):
    random = np.random.default_rng(0)
    outputs = random.integers(100, 140, (3, 32, 32, 3), np.uint8)
    labels = random.integers(0, 2, (3, 203, 203), np.uint8) * 255
    monkeypatch.setattr(enlarged, "HELD_PIXELS", 203**2)
    examples = enlarged.training_examples(zip(outputs, labels, strict=True))
    assert [isinstance(image, np.ndarray) for image, _ in examples] == [True, False, False]
    whole = [local_contrast(cv2.resize(each, (203, 203), interpolation=cv2.INTER_CUBIC)) for each in outputs]
    settings, cpu = SegmenterSettings(width=1, depth=1, crop=64, batch_size=60), torch.device("cpu")
    ours, expected = (
        torch.cat(vessels.segmenter_training("", each, settings, 0, cpu).batches(0), 1)
        for each in (examples, list(zip(whole, labels, strict=True)))
    )
    levels = (255 * (ours - expected)).abs().round()  # OpenCV rounds the end of a row in its own way
    assert levels.max() <= 1 and levels.mean() < 1e-5


@pytest.mark.parametrize(("network", "depth"), [("unet", 1), ("unet", 3), ("cascade", 2)])
def test_tiles_give_the_map_of_the_whole_image(network, depth, monkeypatch):
    monkeypatch.setattr(vessels, "LARGEST_WHOLE", 64)
    monkeypatch.setattr(vessels, "TILE", 50)
    torch.manual_seed(0)
    segmenter = vessels.Segmenter(SegmenterSettings(network=network, width=4, depth=depth)).eval()
    for layer in segmenter.modules():  # so that far pixels count
        if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    image, cpu = np.random.default_rng(0).integers(0, 256, (187, 171, 3), np.uint8), torch.device("cpu")
    (whole,) = vessels.predict(segmenter, [image], cpu)
    sides = []
    segmenter.register_forward_pre_hook(lambda _, given: sides.extend(given[0].shape[2:]))
    np.testing.assert_allclose(vessels.predict_in_tiles(segmenter, image, cpu), whole, rtol=1e-4)
    assert max(sides) < 171 and whole.std() > 1e-3


def test_the_topology_segmenter_finds_vessels_with_every_seed(stages, tmp_path, monkeypatch):
    monkeypatch.chdir(stages["drive"].parents[4])  # the manifest names its photographs from there
    inputs = enhanced(tmp_path / "enhanced", stages["drive"], np.copy)
    inputs["manifest"] = stages["drive"].with_name("manifest")
    settings = load_config({"preset": "demo"}).tasks["topology"]
    run_job(
        "evaluate",
        tmp_path / "out",
        inputs,
        task="topology",
        dataset="drive",
        settings=settings,
        seeds=[0, 1, 2],
    )
    found = pd.read_csv(tmp_path / "out/scores.csv").groupby("seed")["cldice"].mean()
    assert len(found) == 3 and found.min() > 0.4
