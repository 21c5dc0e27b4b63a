"""No picture and no patient is in two parts, or in training and in a further test set."""

import shutil
from collections import Counter, defaultdict

import numpy as np
import PIL.Image
import pytest
from drawn import eye, prepare, save
from hypothesis import given
from hypothesis import strategies as st

from fundusbench.data.field import read_cropped
from fundusbench.data.sources import copies
from fundusbench.data.sources.catalogue import Entry, Photographs
from fundusbench.data.sources.leaks import People, divide_people, keep_apart
from fundusbench.data.sources.manifest import SKETCHES
from fundusbench.data.sources.patients import join_patients
from fundusbench.data.sources.split import Split, divide
from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job
from fundusbench.util.files import read_rows, write_rows

PHOTOGRAPHS = {"kind": "photographs"}
SPLIT = {"inputs": 3, "targets": 3, "validation": 2, "test": 4}
EYES = [
    ("{}_left", "{}_right"),
    ("Image_{}L", "Image_{}R"),
    ("OS{}", "OD{}"),
    ("p{} os", "p{} od"),
    ("{}_l1", "{}_r1"),
    ("Left/{}", "Right/{}"),
    ("{}LeftEye", "{}RightEye"),
    ("眼{}-L", "眼{}-R"),
    ("{}smithL", "{}smithR"),
]


def patients(names, named):
    return [entry.patient for entry in join_patients([Entry(n, n, n) for n in names], named)[0]]


def sketches(*paths):
    return np.concatenate([copies.sketch(*read_cropped(path)) for path in paths])


def saved_again(source, target, size, quality):
    with PIL.Image.open(source) as picture:
        picture.resize(size or picture.size, PIL.Image.Resampling.BICUBIC).save(target, quality=quality)
    return target


def test_names_of_different_people_stay_as_they_are():
    names = ["carl", "carr", "CARL", "CARR", "7", "007", "1_left", "2_right", "a/3_L", "b/3_R", "4_h", "4_dr"]
    assert patients(names, named=False) == names
    names = ["007", "70", "1-12", "11-2", "P7", "Q7", "8L", "8R"]
    assert patients(names, named=True) == names
    assert patients(["7", "007", "P-07", "p7"], named=True) == ["007", "007", "P-07", "P-07"]


@given(st.data(), st.booleans(), st.booleans(), st.integers(0, 99))
def test_no_person_is_in_two_parts_whatever_the_names(data, named, exact, seed):
    entries, person = [], {}
    for number in range(30):
        for template in data.draw(st.sampled_from(EYES)):
            spelt = str(number).zfill(data.draw(st.integers(1, 3)))
            name = template.format(spelt)
            entries.append(Entry(name, name, spelt if named else name))
            person[name] = number
    entries = join_patients(entries, named)[0]
    assert len({entry.patient for entry in entries}) == 30
    pairs = data.draw(st.lists(st.tuples(st.sampled_from(entries), st.sampled_from(entries)), max_size=8))
    split, people = Split(inputs=10, targets=10, validation=6, test=10, exact=exact, seed=seed), People(pairs)
    chosen = divide_people(entries, people, split, set())
    kept, dropped = keep_apart(chosen, people, {})

    parts = defaultdict(set)
    for entry in kept:
        parts[person[entry.file]].add(entry.part)
    assert all(len(each) == 1 for each in parts.values())
    assert all(len(parts[person[one.file]] | parts[person[other.file]]) <= 1 for one, other in pairs)
    assert len(kept) + len(dropped) == len(chosen) and len({entry.part for entry in kept}) == 4
    assert pairs or kept == divide(entries, split)


def test_copies_leave_test_then_validation_and_take_their_patients_with_them():
    parts = {"a1": "inputs", "b1": "validation", "c1": "test", "c2": "test", "d1": "validation"}
    parts |= {"e1": "test", "f1": "test", "g1": "test", "h1": "targets", "i1": "poor_training"}
    entries = {name: Entry(name, name, name[0], part) for name, part in parts.items()}
    pairs = [("a1", "b1"), ("a1", "c1"), ("d1", "e1"), ("f1", "g1"), ("a1", "h1"), ("f1", "i1")]
    people = People((entries[one], entries[other]) for one, other in pairs)
    kept = keep_apart(list(entries.values()), people, {})[0]
    assert {entry.image: entry.patient for entry in kept} == {"a1": "a", "d1": "d", "f1": "f", "g1": "f"}


