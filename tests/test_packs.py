"""Sharing results: what a pack holds, when its rows join, and what it cannot do to its reader."""

import contextlib
import json
import platform
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from helpers import REPOSITORY, clinic_with, configure, edit, fundusbench, planned, run_here, steps_taken
from hypothesis import given
from hypothesis import strategies as st

from fundusbench.cli.pack import pack
from fundusbench.cli.pack_tables import tables
from fundusbench.data.images import shrink, write_png
from fundusbench.data.synthetic import draw_retina
from fundusbench.errors import BenchError
from fundusbench.packs import archive
from fundusbench.packs.contents import without_paths
from fundusbench.packs.images import differences, summarise
from fundusbench.packs.scores import number
from fundusbench.planning.config import load_config
from fundusbench.planning.plan import Plan
from fundusbench.planning.protocol import disguised, measuring
from fundusbench.plugins.discovery import read_measurement
from fundusbench.report.formats import Table, inert, latex
from fundusbench.util.files import read_rows

TABLES = Path("results/demo/tables")
SHARED = {
    "metrics": ["ssim", "psnr", "cost"],
    "ablation": {"method": "toy", "setting": "strength", "values": [0.5, 1]},
}
MINE = {"mine": {"method": "toy", "settings": {"strength": 0.25}}}


@pytest.fixture(scope="module")
def sender(finished_clinic, tmp_path_factory):
    folder = shutil.copytree(finished_clinic, tmp_path_factory.mktemp("packs") / "sender")
    with contextlib.chdir(folder):
        clinic_with(**SHARED)
        run_here()
        pack(Path("scores.zip"), False, {})
        pack(Path("weights.zip"), True, {})
    return folder


@pytest.fixture
def receiver(sender, tmp_path, monkeypatch):
    """Another site, with the same download and the packs, and no result."""
    monkeypatch.chdir(
        shutil.copytree(sender, tmp_path / "site", ignore=shutil.ignore_patterns("results", ".snakemake"))
    )


def joining(file="scores.zip", **changes):
    clinic_with(**SHARED | {"packs": [file]} | changes)


def altered(sender, path, change):
    with zipfile.ZipFile(sender / "scores.zip") as file:
        members = {name: file.read(name).decode() for name in file.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in members.items():
            file.writestr(name, change(name, text))
    return path


def test_a_pack_holds_no_picture_path_host_or_name(sender):
    with zipfile.ZipFile(sender / "weights.zip") as file:
        members = {name: file.read(name) for name in file.namelist()}
    assert {Path(name).suffix for name in members} == {".json", ".csv", ".safetensors", ".bin"}
    everything = b"".join(members.values())
    for secret in (str(sender), f'"{platform.node()}"', "photographs/", ".png"):
        assert secret.encode() not in everything
    patients = {
        row["patient"] for row in read_rows(sender / "results/demo/data/clinic/manifest/manifest.csv")
    }
    indices = b"".join(content for name, content in members.items() if name.startswith("index/")).decode()
    assert not patients & {cell for line in indices.splitlines() for cell in line.split(",")[:2]}
    assert "runs/toy.seed0/model/history.csv" in members


def test_the_tables_are_rebuilt_without_data_or_torch(sender, tmp_path):
    printed = fundusbench(tmp_path, "tables", sender / "scores.zip", "out", PYTHONPROFILEIMPORTTIME=1)
    assert " pandas\n" in printed and " torch\n" not in printed
    originals = [path for path in (sender / TABLES).glob("[!.]*") if path.suffix != ".json"]
    assert {path.name for path in originals} == {path.name for path in (tmp_path / "out").iterdir()}
    for path in originals:
        assert (tmp_path / "out" / path.name).read_text() == path.read_text()

    (mine := tmp_path / "out/table1.tex").write_text("edited")
    with pytest.raises(BenchError, match="--overwrite"):
        tables(sender / "scores.zip", mine.parent, False)
    assert mine.read_text() == "edited"


def test_a_packed_row_keeps_its_own_number_of_seeds(clinic):
    ablation = SHARED["ablation"] | {"seeds": [0, 1]}
    clinic_with(**SHARED | {"ablation": ablation}, variants=MINE, methods=["toy", "identity", "mine"])
    run_here()
    expected = {name: pd.read_csv(TABLES / f"{name}.csv") for name in ("table1", "table2")}
    pack(Path("mixed.zip"), False, {"methods": ["toy", "identity"]})
    joining("mixed.zip", variants=MINE, methods=["mine"])
    run_here()
    for name, seeds in {"table1": [2, 1, 0], "table2": [2, 2]}.items():
        joined, columns = pd.read_csv(TABLES / f"{name}.csv"), ["ssim", "ssim_low"]
        assert list(joined["seeds"]) == seeds
        assert joined[columns].to_numpy() == pytest.approx(expected[name][columns].to_numpy(), abs=1e-4)
    assert "It also covers the training seeds of Toy (2)" in (TABLES / "table1.md").read_text()


def test_packed_rows_join_as_if_they_had_been_run_here(sender, receiver):
    clinic_with(**SHARED, variants=MINE, methods=["toy", "identity", "mine"])
    run_here()
    expected = {name: pd.read_csv(TABLES / f"{name}.csv") for name in ("table1", "table2", "comparisons")}
    joining(variants=MINE, methods=["toy", "mine"])
    assert [name for name, job in planned().plan.jobs.items() if job.model] == ["runs/mine.seed0/model"]
    run_here()
    for name, columns in {
        "table1": ["ssim", "psnr_low"],
        "table2": ["ssim"],
        "comparisons": ["low", "p_holm"],
    }.items():
        assert pd.read_csv(TABLES / f"{name}.csv")[columns].to_numpy() == pytest.approx(
            expected[name][columns].to_numpy()
        )
    assert pd.read_csv(TABLES / "cost.csv")["parameters"].tolist() == [
        3,
        3,
        0,
    ]  # its one "image" is in no list
    text = (TABLES / "table1.md").read_text()
    assert "| Toy§ |" in text and "| mine |" in text and "§ From the pack scores.zip (preset demo" in text
    assert "other data" not in text

    pack(Path("again.zip"), False, {})
    tables(Path("again.zip"), Path("again"), False)
    assert Path("again/table1.md").read_text() == text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": 48}, "`size` is 48 here and 32 in the pack"),
        ({"degradation": {"code": "100"}}, "the degradation is 100 here and 111 in the pack"),
        ({"degradation": {"seed": 5}}, "seed is 5 here and 0"),
        ({"split": {"validation": 2, "test": 2}}, "`test` has 2 photographs here and 3 in the pack"),
    ],
)
def test_another_protocol_is_refused(receiver, changes, message):
    joining(**changes)
    with pytest.raises(BenchError, match=message):
        run_here()


