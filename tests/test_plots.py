"""The parts of the report that need no run."""

import io
from base64 import b64decode
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import PIL.Image
import pytest
from matplotlib.text import Text
from scipy.stats import ttest_rel

from fundusbench.data.images import shrink
from fundusbench.data.synthetic import draw_retina
from fundusbench.report import album, plots, reality
from fundusbench.report.boxes import Square, busiest, dark_lines
from fundusbench.report.curves import Curve, training_curves
from fundusbench.report.figure2 import Column, Figure2, Photograph
from fundusbench.report.layout import Measure, Row
from fundusbench.report.leads import caveats, standings
from fundusbench.report.results import ScoreFiles, Summary


def measure(better):
    return Measure(name="x", label="X", better=better, test_set="eyeq", source="scores", field="x")


def row(name, supervision="paired"):
    return Row(method=name, label=name, supervision=supervision, runs=[name], trained=supervision == "paired")


@pytest.mark.parametrize("largest", [0.05, 3, 2000])
def test_training_curves_have_plain_ticks_and_room_to_be_seen(largest):
    losses = {f"generator/term_{n}": [largest / (n + 1), -largest / 50] for n in range(7)}
    history = pd.DataFrame({"step": [1, 2], "validation": [0.7, 0.8], **losses})
    with matplotlib.rc_context(plots.THEME):
        figure = training_curves([(name, [Curve(history)]) for name in "abcd"])
        figure.draw_without_rendering()
    assert not [text for text in figure.findobj(Text) if text.get_visible() and "$" in text.get_text()]
    assert min(axes.get_position().width for axes in figure.axes) > 0.15


def test_curves_mark_the_scored_checkpoint_even_if_it_is_not_the_highest():
    history = pd.DataFrame(
        {"step": [2, 4, 6], "validation": [0.9, 0.8, 0.7], "validation_psnr": 20, "loss": 1}
    )
    top, bottom = training_curves([("a", [Curve(history, 4, 2), Curve(history, 6, 2)])]).axes
    assert top.collections[0].get_offsets().tolist() == [[4, 0.8], [6, 0.7]]
    assert (top.patches[0].get_x(), top.patches[0].get_width(), len(bottom.lines)) == (2, 4, 1)


@pytest.mark.parametrize(("better", "leader", "other"), [("higher", "b", "a"), ("lower", "a", "b")])
def test_a_lead_is_a_paired_t_test_and_one_seed_is_said(tmp_path, better, leader, other):
    random = np.random.default_rng(0)
    values = {name: random.normal(mean, 0.3, 12) for name, mean in {"a": 1, "b": 2, "identity": 3}.items()}
    for name, each in values.items():
        (tmp_path / name / "scores").mkdir(parents=True)
        pd.DataFrame({"image": range(12), "patient": range(12), "x": each}).to_csv(
            tmp_path / name / "scores/scores.csv"
        )
    measures = [measure(better)]
    summary = Summary(ScoreFiles(tmp_path, None), [row("a"), row("b"), row("identity", "control")], measures)
    (standing,) = standings(summary, measures)
    expected, lead = ttest_rel(values[leader], values[other]), standing.leads[other]
    assert standing.leader.key == leader and standing.leads.keys() == {other, "identity"}
    assert (lead.low, lead.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert expected.pvalue * 0.999 <= lead.p <= 3.001 * expected.pvalue
    assert "trained with one seed" in next(caveats(summary, measures))


def test_a_real_score_that_is_better_when_lower_agrees_when_it_falls():
    points = [reality.Point(row(str(n)), n, -(n**2)) for n in range(6)]
    relation = reality.Relation(measure("higher"), measure("lower"), points)
    assert relation.correlation.value == pytest.approx(1)
    assert reality.draw([relation], [each.row for each in points]).axes[0].yaxis_inverted()


def test_the_default_box_lies_on_vessels():
    for patient in range(3):
        retina = draw_retina(0, patient, "left")
        image, mask, vessels = (shrink(each, 128) for each in (retina.image, retina.mask, retina.vessels))
        box = busiest(dark_lines(image, mask), 32)
        assert box.cut(vessels).mean() > 0.8 * busiest(vessels, 32).cut(vessels).mean()


def test_figure2_is_legible_with_20_methods():
    figure2, picture = Figure2.__new__(Figure2), np.zeros((8, 8, 3), np.uint8)
    figure2.photographs = [Photograph("eyeq", None, 0, Square(0, 0, 2), False)]
    figure2.columns = [Column(f"Context-aware OT, wider, number {n}", [picture], [None]) for n in range(22)]
    figure = figure2.draw()
    figure.draw_without_rendering()
    texts = figure.axes[0].texts
    assert min(text.get_size() for text in texts) * 7 / figure.get_figwidth() >= 6  # points, across a page
    boxes = [each.get_window_extent() for each in [*texts, *figure.axes[0].images]]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_pictures_are_exact_until_they_would_pass_the_limit(monkeypatch):
    retina, pictures = shrink(draw_retina(0, 0, "left").image, 128), album.Album()
    photographs = [np.roll(retina, shift, 0) for shift in range(20)]
    marks = np.zeros((128, 128, 4), np.uint8)
    marks[::3] = 255
    assert [pictures.add(each) for each in [*photographs, marks, retina]] == [*range(21), 0]

    def decoded(url):
        return np.asarray(PIL.Image.open(io.BytesIO(b64decode(url.partition(",")[2]))))

    exact = pictures.encoded()
    assert np.array_equal([*map(decoded, exact.urls[:20])], photographs) and "JPEG" not in exact.note
    monkeypatch.setattr(album, "MOST_BYTES", limit := sum(map(len, exact.urls)) // 2)
    small = pictures.encoded()
    assert sum(map(len, small.urls)) <= limit and "JPEG of quality" in small.note
    assert np.array_equal(decoded(small.urls[20]), marks)
