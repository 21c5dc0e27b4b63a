"""Tiny runs of the whole workflow."""

import hashlib
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from helpers import (
    METHODS,
    TINY,
    call,
    checkout,
    configure,
    edit,
    fundusbench,
    run_here,
    scheduled,
    snakemakes_log,
)

AWKWARD = r"=a_b & <c> </script> 50% {x} | $y$ \z"
EVERYTHING = ["ssim", "psnr", "others"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Every measurement, in a checkout whose path has a space, with an awkward label."""
    folder = checkout(tmp_path_factory.mktemp("a run"))
    configure(
        folder,
        methods=["tpot", "identity", "clean"],
        metrics=EVERYTHING,
        ablation={"values": [0, 1]},
        degradations=2,
    )
    edit(folder / "methods/tpot.py", '"TPOT"', repr(AWKWARD))
    call(folder, "snakemake", "--cores", "all")
    return folder


def test_the_tables_have_their_rows_and_columns(finished):
    table1, table2 = (pd.read_csv(finished / f"results/demo/tables/table{number}.csv") for number in (1, 2))
    assert list(table1)[:7] == ["method", "ssim", "psnr", "auc", "pr", "f1", "sp"]
    assert list(table2)[:3] == ["lambda_topo", "ssim", "psnr"]
    assert (list(table1["method"]), list(table2["lambda_topo"])) == (["tpot", "identity", "clean"], [0, 1])
    for column in ("ssim", "psnr_fov", "auc", "cldice", "betti1_error", "dark_lesions", "psnr_shifted"):
        assert table1[column].between(table1[f"{column}_low"], table1[f"{column}_high"]).all()
        assert table2[column][1] == table1[column][0]
    assert (table1["ssim"][2], table1["psnr"][2], table1["parameters"][1]) == (1, 100, 0)
    scores = pd.read_csv(finished / "results/demo/runs/identity/scores/scores.csv")
    assert (len(scores), scores["ssim"].mean()) == (6, pytest.approx(table1["ssim"][1]))
    text = (finished / "results/demo/tables/table1.md").read_text()
    assert all(words in text for words in ("Preset demo", "drawn retinas", "samples", "no winner"))
    assert "0.9417" in (finished / "results/demo/tables/published.md").read_text()


def test_provenance_lies_beside_every_result(finished):
    folders = {path.parent for path in (finished / "results/demo/runs").rglob("*.csv")}
    for folder in folders:
        record = json.loads((folder / "provenance.json").read_text())
        assert all(record[key] for key in ("settings", "code", "inputs", "checksum", "versions", "hardware"))
        assert (finished / "results/demo/logs" / f"{record['name']}.log").exists()
    model = json.loads((finished / "results/demo/runs/tpot.seed0/model/provenance.json").read_text())
    assert model["settings"]["seed"] == 0 and model["training_seconds"] > 0 and "torch" in model["versions"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile_and_labels_stay_text(finished, tmp_path):
    tables = "".join(
        path.read_text() + r"\clearpage" for path in (finished / "results/demo/tables").glob("*.tex")
    )
    (tmp_path / "all.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}" + tables + r"\end{document}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )
    assert r"=a\_b \& \textless{}c\textgreater{}" in tables
    assert pd.read_csv(finished / "results/demo/tables/table1.csv")["label"][0] == "'" + AWKWARD


def test_the_report_and_its_figures_are_written(finished):
    """test_report.py uses the page in a browser."""
    page = (finished / "results/demo/report.html").read_text()
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", page)
    assert page.count("</script>") == 1 and "&lt;/script&gt;" in page
    for name in ("figure2", "figure1c", "degradations"):
        assert (finished / f"results/demo/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (finished / f"results/demo/figures/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_second_run_does_nothing_and_forcing_trains_nothing(finished):
    assert "Nothing to be done" in call(finished, "snakemake", "--cores", "all")
    model, scores = "results/demo/runs/tpot.seed0/model", "results/demo/runs/identity/scores"
    before = [(finished / each / "provenance.json").read_text() for each in (model, scores)]
    output = call(finished, "snakemake", "--cores", "all", "--force", model, scores, "-p")
    after = [(finished / each / "provenance.json").read_text() for each in (model, scores)]
    assert before[0] == after[0]
    assert before[1] != after[1]
    assert "not trained again" in (finished / "results/demo/logs/runs/tpot.seed0/model.log").read_text()
    assert f"train {model} --data results/demo/data/eyeq/training/32px --real  --segmenter results/" in output


def test_the_rule_graph_shows_the_real_dependencies(finished):
    graph = call(finished, "snakemake", "--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph)}
    assert {a for a, b in edges if b == "all"} == {"tables", "write_report"}
    assert {a for a, b in edges if b == "train"} == {"training_set", "segmenter", "train"}
    assert {a for a, b in edges if b == "enhance"} == {"test_set", "probe", "train"}


def test_train_s_resources_cover_the_first_phase(tmp_path):
    output = fundusbench(
        configure(tmp_path), "run", "models", "--dry-run", "--set-resources", "train:mem_mb=1234"
    )
    assert sorted(re.findall(r"phase=(\w+)\n.*\n.*mem_mb=1234", output)) == ["first_phase", "model"]


def test_every_method_reaches_table_1_and_the_same_seed_gives_the_same_scores(
    finished, tmp_path, random_trunks
):
    fundusbench(configure(tmp_path, methods=METHODS), "run", "results/demo/tables/table1.csv")
    again, first = (
        pd.read_csv(folder / "results/demo/tables/table1.csv", index_col="method")
        for folder in (tmp_path, finished)
    )
    assert sorted(again.index) == sorted(METHODS)
    assert again["ssim"].nunique() == len(METHODS)
    pd.testing.assert_frame_equal(
        again.loc[first.index, TINY["metrics"]], first[TINY["metrics"]], check_exact=True
    )


def test_a_code_change_is_noticed_even_without_snakemakes_records(tmp_path):
    folder, table = configure(checkout(tmp_path), methods=["identity"]), "results/demo/tables/table1.csv"
    call(folder, "snakemake", "--cores", "all", table)
    before = pd.read_csv(folder / table)["psnr"][0]
    shutil.rmtree(folder / ".snakemake")
    edit(folder / "eval/psnr.py", "return psnr(", "return 1 + psnr(")
    call(folder, "snakemake", "--cores", "all", table)
    assert scheduled(snakemakes_log(folder)) == {"runs/identity/scores", "tables"}
    assert pd.read_csv(folder / table)["psnr"][0] == pytest.approx(before + 1)

    shutil.rmtree(folder / ".snakemake")
    configure(folder, methods=["identity"], synthetic={"patients": 9})  # a job with no other job before it
    assert {"data/synthetic", "tables"} <= scheduled(call(folder, "snakemake", "--dry-run", table))


def test_a_compute_node_reads_the_saved_plan_and_not_the_data(clinic):
    run_here()
    plan = max((clinic / ".snakemake/fundusbench/plans").iterdir(), key=os.path.getmtime)
    shutil.rmtree("photographs")
    shutil.rmtree(scores := "results/demo/runs/toy.seed0/scores")
    as_on_a_node = ["--mode", "subprocess", "--allowed-rules", "score", "--force", scores]
    fundusbench(clinic, "run", *as_on_a_node, FUNDUSBENCH_PLAN=plan)
    assert (clinic / scores / "scores.csv").exists()


def test_setup_notices_other_weights_in_the_cache(tmp_path):
    (weights := tmp_path / "resnet18.safetensors").write_text("one")
    configure(tmp_path, methods=["context_ot"])
    for content in ("one", "another"):
        weights.write_text(content)
        fundusbench(tmp_path, "run", "setup", FUNDUSBENCH_CACHE=tmp_path)
        recorded = (tmp_path / "results/demo/pretrained/resnet18/sha256.txt").read_text()
        assert recorded.strip() == hashlib.sha256(content.encode()).hexdigest()
