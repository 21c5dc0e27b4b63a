import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from benchmarks.peers import degradation as literal_degradation
from fundusbench.data.degradation.cofenet import CODES, Draws, Halo, Spot, draw, render, spot_mask
from fundusbench.data.field import crop_photograph
from fundusbench.data.images import read_image, read_mask, shrink
from fundusbench.errors import BenchError

IMAGE, MASK = crop_photograph(skimage.data.retina())


def assert_close(a, b):
    error = np.abs(a.astype(int) - b)
    assert error.max() <= 1 and error.mean() < 0.1


def assert_like_literal(draws, image=IMAGE, mask=MASK):
    assert_close(render(image, mask, draws), literal_degradation.render(image, mask, draws))


@pytest.mark.parametrize("code", CODES)
def test_each_type_matches_the_literal_model(code):
    draws = draw(0, "eye", code)
    assert [bool(stage) for stage in (draws.blur, draws.spots, draws.halo)] == [c == "1" for c in code]
    assert_like_literal(draws)


@given(st.integers(0, 10**6), st.sampled_from([1, 4]))
def test_any_draw_matches_the_literal_model(seed, dimming):
    assert_like_literal(draw(seed, "eye"), IMAGE // dimming)


@pytest.mark.parametrize(("centre", "inner"), [(256, 511.5), (256, 432), (192, 480), (320, 384)])
def test_narrowest_to_widest_halo(centre, inner):
    halo = Halo(centre=(centre, centre), inner_diameter=inner, outer_diameter=800, tint=(141, 238, 238))
    assert_like_literal(Draws(halo=halo), mask=np.full_like(MASK, 255))


def test_spots_at_the_border_and_their_mask():
    spots = Spot(centre=(7, 505), r=6, kernel=(5, 5)), Spot(centre=(486, 26), r=25, kernel=(13, 11))
    assert_like_literal(Draws(spots=spots), mask=np.full_like(MASK, 255))
    discs = [literal_degradation.distance(spot.centre) <= spot.r // 2 for spot in spots]
    np.testing.assert_array_equal(spot_mask(Draws(spots=spots)), 255 * np.any(discs, axis=0))


@pytest.mark.parametrize("case", [1, 2, 3])
def test_outputs_of_the_authors_code(real_data, case):
    folder = real_data / "degradation-cases"
    draws = Draws.model_validate_json((folder / f"{case}_draws.json").read_text())
    result = render(read_image(folder / f"{case}_clean.png"), read_mask(folder / f"{case}_mask.png"), draws)
    assert_close(result, read_image(folder / f"{case}_degraded.png"))


@pytest.mark.filterwarnings("ignore:divide by zero")  # the model can draw a 1×1 blur, which changes nothing
@pytest.mark.parametrize(
    ("code", "ssim", "psnr"),
    [("001", 0.82, 17.3), ("010", 0.99, 40.2), ("100", 0.98, 43.4), ("111", 0.80, 16.9)],
)
def test_severity_is_roughly_that_of_the_authors_code(code, ssim, psnr):
    clean = shrink(IMAGE, 256)
    degraded = [shrink(render(IMAGE, MASK, draw(seed, "eye", code)), 256) for seed in range(10)]
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": 2}
    ssims = [structural_similarity(clean, image, **options) for image in degraded]
    assert np.mean(ssims) == pytest.approx(ssim, abs=0.05)
    assert np.median([peak_signal_noise_ratio(clean, image) for image in degraded]) == pytest.approx(
        psnr, abs=3
    )


def test_draws_span_the_published_ranges():
    draws = [draw(0, str(number)) for number in range(1500)]
    for values, low, high in [
        ([d.colour.brightness for d in draws], 0.7, 1.2),
        ([d.colour.contrast for d in draws], 0.6, 1.4),
        ([d.colour.saturation for d in draws], 0.6, 1.4),
        ([d.halo.centre for d in draws], 192, 320),
        ([d.halo.inner_diameter for d in draws], 384, 512),
        ([d.dark_patch.diameter for d in draws], 204, 358),
        ([d.dark_patch.centre[0] for d in draws], 128, 384),
        ([len(d.spots) for d in draws], 5, 10),
        ([spot.r for d in draws for spot in d.spots], 6, 25),
        ([d.blur.kernel for d in draws], 1, 7),
    ]:
        assert low <= np.min(values) < low + 0.01 * (high - low)
        assert high >= np.max(values) > high - 0.01 * (high - low)


@given(st.integers(), st.text(), st.sampled_from(CODES))
def test_draws_follow_their_arguments_and_survive_json(seed, name, code):
    draws = draw(seed, name, code)
    assert Draws.model_validate_json(draws.model_dump_json()) == draws == draw(seed, name, code)
    assert draws not in (draw(seed + 1, name, code), draw(seed, name + "x", code))


def test_draws_never_change():
    """Other draws would make every earlier score incomparable."""
    assert (
        hashlib.sha256(draw(0, "10_left").model_dump_json().encode()).hexdigest()[:16] == "7d610f88215086f9"
    )


def test_results_do_not_depend_on_process_or_threads():
    script = """
import sys, numpy
from fundusbench.data.degradation.cofenet import draw, render
image = numpy.frombuffer(sys.stdin.buffer.read(), "uint8").reshape(512, 512, 3)
for seed in range(8):
    sys.stdout.buffer.write(render(image, image[..., 0], draw(seed, "eye")).tobytes())
"""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "3")
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=IMAGE.tobytes(), env=os.environ | threads
    )
    expected = [render(IMAGE, IMAGE[..., 0], draw(seed, "eye")) for seed in range(8)]
    np.testing.assert_array_equal(np.frombuffer(output, np.uint8), np.ravel(expected))


def test_unknown_type():
    with pytest.raises(BenchError, match=r"'000'.*111"):
        draw(0, "eye", "000")
