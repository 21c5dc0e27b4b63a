"""What is planned, what is refused, and what a change reruns."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from helpers import TRAINED, call, checkout, configure, edit, fundusbench, scheduled

from benchmarks.commands import eyeq_stand_ins
from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.plan import Plan
from fundusbench.planning.tables import plan_tables

KEYS = """
import json, runpy, sys
runpy.run_path("workflow/launch.py")
from fundusbench.planning.session import Session
session = Session(json.loads(sys.argv[1]), False, True, lambda: False, False)
assert not {"torch", "pandas", "numpy"} & set(sys.modules)
print(json.dumps({job.name: job.key for job in session.wanted}))
"""


def keys(folder, **config):
    return json.loads(subprocess.check_output([sys.executable, "-c", KEYS, json.dumps(config)], cwd=folder))


def stand_ins(folder, patients, test_labels=True):
    """Empty files under the names of EyeQ and DRIVE."""
    eyeq_stand_ins(folder / "data/eyeq", patients)
    for number in range(1, 41):
        part = "test" if number <= 20 else "training"
        names = [f"images/{number:02}_{part}.tif", f"mask/{number:02}_{part}_mask.gif"]
        for name in names + [f"1st_manual/{number:02}_manual1.gif"] * (test_labels or number > 20):
            (path := folder / "data/DRIVE" / part / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return folder


def test_a_dry_run_of_the_paper_preset_lists_every_job(tmp_path):
    output = fundusbench(stand_ins(tmp_path, 8409), "run", "--preset", "paper", "--dry-run")
    assert "preset `paper`" in "".join(output.splitlines()[:3])
    jobs = scheduled(output)
    kinds = Counter(job.rpartition("/")[2] for job in jobs)
    runs = 3 * (len(TRAINED) + 3)
    assert (kinds["trunk"], kinds["model"], kinds["enhanced"], kinds["scores"]) == (
        3,
        runs,
        runs + 3,
        runs + 3,
    )
    assert kinds["segmentation.drive"] == kinds["topology.drive"] == kinds["audit.probes"] == runs + 3
    assert {
        "pretrained/vgg19",
        "pretrained/vgg16",
        "pretrained/resnet34",
        "data/eyeq/512px",
        "tables",
        "report",
    } <= jobs
    assert len(re.findall(r"rule train:.*?gpu=(\d)", output, re.DOTALL)) == runs
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"preset": "papr"}, "unknown preset `papr`: did you mean `paper`"),
        ({"methods": "tpot,ottre"}, "unknown method `ottre`"),
        ({"seed": 1}, "unknown setting `seed`: did you mean `seeds`"),
        ({"settings": {"tpot": {"lambda_topology": 1}}}, "tpot: unknown setting `lambda_topology`"),
        ({"settings": {"tpot": {"samples": -1}}}, "`samples` is -1"),
        ({"settings": {"tpod": {}}}, "unknown method `tpod`"),
        ({"settings": {"cofenet": {"pretrained": "resnet99"}}}, "unknown pretrained network"),
        ({"degradation": {"code": 112}}, "`degradation.code` is"),
        ({"eyeq": "somewhere"}, "draws its own retinas"),
        ({"preset": "laptop", "eyeq": "nowhere"}, "there is no folder nowhere. Set `eyeq`"),
        ({"preset": "paper"}, "has 200 good photographs, and `split` needs 16,517"),
        ({"preset": "laptop"}, "lacks the test label test/1st_manual/01_manual1.gif.*original release"),
        ({"external": {"mine": {"outputs": "nowhere"}}}, "external.mine.outputs: there is no folder"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, monkeypatch, config, message):
    monkeypatch.chdir(stand_ins(tmp_path, 100, test_labels=False))
    with pytest.raises(BenchError, match=message):
        plan_tables(Plan(load_config(config)))


def test_a_refusal_has_no_traceback_and_starts_no_job(tmp_path):
    assert "unknown method `nope`" in fundusbench(tmp_path, "run", "--methods", "nope", status=None)
    assert not (tmp_path / "results").exists()


def test_configs_as_editors_save_them(tmp_path, monkeypatch):
    monkeypatch.chdir(configure(tmp_path))
    text = "\ufeffseeds: 1, 2\r\ndegradation: {code: 011}\r\n"
    text += "training:\r\n  samples: 1e3\r\nsettings:\r\n  tpot: {learning_rate: 2e-4}\r\n"
    (tmp_path / "config/config.yaml").write_bytes(text.encode())
    plan = Plan(load_config({}))
    settings = plan.method_settings(plan.methods["tpot"], {})
    assert plan.config.degradation.code == "011"
    assert (plan.config.seeds, settings["learning_rate"], settings["samples"]) == ([1, 2], 0.0002, 1000)
    (tmp_path / "config/config.yaml").write_text("seeds: [0]\nsplit:\n\ttest: 5\n")
    with pytest.raises(BenchError, match=r"config\.yaml, line 3"):
        load_config({})


@pytest.fixture
def project(tmp_path):
    return checkout(tmp_path)


def changed(before, after):
    return {name for name in after if before.get(name) != after[name]}


def retrained(before, after):
    return {name.split("/")[1].split(".")[0] for name in changed(before, after) if name.endswith("/model")}


def test_comments_labels_and_plotting_code_retrain_nothing(project):
    before = keys(project)
    edit(
        project / "src/fundusbench/training/loop.py",
        "REPORT_SECONDS = 30",
        "REPORT_SECONDS = (30)  # a comment",
    )
    edit(project / "methods/tpot.py", '"""TPOT: ', '"""Another docstring: ')
    assert keys(project) == before
    edit(project / "src/fundusbench/report/plots.py", "#1a66c9", "#000000")
    assert changed(before, keys(project)) == {"figures"}
    edit(project / "methods/tpot.py", '"label": "TPOT"', '"label": "Ours"')
    edit(project / "eval/segmentation.py", '"label": "AUC"', '"label": "Area"')
    assert changed(before, keys(project)) == {"tables", "figures"}
    assert changed(keys(project), keys(project, threads=2, device="cpu", slurm={"account": "a"})) == set()


@pytest.mark.parametrize(
    ("file", "old", "new", "methods"),
    [
        ("methods/otre.py", "    pass", "    extra = 1", {"otre"}),
        ("src/fundusbench/topology.py", "= 0.03", "= 0.04", {"tpot"}),
        ("src/fundusbench/nn/critic.py", "0.2", "0.1", {"tpot", "otre", "ott", "wgan", "context_ot"}),
        ("src/fundusbench/data/degradation/cofenet.py", "0.262", "0.263", set(TRAINED)),
        ("eval/ssim.py", "return ssim(", "return -ssim(", set()),
    ],
)
def test_an_edit_retrains_only_what_reaches_it(project, file, old, new, methods):
    before = keys(project)
    edit(project / file, old, new)
    after = keys(project)
    assert retrained(before, after) == methods
    assert before["tables"] != after["tables"]


def test_a_setting_reruns_only_what_depends_on_it(project):
    before = keys(project)
    assert retrained(before, keys(project, settings={"ott": {"lambda_transport": 1}})) == {"ott"}
    assert retrained(before, after := keys(project, segmenter={"width": 6})) == {"tpot", "cofenet"}
    assert after["runs/tpot.seed0/trunk"] == before["runs/tpot.seed0/trunk"]
    late = changed(before, keys(project, settings={"tpot": {"patch_size": 33}}))
    assert "runs/tpot.seed0/model" in late and "runs/tpot.seed0/trunk" not in late
    assert sum(name.endswith("/trunk") for name in before) == 1


def test_a_new_method_or_metric_changes_no_other_model(project):
    before = keys(project)
    fundusbench(project, "new-method", "mine")
    (project / "eval/other.py").write_text((project / "eval/psnr.py").read_text())
    after = keys(project)
    assert retrained(before, after) == {"mine"}
    assert not any("/tasks/" in name for name in changed(before, after) if "mine" not in name)


@pytest.mark.parametrize(("file", "reruns"), [("net.py", True), ("ops/warp.CU", True), ("train.log", False)])
def test_a_command_reruns_when_its_watched_source_changes(project, file, reruns):
    (project / "mine/ops").mkdir(parents=True)
    configure(project, methods=["mine"], external={"mine": {"enhance": "true", "watch": ["mine"]}})
    before = keys(project)
    (project / "mine" / file).write_text("changed")
    assert ("runs/mine/enhanced" in changed(before, keys(project))) == reruns


def test_changed_data_is_noticed(project):
    before = keys(stand_ins(project, 100), preset="laptop")
    os.utime(project / "data/DRIVE/training/1st_manual/21_manual1.gif", (0, 0))
    assert retrained(before, before := keys(project, preset="laptop")) == {"tpot", "cofenet"}
    (project / "data/eyeq/train/0_left.jpeg").write_text("other bytes")
    assert retrained(before, before := keys(project, preset="laptop")) == set(TRAINED)
    edit(project / "data/eyeq/Label_EyeQ_test.csv", "1_left.jpeg,0,0", "1_left.jpeg,0,3")
    assert retrained(before, keys(project, preset="laptop")) == set(TRAINED)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import torch\n\ndef f(:\n", "line 3"),
        ("\nMETA = dict(label='x')\n", "line 2: META must be made of literals"),
        ("META = {'label': 'x', 'supervision': 'both'}\n", "`supervision` is 'both'"),
        ("META = {'label': 'x', 'supervision': 'none'}\n", "does not define `Method`"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_only_runs_that_name_it(tmp_path, source, message):
    (tmp_path / "methods").mkdir()
    (tmp_path / "methods/broken.py").write_text(source)
    listing = fundusbench(tmp_path, "methods")
    assert "broken.py" in listing and message in listing and "TPOT" in listing
    if message == "line 3":
        assert "broken.py, line 3" in fundusbench(tmp_path, "run", "--dry-run")
        assert "broken.py, line 3" in fundusbench(tmp_path, "run", "--methods", "broken", status=None)


def test_a_plain_checkout_plans_without_being_installed(project):
    edit(project / "src/fundusbench/planning/session.py", "running the preset", "this copy runs")
    assert "this copy runs" in call(project, "snakemake", "--cores", "all", "--dry-run")
