"""Descriptions and label tables as people write them. No image is opened."""

import subprocess
import sys

import openpyxl
import pytest
from drawn import eye, save, touch

from fundusbench.cli.check_data import check_data
from fundusbench.data.degradation.kinds import Degradation
from fundusbench.data.sources.catalogue import DataSet, Photographs
from fundusbench.errors import BenchError
from fundusbench.planning.config import Slurm
from fundusbench.util.paths import ROOT
from fundusbench.util.validation import read_yaml, validate


def described(folder, table, **keys):
    (folder / "labels.csv").write_text(table)
    return Photographs(kind="photographs", folder=str(folder), tables=["labels.csv"], **keys)


def parsed(folder, text):
    (path := folder / ".settings.yaml").write_text(text)
    return read_yaml(path)


@pytest.mark.parametrize(("good", "bad"), [("1", "0"), ("yes", "no"), ("true", "false"), ("A", "B")])
def test_a_description_says_what_its_quality_codes_mean(tmp_path, good, bad):
    touch(tmp_path, "sharp.png", "blurred.png")
    table = f"image,ok\nsharp,{good.upper()}\nblurred,{bad}\n"
    keys = parsed(tmp_path, f"columns: {{quality: ok}}\nqualities: {{{good}: good, {bad}: reject}}")
    description = described(tmp_path, table, **keys)
    assert [entry.quality for entry in description.entries()] == ["reject", "good"]
    assert Photographs(**description.model_dump(mode="json")) == description
    with pytest.raises(BenchError, match="either may mean good" if good == "1" else "under `qualities`"):
        described(tmp_path, table, columns={"quality": "ok"}).entries()


@pytest.mark.parametrize(
    "path",
    [
        "visit2/x.png",
        "./visit2/x.png",
        r"\visit2\x.png",
        "photos/visit2/x",
        "/export/photos/visit2/X.PNG",
        r"D:\photos\visit2\x.png",
        "../photos//visit2/x.jpg",
    ],
)
def test_a_path_is_matched_however_it_is_spelt(tmp_path, path):
    touch(tmp_path, "x.png", "visit1/x.png", "visit2/x.png")
    [entry] = described(tmp_path, f"image\n{path}\n").entries()
    assert (entry.image, entry.file) == ("visit2/x", "visit2/x.png")


def test_a_row_may_omit_folders_and_zeros_but_never_takes_another_folders_file(tmp_path):
    touch(tmp_path, "training/Images/1/1_l1.jpg", "test/images/2.png", "007.png")
    inventory = described(tmp_path, "image\n\\training\\1\\1_l1.jpg\ntrain/images/2.png\n7\n").inventory()
    assert [entry.file for entry in inventory.entries] == ["007.png", "training/Images/1/1_l1.jpg"]


def test_every_row_and_file_is_used_or_accounted_for(tmp_path):
    for number, name in enumerate("abc"):
        save(tmp_path / f"{name}.png", eye(number)[0])
    touch(tmp_path, "notes.docx")
    description = described(tmp_path, "image,notes\na.png,\nb.png,\na,\nd.png,\ne.png,\n,lost\n")
    lines = [
        "2 photographs of 2 patients, from 5 files and 6 rows",
        "rows that repeat another: 1, namely a (labels.csv, line 4)",
        "rows that name no image in the folder: 3, such as d.png (labels.csv, line 5)",
        "images that no table lists: 1, namely c.png",
        "files that are not images: 1, namely notes.docx",
    ]
    assert description.inventory().summary() == lines
    good, text = check_data(description)
    assert good and all(line in text for line in lines)
    assert not check_data(described(tmp_path, "image\nd.png\n"))[0]


@pytest.mark.parametrize(
    "notes",
    [
        ['"hazy', "", ""],
        ['"hazy', "", '"dark'],
        ['"hazy', "", 'a lesion of 1"'],
        ['"hazy', *["x" * 999] * 200],
        ['"hazy'],
    ],
)
def test_an_unclosed_quote_is_refused_by_its_line(tmp_path, notes):
    touch(tmp_path, "0.png", "1.png", "2.png", "3.png")
    rows = [f"{number}.png,{note}" for number, note in enumerate(["", *notes])]
    with pytest.raises(BenchError, match=r"labels\.csv, line 3: a cell opens a quote"):
        described(tmp_path, "\n".join(["image,notes", *rows])).entries()


def test_notes_may_hold_quotes_and_several_lines(tmp_path):
    touch(tmp_path, "a.png", "b.png", "c.png")
    table = 'image,notes\na.png,"hazy,\nand ""dark"", too"\nb.png,"big" spot of 1"\nc.png,a\u2028b\n'
    inventory = described(tmp_path, table).inventory()
    assert len(inventory.entries) == inventory.rows == 3


