"""Presets that extend others, variants, and sweeps."""

from pathlib import Path

import pytest
import torch
import yaml
from helpers import clinic_with, planned, run_here, steps_taken
from scipy import stats

from fundusbench.cli.forecast import method_work
from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.session import Session
from fundusbench.util.files import read_rows

SWEEP = {
    "settings": {"samples": 4},
    "methods": {"toy": {"grid": {"learning_rate": [0.001, 0.2]}, "candidates": [{}, {"strength": 0.5}]}},
}


def test_a_preset_extends_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (presets := Path("config/presets")).mkdir(parents=True)
    (presets / "a.yaml").write_text("extends: laptop\nseeds: [4]\nsettings: {ott: {samples: 7}}")
    (presets / "b.yaml").write_text("extends: a\nsize: 64")
    ours, laptop = load_config({"preset": "b"}), load_config({"preset": "laptop"})
    assert (ours.size, ours.seeds, ours.split, ours.results) == (64, [4], laptop.split, Path("results/b"))
    assert ours.settings["ott"] == {**laptop.settings["ott"], "samples": 7}
    for text, message in (("b", "b → a → b"), ("lapto", "a.yaml: extends: .*did you mean `laptop`")):
        (presets / "a.yaml").write_text(f"extends: {text}")
        with pytest.raises(BenchError, match=message):
            load_config({"preset": "b"})


def test_variants_inherit_settings_and_share_models_and_first_phases(clinic):
    variants = {
        "soft": {"method": "toy", "label": "Soft", "settings": {"strength": 0.5}},
        "soft_fast": {"method": "soft", "settings": {"learning_rate": 0.1, "flips": False}},
    }
    clinic_with(variants=variants, methods=["toy", "soft", "soft_fast"], settings={"toy": {"late": 3}})
    jobs = planned().plan.jobs
    settings = jobs["runs/soft_fast.seed0/enhanced/clinic"].request["settings"]
    assert [settings[key] for key in ("late", "strength", "learning_rate", "flips")] == [3, 0.5, 0.1, False]

    clinic_with(variants=variants, methods=["soft_fast"])
    assert [work.name for work in method_work(planned(), torch.device("cpu"))] == ["toy"]  # for `check`

    clinic_with(variants=variants, methods=["toy", "soft"])
    run_here()
    assert steps_taken() == 0  # only inference differs
    rows = read_rows(Path("results/demo/tables/table1.csv"))
    assert [(row["method"], row["label"]) for row in rows] == [("toy", "Toy"), ("soft", "Soft")]
    assert rows[0]["ssim"] != rows[1]["ssim"]

    variants = {
        "late": {"method": "tpot", "settings": {"lambda_topo": 3}},
        "early": {"method": "tpot", "settings": {"widths": [4, 4, 8]}},
    }
    clinic_with(variants=variants, methods=["tpot", "late", "early"])
    jobs = planned().plan.jobs
    own, late, early = (
        jobs[f"runs/{name}.seed0/model"].inputs["first_phase"] for name in ("tpot", *variants)
    )
    assert own == late != early
    assert jobs[early[0]].request["settings"]["widths"] == [4, 4, 8]


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"toy": {"method": "clahe"}}, "a method has that name"),
        ({"a": {"method": "b"}, "b": {"method": "a"}}, "variant of itself"),
        ({"a": {"method": "toi"}}, "did you mean `toy`"),
        ({"a": {"method": "toy", "settings": {"strenght": 1}}}, "did you mean `strength`"),
    ],
)
def test_a_wrong_variant_is_explained(clinic, variants, message):
    clinic_with(variants=variants, methods=list(variants))
    with pytest.raises(BenchError, match=message):
        planned()


def test_a_sweep_plans_nothing_on_test_photographs(clinic):
    clinic_with(sweep=SWEEP, metrics=["ssim", "audit", "segmentation"], degradations=2)
    jobs = planned(sweeping="all").plan.jobs.values()
    assert {job.stage for job in jobs} == {"prepare", "degrade", "train", "enhance", "score"}
    parts = {part["part"] for job in jobs if job.stage == "degrade" for part in job.request["parts"].values()}
    assert parts == {"inputs", "targets", "validation"}