def test_a_table_that_spells_a_patient_two_ways_has_one_patient(tmp_path):
    for name, table in (("a", "image,patient\na,007"), ("b", "image,patient\nb,7.0")):
        (tmp_path / f"{name}.png").touch()
        (tmp_path / f"{name}.csv").write_text(table)
    keys = {"folder": str(tmp_path), "tables": ["a.csv", "b.csv"], "columns": {"patient": "patient"}}
    inventory = Photographs(**PHOTOGRAPHS, **keys).inventory()
    assert [entry.patient for entry in inventory.entries] == ["007", "007"]
    assert inventory.summary()[1] == "patients spelt in several ways: 1, namely 007 = 7"


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks") / "photos"
    for number in range(12):
        save(folder / f"{number}.png", eye(number)[0])
    return prepare(folder, PHOTOGRAPHS, split=SPLIT)


def test_a_test_picture_saved_over_by_a_copy_leaves_and_training_stays(training, tmp_path, capsys):
    folder = shutil.copytree(training.source, tmp_path / "photos")
    source, target = training.part("inputs")[0]["file"], training.part("test")[0]["file"]
    saved_again(folder / source, tmp_path / "copy.jpg", (224, 180), 70).replace(folder / target)
    after = prepare(folder, PHOTOGRAPHS, split=SPLIT)
    assert after.rows == [row for row in training.rows if row["file"] != target]
    [skipped] = read_rows(after.folder / "skipped.csv")
    assert (skipped["file"], skipped["reason"]) == (target, f"a copy of {source}")
    assert f"{target} (a copy of {source})" in capsys.readouterr().err


def test_the_job_watches_what_it_leaves_out_and_records_its_account(training, tmp_path, monkeypatch):
    folder = shutil.copytree(training.source, tmp_path / "photos")
    (folder / "empty.png").touch()
    shutil.copy(folder / "0.png", folder / "twin.png")
    names = sorted(path.name for path in folder.iterdir())
    (folder / "labels.csv").write_text("\n".join(["image", *names, "misspelt.png"]))
    watched = {}
    monkeypatch.setattr(Job, "watch", lambda job, path: watched.setdefault(path.name, job).name)
    prepare(folder, PHOTOGRAPHS | {"tables": ["labels.csv"]}, split=SPLIT)
    assert set(watched) == {*names, "labels.csv"}
    account = "\n".join(watched["labels.csv"].notes["data"])
    assert all(name in account for name in ("misspelt.png", "empty.png", "twin.png"))


def test_a_whole_backup_leaves_every_part_filled_and_no_picture_in_two(training, tmp_path):
    folder = shutil.copytree(training.source, tmp_path / "photos")
    shutil.copytree(training.source, folder / "backup")
    manifest = prepare(folder, PHOTOGRAPHS, split={"inputs": 8, "targets": 8, "validation": 2, "test": 2})
    assert len({(row["sha256"], row["part"]) for row in manifest.rows}) == 12
    assert len({row["part"] for row in manifest.rows}) == 4
    others = [row for name in ("skipped", "unused") for row in read_rows(manifest.folder / f"{name}.csv")]
    assert len({row["file"] for row in manifest.rows + others}) == 24


@pytest.mark.parametrize("released", [False, True])
def test_a_further_test_set_loses_what_methods_train_on_and_only_that(training, tmp_path, released):
    trained_on = shutil.copytree(training.folder, tmp_path / "trained_on")
    if released:  # format 1
        (trained_on / SKETCHES).unlink()
        columns = ["image", "file", "patient", "part", "quality", "grade", "label", "mask", "sha256"]
        write_rows(trained_on / "manifest.csv", columns, training.rows)
    namesake = training.part("inputs")[0]["image"]
    for name in (namesake, "v_right"):
        save(tmp_path / f"set/{name}.png", eye(20 + len(name))[0])
    for name, part in (("i", "inputs"), ("v_left", "validation"), ("t", "test")):
        source = training.source / training.part(part)[0]["file"]
        saved_again(source, tmp_path / f"set/{name}.jpg", (200, 200), 80)
    manifest = prepare(tmp_path / "set", PHOTOGRAPHS, {"trained_on": trained_on})
    assert {row["image"] for row in manifest.rows} == {namesake, "t"}