def test_another_metric_of_the_same_name_is_refused(receiver):
    Path("eval").mkdir()
    Path("eval/psnr.py").write_text(
        'META = {"label": "PSNR", "better": "higher"}\ndef score(a, b, mask):\n    return 1'
    )
    joining()
    with pytest.raises(BenchError, match=r"For eval/psnr\.py, the digest of its code is"):
        planned()


@pytest.mark.parametrize("part", ["test", "inputs"])
def test_another_picture_is_refused_in_testing_and_marked_in_training(sender, receiver, part):
    rows = read_rows(sender / "results/demo/data/clinic/manifest/manifest.csv")
    file = next(row["file"] for row in rows if row["part"] == part)
    write_png(Path("photographs", file), shrink(draw_retina(99, 0, "left").image, 160))
    joining()
    if part == "test":
        with pytest.raises(BenchError, match="the pixels differ in 1 of the 3 originals of `test`"):
            run_here()
    else:
        run_here()
        assert "trained on other data: the pixels differ in 1 of" in (TABLES / "table1.md").read_text()


def test_pixels_may_be_rounded_differently(sender, tmp_path):
    original = sender / "results/demo/data/clinic/32px"
    path, random = shutil.copytree(original, tmp_path / "32px") / "test/low.npy", np.random.default_rng(0)
    low = np.load(path).astype(int)
    rounded = low + random.choice([-1, 0, 1], low.shape, p=[0.1, 0.8, 0.1])
    for changed, differs in ((rounded, False), (0.9 * low, True), (low[:, :, ::-1], True)):
        np.save(path, changed.clip(0, 255).astype(np.uint8))
        assert bool([*differences(summarise(tmp_path / "32px"), summarise(original), 32)]) == differs


def test_weights_run_on_a_new_test_set_unless_they_have_seen_it(sender, receiver):
    rows = read_rows(sender / "results/demo/data/clinic/manifest/manifest.csv")
    for patient in range(2):
        write_png(Path(f"new/{patient}.png"), shrink(draw_retina(99, patient, "left").image, 160))
    Path("data/new.yaml").write_text("kind: photographs\nfolder: new")
    joining("weights.zip", tests=["new"], variants={"twin": {"method": "toy"}}, methods=["twin"])
    run_here()
    assert steps_taken() == 4  # of the twin alone
    packed, twin, _ = read_rows(TABLES / "test_new.csv")
    assert packed["ssim"] == twin["ssim"] != "" and "weights.zip" in packed["pack"]

    joining("scores.zip", tests=["new"])
    run_here()
    assert [bool(row["ssim"]) for row in read_rows(TABLES / "test_new.csv")] == [False, True]

    # This site no longer has that training photograph, so only the pack can know its copy.
    file = Path("photographs", next(row["file"] for row in rows if row["part"] == "inputs"))
    PIL.Image.open(file).resize((140, 140), PIL.Image.LANCZOS).save("new/copy.jpg", quality=85)
    write_png(file, shrink(draw_retina(98, 0, "left").image, 160))
    joining("weights.zip", tests=["new"])
    with pytest.raises(BenchError, match=r"have learnt from 1 of the pictures .* such as copy\.jpg"):
        run_here()


