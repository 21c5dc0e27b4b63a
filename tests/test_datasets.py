import json
import shutil
from collections import Counter

import numpy as np
import pytest
from drawn import eye, touch
from helpers import run_job
from hypothesis import given
from hypothesis import strategies as st

from fundusbench.data.arrays import Part
from fundusbench.data.degradation.cofenet import Draws, render
from fundusbench.data.images import shrink, write_png
from fundusbench.data.listing import find_images
from fundusbench.data.sources.catalogue import Entry, Photographs, Vessels
from fundusbench.data.sources.leaks import RANK
from fundusbench.data.sources.manifest import Manifest
from fundusbench.data.sources.split import Split, divide
from fundusbench.data.synthetic import draw_retina
from fundusbench.errors import BenchError
from fundusbench.planning.datasets import SHIPPED_PATIENTS
from fundusbench.util.files import checksum, read_rows
from fundusbench.util.paths import ROOT
from fundusbench.util.validation import read_yaml


def cohort(seed, patients):
    random = np.random.default_rng(seed)
    grades, eyes = random.choice(3, patients, p=[0.7, 0.2, 0.1]), random.integers(1, 3, patients)
    return [
        Entry(f"{p}_{eye}", "", str(p), grade=str(grades[p]))
        for p in range(patients)
        for eye in range(eyes[p])
    ]


@given(st.integers(0, 999), st.integers(90, 400))
def test_no_patient_is_in_two_parts_and_a_subset_keeps_its_held_out_images(seed, patients):
    split, entries = Split(validation=40, test=70, exact=False), cohort(seed, patients)
    chosen = divide(entries, split)
    assert len({(entry.patient, entry.part) for entry in chosen}) == patients
    counts = Counter(entry.part for entry in chosen)
    assert (
        counts["test"] >= 70 and counts["validation"] >= 40 and abs(counts["inputs"] - counts["targets"]) <= 3
    )
    assert divide(entries[::-1], split) == chosen


def test_the_papers_split_of_eyeqs_labels(real_data):
    rows = [row for part in ("train", "test") for row in read_rows(real_data / f"eyeq/Label_EyeQ_{part}.csv")]
    good = [
        Entry(r["image"], "", r["image"].split("_")[0], grade=r["DR_grade"])
        for r in rows
        if r["quality"] == "0"
    ]
    chosen = divide(good, Split())
    counts = Counter(entry.part for entry in chosen)
    assert counts == {"inputs": 5000, "targets": 5000, "validation": 601, "test": 6217}
    healthy = Counter(entry.part for entry in chosen if entry.grade == "0")
    assert all(healthy[part] / counts[part] == pytest.approx(12309 / 16818, abs=0.02) for part in counts)


def test_litter_is_ignored_and_shared_stems_keep_their_extensions(tmp_path):
    touch(
        tmp_path,
        "a.JPG",
        "a.png",
        "b c.TIFF",
        "眼/a.ppm",
        "Thumbs.db",
        "._a.jpg",
        "__MACOSX/a.jpg",
        "notes.txt",
    )
    (tmp_path / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == {
        "a.JPG": "a.JPG",
        "a.png": "a.png",
        "b c": "b c.TIFF",
        "眼/a": "眼/a.ppm",
    }


CLEAN = ",image,quality,DR_grade\n0,1_left.jpeg,0,2\n1,2_right.jpeg,1,0\n2,3_left.jpeg,0,0\n"


def labelled(folder, content):
    touch(folder, "train/1_left.jpeg", "test/2_right.JPEG")
    (folder / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Photographs(
        **read_yaml(ROOT / "data/eyeq.yaml") | {"folder": str(folder), "tables": ["labels.csv"]}
    ).entries()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("image,quality,DR_grade", "Image,QUALITY,DR grade"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "EyeQ, exported today,,\n\n" + CLEAN,
        CLEAN.replace(",0,2", ",0.0,2.0").replace(",1,0", ",Usable,0"),
        CLEAN.replace(".jpeg", ""),
        CLEAN + CLEAN,
    ],
)
def test_label_tables_as_spreadsheets_save_them(tmp_path, content):
    assert labelled(tmp_path, content) == [
        Entry("1_left", "train/1_left.jpeg", "1", quality="good", grade="2"),
        Entry("2_right", "test/2_right.JPEG", "2", quality="usable", grade="0"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("quality", "q"), "no header row with the columns image, quality"),
        (CLEAN.replace(",1,0", ",7,0"), "line 3: the quality is '7'"),
        (CLEAN + "3,1_left.jpeg,2,2\n", "line 5: 1_left.jpeg is listed twice"),
    ],
)
def test_bad_label_tables_are_refused_by_cause(tmp_path, content, message):
    with pytest.raises(BenchError, match=message):
        labelled(tmp_path, content)


