"""From rows of scores to cells, marks and notes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fundusbench.report.formats import markdown
from fundusbench.report.layout import ImageSet, Layout, Measure, Row
from fundusbench.report.tables import Tables
from fundusbench.scoring.segmentation import has_failed

KINDS = {"identity": "control", "clean": "reference"}


def tables(folder, scores, better="lower", ablation=(), **measure):
    """`scores` has, for each method, a frame's columns for each seed."""
    rows = []
    for method, seeds in scores.items():
        runs, kind = [f"{method}{seed}" for seed in range(len(seeds))], KINDS.get(method, "unpaired")
        for run, columns in zip(runs, seeds, strict=True):
            (folder / run / "tasks/mine").mkdir(parents=True)
            frame = pd.DataFrame(columns).rename_axis("image")
            frame.assign(patient=frame.index).to_csv(folder / run / "tasks/mine/scores.csv", na_rep="nan")
        trained, phases = (
            kind == "unpaired",
            [f"first{seed}" for seed in range(len(runs)) if method in ablation],
        )
        extra = {"samples": 10, "shortened": True, "remarks": [f"{method} is odd."]} if trained else {}
        rows.append(
            Row(
                method=method,
                label=method,
                supervision=kind,
                runs=runs,
                first_phases=phases,
                trained=trained,
                **extra,
            )
        )
    sets = {}
    for name, kind, count in (("eyes", "photographs", 8), ("drive", "vessels", 20), ("hrf", "vessels", 15)):
        for part in ("inputs", "targets", "train", "test"):
            (folder / name / part).mkdir(parents=True)
            (folder / name / part / "images.csv").write_text("image\n" + "x\n" * count)
        sets[name] = ImageSet(label=name.upper(), kind=kind, folder=name, size=64, degradation="111")
    column = {"name": "error", "label": "Error", "better": better, "source": "tasks/mine", "field": "error"}
    column = Measure(**column | {"test_set": "eyes", "tables": ("table1", "table2")} | measure)
    varied = [
        row.model_copy(update={"value": float(place)})
        for place, row in enumerate(rows)
        if row.method in ablation
    ]
    layout = Layout(
        preset="p",
        training=sets["eyes"],
        test_sets=sets,
        measures=[column],
        further={},
        by_degradation=[],
        rows=rows,
        setting="weight",
        ablation=varied,
    )
    return Tables(folder, layout)


def marked(made, mark):
    return {
        row.method
        for row in made.layout.rows
        if getattr(made.methods.cell(row, made.layout.measures[0]), mark)
    }


def text(made, name):
    return next(markdown(table) for table in made if table.name == name)


def noisy(errors, seeds=3, **more):
    random = np.random.default_rng(0)
    patients = random.normal(size=30)
    return {
        method: [
            {
                "error": error + patients + random.normal(0, 0.1) + random.normal(0, 0.2, 30),
                **more.get(method, {}),
            }
            for _ in range(1 if method in KINDS else seeds)
        ]
        for method, error in errors.items()
    }


@pytest.mark.parametrize(("seeds", "bold"), [(3, {"best", "twin"}), (1, set())])
def test_marks(tmp_path, seeds, bold):
    errors = {"best": -5.02, "twin": -5, "middling": -2, "harmful": 3, "identity": 0, "clean": -9}
    made = tables(tmp_path, noisy(errors, seeds))
    assert (marked(made, "best"), marked(made, "harmful")) == (bold, {"harmful"})


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_methods_are_compared_on_the_same_images_and_the_count_is_shown(tmp_path, missing):
    # By its own images alone, `worse` would have the lower error.
    scores = {"better": [1, 2, 9, 9], "worse": [2, 3, missing, missing], "never": [missing] * 4}
    made = tables(tmp_path, {method: [{"error": errors}] for method, errors in scores.items()})
    frame = made.frames()["table1"]
    assert frame["error"].tolist() == pytest.approx([1.5, 2.5, np.nan], nan_ok=True)
    assert set(frame["error_images"]) == {2} and "Error ↓ (2 of 4)" in text(made, "table1")


def test_an_image_that_one_seed_lacks_is_left_out_for_all(tmp_path):
    made = tables(
        tmp_path, {"a": [{"error": [1, 2, 9]}, {"error": [1, 2, np.nan]}], "b": [{"error": [2, 3, 0]}] * 2}
    )
    assert made.frames()["table1"]["error"].tolist() == [1.5, 2.5]


def test_a_failed_segmentation_never_leads_and_harms_no_one(tmp_path):
    failing = {"failed": [1] * 3 + [0] * 27}
    made = tables(
        tmp_path, noisy({"empty": -9, "good": 0, "poor": 3, "identity": -9}, empty=failing, identity=failing)
    )
    assert (marked(made, "best"), marked(made, "failed"), marked(made, "harmful")) == (
        {"good"},
        {"empty", "identity"},
        set(),
    )
    assert "‡" in text(made, "table1") and list(made.frames()["table1"]["failed"]) == [
        "error",
        "",
        "",
        "error",
    ]


def test_empty_and_full_maps_have_failed():
    truth = np.arange(100) < 12
    maps = [truth, np.roll(truth, 6), truth & False, truth | True]
    assert [has_failed(each, truth) for each in maps] == [0, 0, 1, 1]


def test_table_2_pairs_the_runs_that_share_a_first_phase(tmp_path):
    luck, patients = [0, 5, -4], np.arange(6.0)
    scores = {
        method: [{"error": patients + shared + own} for shared, own in zip(luck, owns, strict=True)]
        for method, owns in (("a", [0, 0, 0]), ("b", [1, 1.1, 0.8]))
    }
    made = tables(tmp_path, scores, ablation=("a", "b"))
    (p,) = made.comparisons().query("table == 'table2'")["p"]
    assert p == pytest.approx(stats.ttest_rel(luck, np.add(luck, [1, 1.1, 0.8])).pvalue) and p < 0.01
    assert "compared seed by seed" in text(made, "table2")


def test_notes_name_only_the_tables_own_methods_data_and_counts(tmp_path):
    made = tables(
        tmp_path,
        noisy({"mine": 0, "other": 1, "identity": 2}, 1),
        ablation=("mine",),
        test_set="hrf",
        trains=True,
    )
    note = text(made, "table2").rpartition("|")[2]
    assert (
        "Vessels: HRF (15 for training, 15 for test)" in note and "mine 10" in note and "mine is odd" in note
    )
    assert (
        "other " not in note.replace("other settings", "")
        and "DRIVE" not in note
        and "Test photographs" not in note
    )
    assert "trained once" in note and "segmenter's" not in note


def test_notes_say_which_rows_have_several_seeds(tmp_path):
    made = tables(tmp_path, noisy({"often": 0}, 3) | noisy({"once": 1, "identity": 2}, 1), ablation=["often"])
    first, second = (text(made, name).rpartition("|")[2] for name in ("table1", "table2"))
    assert "over patients. It also covers the training seeds of often (3)." in first and "no winner" in first
    assert "over patients and seeds." in second and "one seed" not in second