def test_an_edited_method_is_not_run_with_a_packs_weights_and_a_harmless_edit_is_passed_on(
    sender, tmp_path, monkeypatch
):
    from fundusbench.cli.keep import keep

    monkeypatch.chdir(shutil.copytree(sender, tmp_path / "site"))
    edit(Path("methods/toy.py"), "START = 0.5", "START = 1 / 2")
    joining("weights.zip")
    plan = planned().plan
    assert not any(job.stage == "unpack_weights" for job in plan.jobs.values())
    assert "code or settings differ" in plan.notices[0]

    clinic_with(**SHARED)
    keep(["toy"], "a half is a half", {})
    with pytest.raises(BenchError, match="has not finished"):
        pack(Path("kept.zip"), False, {})
    run_here()
    pack(Path("kept.zip"), False, {})
    joining("kept.zip")
    run_here()
    assert "declared harmless (a half is a half)" in read_rows(TABLES / "table1.csv")[0]["remarks"]


def test_only_a_pack_is_overwritten(sender, receiver):
    Path("thesis.zip").write_text("years of work")
    with pytest.raises(BenchError, match="is no pack"):
        pack(Path("thesis.zip"), False, {})
    assert Path("thesis.zip").read_text() == "years of work"


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("pack.json", '"format":1', '"format":2', "upgrade fundusbench"),
        ("pack.json", "runs/toy.seed0", "runs/../../escaped", "may not use the name"),
        ("pack.json", '"table1"', '"../escaped"', "may not use the name"),
        ("pack.json", '"source":"scores"', '"source":"/tmp"', "may not use the name"),
        ("pack.json", '"name":"ssim"', '"name":"=cmd()"', "may not use the name"),
        ("pack.json", '"digits":4', '"digits":1000000000', "digits"),
        ("pack.json", '"layout"', "layout", "is damaged"),
        ("pack.json", '"label":"Toy"', r'"label":"\ud800"', "is damaged"),
        ("toy.seed0/scores/values.csv", "\n0.", "\n=0.", "other than numbers"),
        ("toy.seed0/scores/values.csv", "psnr\n", "psnr\n1,1\n", "does not fit its index"),
    ],
)
def test_a_bad_pack_is_refused_and_writes_nothing(sender, tmp_path, member, old, new, message):
    path = altered(
        sender,
        tmp_path / "bad.zip",
        lambda name, text: text.replace(old, new) if name.endswith(member) else text,
    )
    with pytest.raises(BenchError, match=message):
        tables(path, tmp_path / "deep/out", False)
    assert [*tmp_path.iterdir()] == [path]


def test_size_and_damage(sender, tmp_path, monkeypatch):
    (cut := tmp_path / "cut.zip").write_bytes((sender / "scores.zip").read_bytes()[:-200])
    monkeypatch.setattr(archive, "TEXT_LIMITS", (1, 2))
    large = altered(
        sender, tmp_path / "large.zip", lambda name, text: text + " " * 10**6 * (name == "images.json")
    )
    for path, message in ((cut, "cut off"), (large, "exceed 1 MB"), (tmp_path / "none.zip", "cannot read")):
        with pytest.raises(BenchError, match=message):
            tables(path, tmp_path / "out", False)


def test_a_packs_words_stay_text(sender, tmp_path):
    def change(name, text):
        return text.replace('"label":"Toy"', '"label":' + json.dumps("=\\input{x}")).replace(
            '"title":"fundusbench"', '"title":' + json.dumps("}\\input{x}")
        )

    tables(altered(sender, tmp_path / "odd.zip", change), tmp_path, False)
    for name in ("table1.tex", "references.bib"):
        assert "input" in (text := (tmp_path / name).read_text()) and "\\input" not in text
    assert read_rows(tmp_path / "table1.csv")[0]["label"].startswith("'=")


@given(st.floats(allow_nan=False))
def test_a_stored_number_is_exact_or_within_six_digits(value):
    assert float(number(repr(value), exact=True)) == value
    assert float(number(repr(value), exact=False)) == pytest.approx(value, rel=5e-6, abs=1e-300)


