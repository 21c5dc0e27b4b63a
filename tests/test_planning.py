"""What is planned, what is refused, and what a change reruns."""

import json
import re
import subprocess
import sys
from collections import Counter

import pytest
from helpers import IN_THE_PAPER_PRESET, TRAINED, call, checkout, configure, edit, fundusbench, scheduled

from benchmarks.commands import eyeq_stand_ins
from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.plan import Plan
from fundusbench.planning.tables import plan_tables
from fundusbench.plugins.discovery import read_method
from fundusbench.runtime.recipes import SHARED_CODE, same_weights, training_code

DIGESTS = """
import json, runpy, sys
runpy.run_path("workflow/launch.py")
from fundusbench.planning.session import Session
jobs = Session.start(json.loads(sys.argv[1]), use_conda=False).plan.jobs
assert not {"torch", "pandas", "numpy"} & set(sys.modules)
print(json.dumps({name: job.model.recipe.key if job.model else job.digest for name, job in jobs.items()}))
"""


def keys(folder, **config):
    """For each job, a digest of all that planning knows to decide its result, other than its inputs."""
    return json.loads(
        subprocess.check_output([sys.executable, "-c", DIGESTS, json.dumps(config)], cwd=folder)
    )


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
    kinds = Counter(job.split("/", 2)[2] for job in jobs if job.startswith("runs/"))
    runs = 3 * (len(IN_THE_PAPER_PRESET) + 3)
    assert (kinds["first_phase"], kinds["model"], kinds["scores.degradations"]) == (
        3,
        runs,
        3 * len(IN_THE_PAPER_PRESET) + 3,
    )
    for kind in ("enhanced/eyeq", "enhanced/drive", "scores", "tasks/topology.drive", "tasks/audit.probes"):
        assert kinds[kind] == runs + 3
    assert {
        "pretrained/vgg19",
        "pretrained/vgg16",
        "pretrained/resnet34",
        "data/eyeq/512px",
        "tables",
        "report",
    } <= jobs
    assert re.findall(r"rule train:.*?gpu=(\d)", output, re.DOTALL) == ["1"] * (runs + 3)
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
        ({"tests": "nothing"}, "unknown data set `nothing`"),
        ({"tests": "eyeq"}, "Table 1 has eyeq already"),
        ({"external": {"mine": {"enhance": "go {input} {output} {low}"}}}, "`enhance` cannot use {low}"),
        ({"external": {"mine": {"enhance": "go {model}"}}}, "`enhance` cannot use {model}"),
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


def test_a_config_may_end_in_yml_unless_there_are_two(tmp_path, monkeypatch):
    monkeypatch.chdir(configure(tmp_path, size=48))
    (tmp_path / "config/config.yaml").rename(tmp_path / "config/config.yml")
    assert load_config({}).size == 48
    configure(tmp_path)
    with pytest.raises(BenchError, match=r"both .*config\.yaml and config\.yml"):
        load_config({})


@pytest.fixture
def project(tmp_path):
    return checkout(tmp_path)


@pytest.fixture(scope="module")
def unedited(tmp_path_factory):
    return keys(checkout(tmp_path_factory.mktemp("unedited")))


def changed(before, after):
    return {name for name in after if before.get(name) != after[name]}


def retrained(before, after):
    return {name.split("/")[1].split(".")[0] for name in changed(before, after) if name.endswith("/model")}


def test_messages_logs_moved_modules_and_unused_sources_retrain_nothing(project):
    before, library = keys(project), project / "src/fundusbench"
    for path in [*library.rglob("*.py"), *project.glob("methods/*.py")]:
        text = re.sub(r"""(raise \w+\(\s*f?")""", r"\1Sorry: ", path.read_text())
        path.write_text(text.replace("nn.generator", "nn.elsewhere"))
    (library / "nn/generator.py").rename(library / "nn/elsewhere.py")
    edit(library / "nn/pretrained.py", "SOURCES = {", 'SOURCES = {"new": "some/where",')
    edit(library / "training/loop.py", "REPORT_SECONDS = 30", "REPORT_SECONDS = 5")
    edit(
        project / "methods/tpot.py",
        "        if progress.logged:",
        "        print(topology)\n        if progress.logged:",
    )
    edit(project / "methods/tpot.py", '"label": "TPOT"', '"label": "Ours"')
    edit(library / "report/plots.py", "#1a66c9", "#000000")
    assert not {
        name
        for name in changed(before, keys(project))
        if re.search("model|first_phase|segmenters|data", name)
    }