def test_a_workbook_gives_what_its_csv_gives(tmp_path):
    touch(tmp_path, "001.png", "002.png", "003.png")
    columns = {"patient": "patient", "quality": "quality", "grade": "grade"}
    table = "image,patient,quality,grade\n001,7,0,2\n002,7,2,0\n003,9,good,\n"
    plain = described(tmp_path, table, columns=columns)
    book, header = openpyxl.Workbook(), ["Image", "Patient", "Quality", "Grade"]
    book.active.append(["Read me"])
    for name, rows in {"A": [[1, 7, 0, 2.0], ["002", None, 2, 0]], "B": [[3, 9, "Good", None]]}.items():
        sheet = book.create_sheet(name)
        for row in (["A title"], [], header, *rows):
            sheet.append(row)
    book["A"].merge_cells("B4:B5")
    book.save(tmp_path / "labels.xlsx")
    saved = plain.model_copy(update={"tables": ["labels.xlsx"]})
    assert saved.entries() == plain.entries() and len(plain.entries()) == 3
    book["B"]["C4"] = 5
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(BenchError, match="sheet B, row 4: the quality is '5'"):
        saved.entries()
    (tmp_path / "labels.xlsx").write_text(table)
    with pytest.raises(BenchError, match="as a workbook"):
        saved.entries()


def test_folders_that_each_count_from_one_are_told_apart_by_their_tables(tmp_path):
    touch(tmp_path, "images/Training Set/1.png", "images/Training Set/2.png", "images/test/1.png")
    (tmp_path / "train.csv").write_text("image,grade\n1,3\n2,4\n")
    (tmp_path / "test.csv").write_text("image,grade\n1,0\n")
    unnamed = described(tmp_path, "image,grade\n1,0\n", columns={"grade": "grade"})
    entries = unnamed.model_copy(update={"tables": ["train.csv", "test.csv"]}).entries()
    assert {entry.patient: entry.grade for entry in entries} == {
        "images/Training Set/1": "3",
        "images/Training Set/2": "4",
        "images/test/1": "0",
    }
    with pytest.raises(BenchError, match="line 2: 1 could be"):
        unnamed.entries()


def test_a_table_called_labels_does_not_choose_a_folder_of_masks(tmp_path):
    touch(tmp_path, "images/1.png", "labels/1.png")
    with pytest.raises(BenchError, match=r"could be images/1\.png or labels/1\.png"):
        described(tmp_path, "image\n1.png\n").entries()


def test_kaggles_sample_and_a_backup_beside_eyeq_change_nothing(tmp_path):
    touch(tmp_path, "train/13_left.jpeg", "test/1_left.jpeg")
    for part, name in (("train", "13_left"), ("test", "1_left")):
        (tmp_path / f"Label_EyeQ_{part}.csv").write_text(f"image,quality,DR_grade\n{name}.jpeg,0,0\n")
    eyeq = Photographs(**read_yaml(ROOT / "data/eyeq.yaml") | {"folder": str(tmp_path)})
    usual = eyeq.entries()
    touch(tmp_path, "sample/13_left.jpeg")
    touch(tmp_path / "backup", "test/1_left.jpeg")
    assert eyeq.entries() == usual and len(usual) == 2


def test_a_vessel_sets_patients_need_no_quotes_and_must_exist(tmp_path):
    touch(tmp_path, *(f"{name}{end}.png" for name in ("01", "02", "08", "10", "1_2") for end in ("", "_v")))

    def entries(test):
        files = "image: '{id}.png', label: '{id}_v.png'"
        text = f"train: {{{files}, patients: [01, 2, 08]}}\ntest: {{{files}, patients: {test}}}"
        values = parsed(tmp_path, text) | {"kind": "vessels", "folder": str(tmp_path)}
        return validate(DataSet, values, "here").entries()

    assert [entry.image for entry in entries("[10, 1_2]")] == ["01", "02", "08", "10", "1_2"]
    with pytest.raises(BenchError, match=r"no image of 1O, listed under `test\.patients`"):
        entries("[1O, 1_2]")
    with pytest.raises(BenchError, match="patient 02 is in both"):
        entries("[02]")


def test_a_repeated_key_is_refused_with_both_lines_but_a_merge_may_be_overridden(tmp_path):
    with pytest.raises(BenchError, match=r"line 4: .*`settings` is already set on line 1"):
        parsed(tmp_path, "settings:\n  ott: {}\nsize: 32\nsettings:\n  tpot: {}\n")
    with pytest.raises(BenchError, match=r"line 3: .*`b` is already set on line 2"):
        parsed(tmp_path, "a:\n  b: 1\n  'b': 2\n")
    merges = "a: &a {x: 1, y: 1}\nb: &b {<<: *a, x: 2}\nc: {<<: *b, y: 3}"
    assert parsed(tmp_path, merges)["c"] == {"x": 2, "y": 3}


def test_a_no_break_space_and_a_missing_kind_are_named(tmp_path):
    with pytest.raises(BenchError, match="no-break spaces"):
        parsed(tmp_path, "kind:\xa0pairs\nfolder: x\n")
    with pytest.raises(BenchError, match="here: `kind` is missing"):
        validate(DataSet, {"folder": "x"}, "here")


def test_ids_keep_their_spelling_and_numbers_their_value(tmp_path):
    for account in ("0123", "123", "089", "12_3", "1:30", "2024-13-01"):
        assert Slurm(**parsed(tmp_path, f"account: {account}")).account == account
    for code in ("001", "010", "011", "100", "111"):
        assert Degradation(**parsed(tmp_path, f"code: {code}\nseed: 010")) == Degradation(code=code, seed=10)
    assert parsed(tmp_path, "a: [0, -3, 1_000_000, 2e-4, 0.5]")["a"] == [0, -3, 10**6, 0.0002, 0.5]


def test_listing_a_data_set_imports_no_numpy():
    code = "import sys, fundusbench.stages.requests; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