def test_chase_is_split_by_child(tmp_path):
    touch(
        tmp_path,
        *(f"Image_{n:02}{eye}{end}" for n in range(1, 15) for eye in "LR" for end in (".jpg", "_1stHO.png")),
    )
    entries = Vessels(**read_yaml(ROOT / "data/chase_db1.yaml") | {"folder": str(tmp_path)}).entries()
    assert Counter(entry.part for entry in entries) == {"train": 20, "test": 8}
    assert {entry.patient for entry in entries if entry.part == "test"} == {"11", "12", "13", "14"}


def test_an_unreadable_photograph_is_listed_and_left_out(tmp_path, capsys):
    for number in range(7):
        write_png(tmp_path / f"photos/{number}.png", shrink(draw_retina(0, number, "left").image, 128))
    shutil.copy(tmp_path / "photos/0.png", cut := tmp_path / "photos/cut.png")
    cut.write_bytes(cut.read_bytes()[:3000])
    description = {"kind": "photographs", "folder": str(tmp_path / "photos")}
    split = {"validation": 1, "test": 2, "exact": False}
    prepared = run_job("prepare", tmp_path / "manifest", {}, description=description, split=split)
    assert "cut.png" in capsys.readouterr().err
    assert [row["file"] for row in read_rows(prepared / "skipped.csv")] == ["cut.png"]
    manifest = Manifest(prepared)
    assert {row["sha256"] for row in manifest.rows} == {
        checksum(tmp_path / f"photos/{n}.png") for n in range(7)
    }

    test = Part(
        run_job(
            "degrade",
            tmp_path / "degraded",
            {"manifest": prepared},
            size=64,
            parts={"test": {"part": "test", "degradation": {}}},
        )
        / "test"
    )
    row = manifest.part("test")[1]
    stored = Draws(**json.loads((test.folder / "draws.json").read_text())[row["image"]])
    assert (shrink(render(*manifest.read(row)[:2], stored), 64) == test["low"][1]).all()


def test_poor_photographs_follow_their_patients_or_take_turns(tmp_path):
    rows = ["image,quality"]
    for patient in range(12):
        for quality in ("good", "usable", "reject")[patient // 10 :]:
            write_png(tmp_path / f"{patient}_{quality}.png", eye(len(rows))[0])
            rows.append(f"{patient}_{quality}.png,{quality}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    description = {
        "kind": "photographs",
        "folder": str(tmp_path),
        "tables": ["labels.csv"],
        "patient": r"(\d+)_",
    }
    description["columns"] = {"image": "image", "quality": "quality"}
    split = {"validation": 1, "test": 1, "exact": False}
    manifest = Manifest(run_job("prepare", tmp_path / "manifest", {}, description=description, split=split))
    patients = {part: {row["patient"] for row in manifest.part(part)} for part in RANK}
    only_poor = [patients["poor_training"] - patients["inputs"], patients["poor_test"] - patients["test"]]
    assert sorted(map(sorted, only_poor)) == [["10"], ["11"]]
    assert patients["inputs"] < patients["poor_training"] and patients["test"] < patients["poor_test"]
    assert len(manifest.part("poor_test")) == 4 and not manifest.part("poor_test", "good")


def test_the_shipped_weights_are_never_tested_on_their_own_patients():
    seen = set(SHIPPED_PATIENTS.read_text().split())
    entries = [Entry(f"{number}_{eye}", "", str(number)) for number in range(3000) for eye in "lr"]
    for unseen in (False, True):
        split = Split(inputs=9, targets=9, validation=9, test=501, exact=False)
        tested = [
            entry.patient for entry in divide(entries, split, seen if unseen else ()) if entry.part == "test"
        ]
        assert len(tested) == 502 and seen.isdisjoint(tested) == unseen