def test_a_pair_leaves_if_either_picture_was_trained_on(training, tmp_path):
    seen = int(training.part("targets")[0]["image"])
    for name, (low, clean) in {"a": (seen, 20), "b": (21, seen), "c": (22, 22)}.items():
        save(tmp_path / f"set/low/{name}.png", eye(low)[0])
        save(tmp_path / f"set/clean/{name}.png", eye(clean)[0])
    manifest = prepare(tmp_path / "set", {"kind": "pairs"}, {"trained_on": training.folder})
    assert [row["image"] for row in manifest.rows] == ["c"]


def vessel_set(folder, numbers, inputs=None):
    for name, number in numbers.items():
        save(folder / f"{name}.png", eye(number)[0])
        save(folder / f"labels/{name}.png", eye(number)[1])
    parts = {name.split("/")[0] for name in numbers}
    patterns = {part: {"image": part + "/{id}.png", "label": f"labels/{part}/{{id}}.png"} for part in parts}
    return prepare(folder, {"kind": "vessels", **patterns}, inputs)


def test_a_vessel_set_is_tested_on_nothing_that_its_segmenters_train_on(tmp_path):
    first = vessel_set(tmp_path / "a", {"train/1L": 0, "test/1R": 1, "test/2": 0, "test/3": 2})
    assert [row["image"] for row in first.rows] == ["1L", "3"]
    inputs = {"first_vessels": first.folder}
    assert [row["image"] for row in vessel_set(tmp_path / "b", {"test/1": 0, "test/2": 2}, inputs).rows] == [
        "2"
    ]
    with pytest.raises(
        BenchError, match=r"nothing left to test on.*test/1\.png is a copy of .*train/1L\.png"
    ):
        vessel_set(tmp_path / "c", {"test/1": 0}, inputs)


def test_an_empty_vessel_label_is_refused(tmp_path):
    save(tmp_path / "set/1.png", eye(0)[0])
    save(tmp_path / "set/labels/1.png", eye(0)[1] * 0)
    with pytest.raises(BenchError, match=r"labels/1\.png marks no vessel"):
        prepare(
            tmp_path / "set", {"kind": "vessels", "test": {"image": "{id}.png", "label": "labels/{id}.png"}}
        )


def test_the_search_in_small_groups_finds_what_comparing_all_pairs_finds(monkeypatch):
    monkeypatch.setattr(copies, "GROUP", 128)
    random = np.random.default_rng(0)
    originals = random.standard_normal((900, 256))
    vectors = copies.unit_rows(
        np.vstack([originals, originals[:100] + 0.7 * random.standard_normal((100, 256))])
    )
    everything = set(zip(*np.nonzero(np.triu(vectors @ vectors.T, 1) > copies.ALIKE), strict=True))
    assert len(everything) == 100 and copies.neighbours(vectors) == everything


def test_real_copies_are_found_and_second_photographs_of_an_eye_are_not(real_data, tmp_path):
    camera = sorted((real_data / "camera").glob("*.jpeg"))
    smaller = [next((real_data / "eyeq").glob(f"*/{path.name}")) for path in camera]
    # Half of 77_left is black. Once it is squashed its field is not found again, which is a known limit.
    lit = [path for path in smaller if path.stem != "77_left"]
    squashed = [saved_again(path, tmp_path / path.name, (224, 224), 75) for path in lit]
    # These eyes' two views are among the most alike in DeepDRiD.
    views = [
        next((real_data / "DeepDRiD").glob(f"*/*/Images/*/{name}{view}.jpg"))
        for name in ("229_l", "358_l", "36_l", "10_r")
        for view in (1, 2)
    ]
    paths = camera + smaller + squashed + views
    found = [(paths[one].name, paths[other].name) for one, other in copies.find_copies(sketches(*paths))]
    assert Counter(found) == {(path.name, path.name): 3 if path in lit else 1 for path in smaller}