def test_a_label_or_a_colour_changes_only_the_tables_or_the_report(project):
    before = keys(project)
    edit(project / "src/fundusbench/report/plots.py", "#1a66c9", "#000000")
    assert changed(before, keys(project)) == {"figures"}
    edit(project / "methods/tpot.py", '"label": "TPOT"', '"label": "Ours"')
    edit(project / "eval/segmentation.py", '"label": "AUC"', '"label": "Area"')
    assert changed(before, keys(project, threads=2, device="cpu")) == {"tables", "figures"}


@pytest.mark.parametrize(
    ("file", "old", "new", "methods"),
    [
        ("methods/otre.py", "    pass", "    extra = 1", {"otre"}),
        ("methods/_muon.py", "0.95", "0.9", {"relight"}),
        ("src/fundusbench/topology.py", "= 0.03", "= 0.04", {"tpot"}),
        (
            "src/fundusbench/nn/critic.py",
            "nn.Linear(64, 1)",
            "nn.Linear(64, 2)",
            {"tpot", "otre", "ott", "wgan", "context_ot"},
        ),
        ("src/fundusbench/nn/losses.py", "0.0448", "0.05", {"tpot", "otre"}),
        ("src/fundusbench/nn/segmenters.py", "nn.Sigmoid()", "nn.Tanh()", {"tpot", "cofenet"}),
        (
            "src/fundusbench/training/step.py",
            "optimizer.step()",
            "optimizer.step(); optimizer.step()",
            set(TRAINED),
        ),
        ("src/fundusbench/training/batches.py", "< 0.5", "< 0.4", set(TRAINED)),
        ("eval/ssim.py", "return ssim(", "return -ssim(", set()),
    ],
)
def test_an_edit_retrains_only_what_uses_it(project, unedited, file, old, new, methods):
    edit(project / file, old, new)
    after = keys(project)
    assert retrained(unedited, after) == methods and after != unedited


def test_models_of_the_last_release_are_known_to_be_todays():
    """See runtime/same_weights.yaml."""
    parts = SHARED_CODE | {name: read_method(name).roots for name in TRAINED}
    digests = {part: training_code(part, roots).digest for part, roots in parts.items()}
    assert {part: digest for part, digest in digests.items() if digest not in same_weights()[part]} == {}


def test_a_setting_reruns_only_what_depends_on_it(project, unedited):
    assert retrained(unedited, keys(project, settings={"ott": {"lambda_transport": 1}})) == {"ott"}
    late = changed(unedited, keys(project, settings={"tpot": {"patch_size": 33}}))
    assert "runs/tpot.seed0/model" in late and "runs/tpot.seed0/first_phase" not in late
    assert sum(name.endswith("/first_phase") for name in unedited) == 1


def test_a_new_method_or_metric_changes_no_other_model(project, unedited):
    fundusbench(project, "new-method", "mine")
    (project / "eval/other.py").write_text((project / "eval/psnr.py").read_text())
    after = keys(project)
    assert retrained(unedited, after) == {"mine"}
    assert not any("/tasks/" in name for name in changed(unedited, after) if "mine" not in name)


@pytest.mark.parametrize(("file", "reruns"), [("net.py", True), ("ops/warp.CU", True), ("train.log", False)])
def test_a_command_reruns_when_its_watched_source_changes(project, file, reruns):
    (project / "mine/ops").mkdir(parents=True)
    configure(project, methods=["mine"], external={"mine": {"enhance": "true", "watch": ["mine"]}})
    before = keys(project)
    (project / "mine" / file).write_text("changed")
    assert ("runs/mine/command_output/eyeq" in changed(before, keys(project))) == reruns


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