def test_labels_with_line_breaks_and_signs_stay_on_their_line():
    assert inert("a\r=1") == "a =1" and inert("\n=1") == "' =1"
    text = latex(Table("t", "Δ\r\r≥ χ", ["a"], []))
    assert r"\caption{$\Delta$  $\geq$ $\chi$}" in text


def test_a_file_in_a_setting_is_withheld_and_its_row_is_not_run_with_another(clinic):
    edit(Path("methods/toy.py"), "    late: float = 1\n", '    late: float = 1\n    curve: str = ""\n')
    secret = {"curve": "/home/ann/smith.txt"}
    rows = [{"method": "toy", "settings": {"curve": "/home/ann/jones.txt"}}]
    clinic_with(settings={"toy": secret}, tables={"curves": {"rows": rows}})
    run_here()
    pack(Path("theirs.zip"), True, {})
    with zipfile.ZipFile("theirs.zip") as file:
        everything = b"".join(map(file.read, file.namelist()))
    assert b"curve = (withheld)" in everything
    assert not any(word in everything for word in (b"/ann", b"smith", b"jones"))
    clinic_with(packs=["theirs.zip"])
    plan = planned().plan
    assert not any(job.stage == "unpack_weights" for job in plan.jobs.values())
    assert "withholds its setting 'curve'" in plan.notices[0]


def test_a_tasks_text_is_compared_although_it_is_withheld():
    first, second, here, there = without_paths(["r+g", "g+b", "/a/net.pt", "/b/net.pt"], disguised)
    assert first != second and "r+g" not in first and here == there == "(withheld)"


def test_real_photographs_and_lesions_join_unless_their_pairs_or_labels_differ(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drawn = {"patients": 4, "vessel_images": 1, "real": 1, "lesion_images": 1}
    chosen = {"methods": ["identity"], "metrics": ["ssim", "witness", "lesions"], "synthetic": drawn}
    chosen |= {"split": {"validation": 1, "test": 1}, "judge": {"samples": 16}}
    configure(tmp_path, **chosen)
    run_here()
    pack(Path("theirs.zip"), False, {})

    def joined(change):
        with zipfile.ZipFile("theirs.zip") as source, zipfile.ZipFile("changed.zip", "w") as target:
            change(images := json.loads(source.read("images.json")))
            for name in source.namelist():
                target.writestr(name, json.dumps(images) if name == "images.json" else source.read(name))
        configure(tmp_path, **chosen, packs=["changed.zip"])
        run_here()
        return (TABLES / "real.md").read_text()

    def swap(images):
        labels = images["idrid"]["test"]["averages"]
        labels["haemorrhages"], labels["hard_exudates"] = labels["hard_exudates"], labels["haemorrhages"]

    def witness(images):
        return images["deepdrid/registration"]["witness"]

    assert "§" in (text := joined(lambda images: None)) and "registered differently" not in text
    assert "registered differently" in joined(lambda images: witness(images)["averages"].clear())
    with pytest.raises(BenchError, match="other pairs of photographs"):
        joined(lambda images: witness(images).update(names="other"))
    with pytest.raises(BenchError, match="labels of haemorrhages"):
        joined(swap)


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("images.json", '"low":[', '"low":[1' + "0" * 400 + ",", "is not a usable pack: images.json"),
        ("model/provenance.json", '"kept_step":', '"kept_step":[],"was":', "`kept_step` is"),
        ("model/history.csv", "\n2,", "\nnan,", "steps of its"),
        ("toy.seed0/scores/values.csv", "ssim,psnr", "ssim,ssim", "a column twice"),
    ],
    ids=["averages", "phase", "steps", "columns"],
)
def test_damage_is_found_before_rows_join(sender, receiver, member, old, new, message):
    altered(sender, "bad.zip", lambda name, text: text.replace(old, new) if name.endswith(member) else text)
    joining("bad.zip")
    with pytest.raises(BenchError, match=message):
        run_here("packs/bad/results")


def test_scores_cannot_grow_without_limit_by_sharing_an_index(sender, tmp_path, monkeypatch):
    for limit, value, message in (
        ("archive.MOST_READ", 0, "scores exceed"),
        ("scores.MOST_LINES", 3, "lines"),
    ):
        with monkeypatch.context() as patch, pytest.raises(BenchError, match=message):
            patch.setattr(f"fundusbench.packs.{limit}", value)
            tables(sender / "scores.zip", tmp_path, False)


def test_the_published_pack_has_todays_measurements():
    """If not, see planning/same_scores.yaml."""
    with zipfile.ZipFile(REPOSITORY / "results/laptop/laptop.zip") as file:
        packed = json.loads(file.read("pack.json"))["protocol"]["measurements"]
    plan = Plan(load_config({"preset": "laptop", "methods": "identity"}))
    assert len(packed) > 10
    assert {name: measuring(plan, read_measurement(name)) for name in packed} == packed
