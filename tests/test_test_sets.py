"""Pairs, further photographs and the shipped vessel sets, on drawn stand-ins."""

import gzip
from collections import Counter

import numpy as np
import pytest
from drawn import eye, prepare, save

from fundusbench.data.sources.catalogue import Pairs, Vessels
from fundusbench.errors import BenchError
from fundusbench.util.paths import ROOT
from fundusbench.util.validation import read_yaml


def shipped(name):
    return read_yaml(ROOT / f"data/{name}.yaml")


def test_a_poor_picture_is_cropped_with_its_clean_partners_field(tmp_path):
    clean = np.pad(eye(0)[0], ((4, 10), (50, 20), (0, 0)))
    low = clean.copy()
    low[:, 130:] = 0  # by itself, this one would be cropped to its lit half
    low[:, :20] = 255
    save(tmp_path / "set/gt/a.png", clean)
    save(tmp_path / "set/input/A.tif", low)
    manifest = prepare(tmp_path / "set", {"kind": "pairs", "low": "input", "clean": "gt"})
    [row] = manifest.part("test")
    (image, mask, _), poor = manifest.read(row), manifest.read_low(row)
    assert len(row["sha256"].split()) == 2 and poor.shape == (512, 512, 3)
    assert (poor[:, :240] == image[:, :240]).all() and not poor[:, 270:].any() and not poor[mask == 0].any()


def test_pairs_without_a_partner_or_of_two_sizes_are_refused_by_name(tmp_path):
    save(tmp_path / "set/clean/a.png", eye(0)[0])
    save(tmp_path / "set/low/a.png", eye(0)[0][:100])
    with pytest.raises(BenchError, match=r"low/a\.png is not the size"):
        prepare(tmp_path / "set", {"kind": "pairs"})
    for name in ("low/b.png", "clean/c.png"):
        (tmp_path / "set" / name).touch()
    with pytest.raises(BenchError, match=r"clean/c\.png, low/b\.png"):
        Pairs(kind="pairs", folder=str(tmp_path / "set")).entries()


def test_further_photographs_are_all_for_testing(tmp_path):
    for number in range(3):
        save(tmp_path / f"set/{number}.png", eye(number)[0])
    (tmp_path / "set/empty.png").touch()
    manifest = prepare(tmp_path / "set", {"kind": "photographs"})
    assert [(row["image"], row["part"]) for row in manifest.rows] == [(n, "test") for n in "012"]


def test_hrf_has_mixed_extensions_and_three_people_to_a_number(tmp_path):
    for folder in ("images", "manual1", "mask"):
        (tmp_path / folder).mkdir()
    for name in (f"{number:02}_{kind}" for number in range(1, 16) for kind in ("h", "dr", "g")):
        photograph = f"images/{name}.{'JPG' if 'dr' in name else 'jpg'}"
        for file in (photograph, f"manual1/{name}.tif", f"mask/{name}_mask.tif"):
            (tmp_path / file).touch()
    entries = Vessels(**shipped("hrf") | {"folder": str(tmp_path)}).entries()
    assert Counter(entry.part for entry in entries) == {"train": 15, "test": 30}
    assert len({entry.patient for entry in entries}) == 45
    assert entries[0].files == ["images/01_dr.JPG", "manual1/01_dr.tif", "mask/01_dr_mask.tif"]


def test_stare_is_read_packed_unpacked_or_both(tmp_path):
    def lay_out(folder, forms):
        for number, form in enumerate(forms):
            names = f"stare-images/im000{number}.ppm", f"labels-ah/im000{number}.ah.ppm"
            for name, array in zip(names, eye(number), strict=False):
                path = save(folder / name, array)
                if form != "plain":
                    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
                if form == "packed":
                    path.unlink()
        return prepare(folder, shipped("stare"))

    plain, mixed = lay_out(tmp_path / "a", ["plain"] * 2), lay_out(tmp_path / "b", ["packed", "both"])
    assert [row["image"] for row in mixed.part("test")] == ["im0000", "im0001"] and len(mixed.rows) == 2
    for one, other in zip(plain.rows, mixed.rows, strict=True):
        assert all(map(np.array_equal, plain.read(one), mixed.read(other)))
    packed = tmp_path / "b/stare-images/im0000.ppm.gz"
    packed.write_bytes(packed.read_bytes()[:999])
    with pytest.raises(BenchError, match=r"im0000\.ppm\.gz: cannot be unpacked"):
        mixed.read(mixed.rows[0])


def test_fives_counts_from_one_in_each_part(tmp_path):
    for number, (part, name) in enumerate([("train", "1_A"), ("train", "2_N"), ("test", "1_A")]):
        save(tmp_path / f"set/{part}/Original/{name}.png", eye(number)[0])
        save(tmp_path / f"set/{part}/Ground truth/{name}.png", eye(number)[1])
    (tmp_path / "set/train/Original/Thumbs.db").touch()
    manifest = prepare(tmp_path / "set", shipped("fives"))
    assert [row["patient"] for row in manifest.rows] == ["train/1_A", "train/2_N", "test/1_A"]
