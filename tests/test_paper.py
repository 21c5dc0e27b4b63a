"""docs/paper.md, followed from an empty folder with a pack."""

import contextlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from helpers import REPOSITORY, TINY, fundusbench, planned, run_here
from typer.testing import CliRunner

from fundusbench.cli.app import app
from fundusbench.planning.config import merged
from fundusbench.planning.session import Session
from fundusbench.util.files import read_rows

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs/paper.md").read_text(), re.DOTALL)
RESULTS = Path("results/laptop")


def tiny_laptop():
    """The working folder's own `laptop` draws its retinas."""
    preset = {"extends": "demo", "metrics": ["ssim", "psnr", "cost"], "methods": ["otre", "identity"]}
    preset["settings"] = {"otre": {"samples": 16}}
    preset["sweep"] = {"methods": {"otre": {}}}  # as the real one sweeps the baselines
    (folder := Path("config/presets")).mkdir(parents=True)
    (folder / "laptop.yaml").write_text(yaml.safe_dump(merged(TINY, preset)))


def command(*words):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output


def trainings(names):
    return {name for name in names if name.endswith(("/model", "/first_phase")) or "segmenters/" in name}


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    with contextlib.chdir(theirs := tmp_path_factory.mktemp("theirs")):
        tiny_laptop()
        run_here(preset="laptop")
        command("pack", "laptop.zip", "--preset", "laptop")
    with contextlib.chdir(folder := tmp_path_factory.mktemp("mine")):
        shutil.copy(theirs / "laptop.zip", folder)
        tiny_laptop()
        done = []
        for kind, text in BLOCKS:
            if kind in ("python", "yaml"):
                path = Path(text.split()[1] if text.startswith("# ") else "config/config.yaml")
                path.parent.mkdir(exist_ok=True)
                with path.open("a") as file:
                    file.write(text)
            elif kind == "latex":
                Path("paper.tex").write_text(text)
            elif (words := shlex.split(text)[1:])[0] == "sweep":  # Snakemake would start Python for each job
                swept = {"sweeping": words[2] if words[1:] else "all"}
                done += run_here(*Session.start(swept, False).plan.jobs, **swept)
                assert "mine_best: {method: mine" in fundusbench(folder, *words)
            elif words == ["run"]:
                done += run_here(*(name for name in planned().plan.jobs if name.startswith("runs/")))
                fundusbench(folder, *words, RESULTS / "tables/parts.tex")
                done += run_here("figures")
            else:
                command(*words)
    return folder, done


def test_the_tables_and_figure_are_made_and_no_baseline_trains(followed, monkeypatch):
    folder, done = followed
    monkeypatch.chdir(folder)
    assert all(re.match(r"runs/(mine|plain|with_)", name) for name in trainings(done))
    assert len([*Path("results/models").glob("[!.]*")]) == 2 + 3 + 1  # the sweep's, and each ablation's
    assert len(read_rows(RESULTS / "sweeps/mine.csv")) == 3

    tables = {path.stem: read_rows(path) for path in (RESULTS / "tables").glob("*.csv")}
    assert [row["label"] for row in tables["parts"]] == ["Baseline", "'+ gain", "'+ SSIM loss", "Full"]
    assert [row["parameters"] for row in tables["widths"]] == [str(76 * 8 + 603), str(76 * 16 + 1203)]
    assert [row["method"] for row in tables["main"]] == ["identity", "otre", "mine"]
    assert tables["main"][1]["ssim"] == read_rows(Path("baselines/table1.csv"))[0]["ssim"]
    tested = {(row["table"], row["a"], row["b"]) for row in tables["comparisons"] if row["p"]}
    assert {
        ("main", "otre", "mine"),
        ("parts", "plain", "mine"),
        ("widths", "mine.width=8", "mine"),
    } <= tested
    assert (RESULTS / "figures/figure2.png").exists() and "What each part contributes" in (
        RESULTS / "report.html"
    ).read_text()

    command("tables", "mine.zip", "again")
    assert Path("again/parts.tex").read_text() == (RESULTS / "tables/parts.tex").read_text()


def test_references_are_those_that_the_run_used(followed):
    text = (followed[0] / RESULTS / "tables/references.bib").read_text()
    assert set(re.findall(r"@\w+\{(\w+),", text)) == {
        "fundusbench",
        "mine",
        "otre",
        "degradation",
        "ssim",
        "psnr",
    }
    assert "author = {{The fundusbench contributors}}" in text and "author = {Your Name}" in text


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("bibtex")), reason="needs LaTeX")
def test_the_paper_compiles_with_every_built_in_reference(followed):
    from fundusbench.planning.references import CATALOGUE
    from fundusbench.report.references import Reference, bibliography
    from fundusbench.util.validation import read_yaml

    folder = followed[0]
    ours = (folder / (path := RESULTS / "tables/references.bib")).read_text()
    others = {key: Reference(**each) for key, each in read_yaml(CATALOGUE).items() if f"{{{key}," not in ours}
    (folder / "all.bib").write_text(ours + bibliography(others, "demo"))
    text = (folder / "paper.tex").read_text().replace(str(path.with_suffix("")), "all")
    (folder / "all.tex").write_text(text.replace(r"\bibliographystyle", r"\nocite{*}\bibliographystyle"))
    latex = ["pdflatex", "-halt-on-error", "all"]
    for words in (latex, ["bibtex", "all"], latex, latex):
        subprocess.run(words, cwd=folder, check=True, stdin=subprocess.DEVNULL)
    assert "undefined" not in (folder / "all.log").read_text(errors="replace")