def test_a_sweep_ranks_what_has_finished_and_prints_a_variant(clinic, capsys):
    clinic_with(sweep=SWEEP)
    *others, last = [name for name, job in planned(sweeping="toy").plan.jobs.items() if job.stage == "score"]
    run_here(*others[1:], last, sweeping="toy")
    Session.start({"sweeping": "toy"}, False).rank()
    assert "{learning_rate: 0.001} (not finished)" in capsys.readouterr().out

    run_here(others[0], sweeping="toy")
    assert steps_taken() == 2 * 2  # `strength` needs no training of its own
    Session.start({"sweeping": "toy"}, False).sign_off()  # Snakemake may rerun a job that holds
    *ranked, baseline = read_rows(Path("results/demo/sweeps/toy.csv"))
    assert [row["rank"] for row in ranked] == ["1", "2", "3", "4"]
    assert baseline["method"] == "identity"
    assert [row["ssim"] for row in ranked] == sorted((row["ssim"] for row in ranked), reverse=True)
    whole = next(row for row in ranked if "strength" not in row["settings"])
    history = read_rows(Path("results/demo/runs", whole["runs"], "model/history.csv"))
    assert float(whole["ssim"]) == pytest.approx(max(float(row["validation"]) for row in history), abs=0.01)

    _, printed = capsys.readouterr().out.split("config.yaml:\n")
    best = yaml.safe_load(printed.partition("See ")[0])["variants"]["toy_best"]
    assert best["method"] == "toy"
    assert best["settings"] | {"samples": 4} == yaml.safe_load(ranked[0]["settings"])


def test_a_table_of_ones_own(clinic):
    Path("data/hazy.yaml").write_text("kind: test\nlabel: Hazy\ndegradation: haze2")
    table = {
        "caption": "Each part & its 100%",
        "label": "tab:mine",
        "groups": {
            "None": ["identity"],
            "Ours": [
                {"method": "toy", "settings": {"strength": 0.2}},
                {"method": "soft", "label": "+ A"},
                "toy",
            ],
        },
        "columns": ["hazy.psnr", {"column": "ssim", "label": "Likeness", "digits": 2}],
    }
    variants = {"soft": {"method": "toy", "settings": {"strength": 0.5}}}
    clinic_with(
        tests=["hazy"],
        variants=variants,
        tables={"parts": table},
        methods=["toy", "identity"],
        degradations=1,
    )
    done = run_here()
    assert steps_taken() == 0
    assert {name.split("/", 2)[2] for name in done if name.startswith("runs/soft.seed0/sc")} == {
        "scores",
        "scores.hazy",
    }

    folder = Path("results/demo/tables")
    rows = read_rows(folder / "parts.csv")
    assert [row["label"] for row in rows] == ["No enhancement", "Toy, strength = 0.2", "'+ A", "Toy"]
    assert list(rows[0])[:3] == ["method", "hazy.psnr", "ssim"]
    assert [row["method"] for row in read_rows(folder / "table1.csv")] == ["toy", "identity"]
    assert rows[3]["hazy.psnr"] == read_rows(folder / "test_hazy.csv")[0]["psnr"]
    text = (folder / "parts.tex").read_text()
    assert "\\caption{Each part \\& its 100\\%}\n\\label{tab:mine}" in text
    assert "Method & PSNR, Hazy $\\uparrow$ & Likeness" in text
    assert text.index("{None}") < text.index("No enh") < text.index("{Ours}") < text.index("+ A")

    tests = [row for row in read_rows(folder / "comparisons.csv") if row["table"] == "parts"]
    (test,) = (
        row for row in tests if (row["column"], row["a"], row["b"]) == ("ssim", "toy.strength=0.2", "soft")
    )
    a, b = (
        [float(row["ssim"]) for row in read_rows(Path(f"results/demo/runs/{run}.seed0/scores/scores.csv"))]
        for run in ("toy.strength=0.2", "soft")
    )
    assert len(tests) == 2 * 6
    assert float(test["p"]) == pytest.approx(stats.ttest_rel(a, b).pvalue)
    assert {path.stem for path in folder.glob("*.md")} <= {path.stem for path in folder.glob("*.csv")}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"table1": {"rows": ["toy"]}}, "choose another"),
        ({"a": {"rows": ["toi"]}}, "did you mean `toy`"),
        ({"a": {"rows": ["toy"], "columns": ["sim"]}}, "did you mean `ssim`"),
        ({"a": {"rows": ["toy", {"method": "toy", "settings": {"strength": 1}}]}}, "same settings"),
        ({"a": {"rows": ["toy"], "label": "x}\\input{y"}}, "tables.a.label"),
        ({"a": {}}, "either `rows` or `groups`"),
    ],
)
def test_a_wrong_table_is_explained(clinic, tables, message):
    clinic_with(tables=tables)
    with pytest.raises(BenchError, match=message):
        planned()


def test_table_2_has_its_own_seeds_unless_the_user_chooses_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ablation = {"method": "tpot", "setting": "lambda_topo", "values": [0, 1], "seeds": [3, 4]}
    jobs = planned(methods=["tpot", "otre"], ablation=ablation).plan.jobs
    assert {name.split("/")[1] for name in jobs if name.endswith("/model")} == {
        "otre.seed0",
        *(f"tpot{varied}.seed{seed}" for varied in ("", ".lambda_topo=0") for seed in (3, 4)),
    }
    for chosen, seeds in (({}, [0, 1, 2]), ({"seeds": 7}, [7]), ({"ablation": {"values": [1]}}, [0])):
        assert load_config({"preset": "laptop", **chosen}).seeds_of("tpot") == seeds
