"""Data sets of real photographs and of lesions, from their descriptions to their tables."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import configure, edit, follow, planned, run_here
from hypothesis import given
from hypothesis import strategies as st

from fundusbench.data.sources.catalogue import Entry, Lesions, Real
from fundusbench.data.sources.leaks import People, keep_apart
from fundusbench.data.sources.split import Split, divide, divide_poor
from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.datasets import describe

DRAWN = {"patients": 8, "vessel_images": 2, "poor": 6, "real": 4, "lesion_images": 2}


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=4, max_size=30), st.integers(0, 9))
def test_poor_photographs_move_nobody_and_put_no_patient_on_both_sides(patients, seed):
    entries = [Entry(f"{n}g", f"{n}g", str(n)) for n in range(100, 112)]
    for number, (good, poor) in enumerate(patients):
        entries += [Entry(f"{number}g", f"{number}g", str(number))] * good
        entries += [Entry(f"{number}p", f"{number}p", str(number), quality="reject")] * poor
    split = Split(inputs=4, targets=4, validation=2, test=3, exact=False, seed=seed)
    divided = divide([entry for entry in entries if entry.quality == "good"], split)
    poor = divide_poor(entries, divided, seed, {"0"})
    assert keep_apart(divided + poor, People([]), {})[0] == divided + poor
    part_of = {entry.patient: entry.part for entry in divided}
    for entry in poor:
        assert part_of.get(entry.patient) in (
            None,
            {"poor_training": "inputs", "poor_test": "test"}[entry.part],
        )
        assert (entry.patient, entry.part) != ("0", "poor_test") or "0" in part_of
    wanted = [
        e for e in entries if e.quality != "good" and part_of.get(e.patient) not in ("targets", "validation")
    ]
    assert len(poor) == len(wanted)


def test_deepdrid_and_idrid_are_read_as_distributed(real_data):
    folders = {"deepdrid": str(real_data / "DeepDRiD"), "idrid": str(real_data / "IDRiD")}
    config = load_config({"folders": folders})
    entries = describe(config, "deepdrid", "real").entries()
    assert (len(entries), sum(entry.quality != "good" for entry in entries)) == (1600, 611)
    assert sum(entry.part == "test" for entry in entries) == 400 and all(entry.grade for entry in entries)
    assert len({entry.eye for entry in entries}) == 800
    assert next(entry.grade for entry in entries if entry.file.endswith("/56_r3.jpg")) == "1"
    entries = describe(config, "idrid", "lesions").entries()
    assert [sum(entry.part == part for entry in entries) for part in ("train", "test")] == [54, 27]
    assert sum(bool(entry.soft_exudates) for entry in entries) == 40


def real(folder, table, **keys):
    for name in "ab":
        (folder / f"{name}.png").touch()
    (folder / "t.csv").write_text(table)
    return Real(kind="real", folder=str(folder), tables=["t.csv"], **keys).entries()


def test_two_views_are_one_eye_only_within_a_patient(tmp_path):
    columns = {"patient": "id", "eye": "side"}
    assert len({each.eye for each in real(tmp_path, "image,id,side\na,1,L\nb,2,L", columns=columns)}) == 2
    assert len({each.eye for each in real(tmp_path, "image,id,side\na,1,L\nb,01,l", columns=columns)}) == 1


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("image,blur\na,3\nb,n/a", {"poor": {"blur": {"at_least": 2}}}, "line 3: blur is 'n/a'"),
        ("image,blur\na,1\nb,1", {"poor": {"blur": {"at_least": 2}}}, "no poor photograph"),
        ("image,l,r\na,1,2\nb,,1", {"columns": {"grade": ["l", "r"]}}, "line 2: l and r disagree"),
        ("image,dr\na,mild\nb,1", {"columns": {"grade": "dr"}}, "grade of a.png is 'mild'"),
        ("image,side\na,L\nb,L", {"columns": {"eye": "side"}}, "needs the patients"),
        ("image\na\nb", {"train": ["other.csv"]}, "not among `tables`"),
    ],
)
def test_a_faulty_description_of_real_photographs_is_refused(tmp_path, table, keys, message):
    with pytest.raises(BenchError, match=message):
        real(tmp_path, table, **keys)


def test_a_slip_in_a_masks_path_does_not_pass_for_healthy_eyes(tmp_path):
    for name in ("1.jpg", "2.jpg", "1_EX.tif"):
        (tmp_path / name).touch()

    def entries(template):
        test = {"image": "{id}.jpg", "lesions": {"hard_exudates": template}}
        return Lesions(kind="lesions", folder=str(tmp_path), test=test).entries()

    assert [entry.hard_exudates for entry in entries("{id}_EX.tif")] == ["1_EX.tif", ""]
    with pytest.raises(BenchError, match="no test masks like"):
        entries("{id}_EX.png")


def test_naming_a_folder_adds_its_tables_and_nothing_else(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"preset": "laptop", "eyeq": str(real_data / "eyeq"), "drive": str(real_data / "DRIVE")}
    given |= {"methods": "otre,identity", "ablation": None}
    before = set(planned(**given).plan.jobs)
    assert {"runs/identity/tasks/kid.eyeq_poor", "runs/identity/tasks/quality.eyeq_poor"} < before
    after = set(planned(**given, folders={"deepdrid": str(real_data / "DeepDRiD")}).plan.jobs)
    assert before < after and all("deepdrid" in name for name in after - before)
    shared = [name for name in after if name.startswith("data/deepdrid/") and "/features/" in name]
    assert len(shared) == 1 and "runs/identity/tasks/grading.deepdrid" in after


def test_real_photographs_reach_their_tables(tmp_path, monkeypatch):
    """With the documented score of a whole set, whose features also serve a grader."""
    monkeypatch.chdir(tmp_path)
    metrics = ["ssim", "witness", "lesions", "lesion_segmentation", "colour_gap", "own_grading"]
    changes = {"synthetic": DRAWN, "methods": ["identity", "clahe", "clean"], "metrics": metrics}
    changes |= {"judge": {"samples": 1200}, "split": {"validation": 4, "test": 4}}
    follow(
        tmp_path, "A score of a whole set", size=64, tasks={"lesion_segmentation": {"samples": 8}}, **changes
    )
    source = (Path(__file__).parents[1] / "eval/grading.py").read_text()
    source = source.replace('"dinov2",', '"colours",').replace('"dinov2_small"', "None")
    Path("eval/own_grading.py").write_text(source)
    run_here()
    table = pd.read_csv("results/demo/tables/table1.csv", index_col="method")
    identity, clahe, clean = (table.loc[name] for name in ("identity", "clahe", "clean"))
    assert identity["vessels_gained_deepdrid"] == 0 and identity["detail_agreement_deepdrid"] > 0.3
    assert identity["kept_untouched_idrid"] == clean["kept_degraded_idrid"] == pytest.approx(1)
    assert identity["faded_untouched_idrid"] == 0 < identity["faded_degraded_idrid"]
    assert (
        clahe["colour_gap_eyeq_poor_low"] < clahe["colour_gap_eyeq_poor"] != identity["colour_gap_eyeq_poor"]
    )
    assert -1 <= identity["kappa_fixed_poor_deepdrid"] <= 1 and 0 < clean["ap_haemorrhages_idrid"] < 1
    assert pd.isna(clean["detail_agreement_deepdrid"])  # a real photograph has no clean original
    lesions = pd.read_csv("results/demo/runs/identity/tasks/lesions.idrid/lesions.csv")
    count = (lesions["state"] == "untouched").sum()
    assert f"Counts: Contrast kept, untouched {count};" in Path("results/demo/tables/lesions.md").read_text()

    shutil.rmtree("results/demo/runs/clahe")
    assert not [name for name in run_here() if name.startswith("data/")]


def test_outputs_from_elsewhere_need_not_cover_the_real_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("eyeq", "drive"):
        Path("theirs", name).mkdir(parents=True)
    external = {"theirs": {"outputs": "theirs"}}
    configure(tmp_path, synthetic=DRAWN, methods=["theirs"], metrics=["witness"], external=external)
    assert "runs/theirs/tasks/witness.deepdrid" not in planned().plan.jobs
    Path("theirs/deepdrid").mkdir()
    assert "runs/theirs/tasks/witness.deepdrid" in planned().plan.jobs


def test_a_preset_runs_on_data_with_too_few_poor_photographs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/clinic.yaml").write_text(
        "kind: photographs\nfolder: .\ntables: [t.csv]\ncolumns: {patient: id, quality: quality}"
    )
    rows = [(f"{n}g", n, "good") for n in range(40)] + [(f"{n}p", n, "reject") for n in range(5)]
    Path("t.csv").write_text("\n".join(["image,id,quality", *(",".join(map(str, row)) for row in rows)]))
    for name, _, _ in rows:
        Path(f"{name}.png").touch()
    given = {"photographs": "clinic", "metrics": "kid", "split": {"test": 2, "validation": 2}}
    plan = planned(**given).plan
    assert len({each.patient for each in plan.data.expected if each.part == "poor_test"}) < 2
    assert not [name for name in plan.jobs if "clinic_poor" in name or "isecret" in name]
    assert "leaving out isecret. I-SECRET trains on real usable photographs" in " ".join(plan.notices)
    with pytest.raises(BenchError, match="I-SECRET trains on real usable"):
        planned(**given, methods="isecret")


def test_planning_expects_no_more_poor_photographs_than_the_split_takes(tmp_path, monkeypatch):
    monkeypatch.chdir(configure(tmp_path, photographs="clinic", metrics="kid", methods="identity"))
    Path("data").mkdir()
    Path("data/clinic.yaml").write_text(
        "kind: photographs\nfolder: .\ntables: [t.csv]\ncolumns: {quality: quality}"
    )
    qualities = ["good"] * 20 + ["reject"] * 8
    Path("t.csv").write_text("image,quality\n" + "".join(f"{n},{q}\n" for n, q in enumerate(qualities)))
    for number in range(len(qualities)):
        Path(f"{number}.png").touch()
    assert "data/clinic_poor/32px" in planned().plan.jobs
    assert "data/clinic_poor/32px" not in planned(split={"poor": 1}).plan.jobs  # one gives no interval


def test_a_method_from_elsewhere_never_gets_the_lesions_originals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    external = {"theirs": {"enhance": "cp -r {input}/. {output}"}}
    configure(tmp_path, synthetic=DRAWN, methods=["theirs"], metrics=["lesions"], external=external)
    assert not [name for name in planned().plan.jobs if name.endswith("idrid") and "data/" not in name]


def test_a_methods_own_epochs_are_not_mistaken_for_the_loops(clinic):
    edit(Path("methods/toy.py"), "    late: float", "    epochs: int = 3\n    late: float")
    with pytest.raises(BenchError, match="`epochs` is a setting of the shared loop"):
        planned()
