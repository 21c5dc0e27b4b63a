"""What each job asks for, and in which order jobs run, as Snakemake itself reports them."""

import re
from types import SimpleNamespace

import pytest
from helpers import configure, fundusbench, planned, run_here
from hypothesis import given
from hypothesis import strategies as st
from paced import paced_project

from fundusbench.errors import BenchError
from fundusbench.planning.config import Slurm, load_config
from fundusbench.planning.plan import Plan
from fundusbench.planning.resources import NEEDS, Machine, minutes
from fundusbench.planning.tables import plan_tables

SITE = {"partition": "cpu", "gpu_partition": "big", "gpu_type": "h100-80", "constraint": "ib", "qos": "day"}


def listed(output):
    """Each job's resources and priority, by the name of its log."""
    jobs = {}
    for block in output.split("\nrule "):
        if name := re.search(r"log: results/demo/logs/(\S+)\.log", block):
            resources = re.search(r"resources: (.*)", block)[1]
            priority = re.search(r"priority: (\S+)", block)
            jobs[name[1]] = dict(each.split("=", 1) for each in resources.split(", "))
            jobs[name[1]]["priority"] = int(priority[1]) if priority else 0
    return jobs


@pytest.fixture(scope="module")
def on_a_cluster(tmp_path_factory):
    external = {"mine": {"supervision": "paired", "train": "a {model}", "enhance": "b {input} {output}"}}
    folder = configure(
        tmp_path_factory.mktemp("planned"),
        methods=["tpot", "identity", "mine"],
        metrics=["psnr", "segmentation"],
        external=external,
        seeds=[5, 3],
        device="cuda",
        slurm=SITE | {"max_hours": 1.5},
    )
    return listed(fundusbench(folder, "run", "--dry-run"))


def test_gpus_are_asked_for_by_the_jobs_that_use_one(on_a_cluster):
    wanted = (
        r"segmenters/|runs/tpot.*/(model|first_phase|enhanced)|runs/.*/tasks/|runs/mine.*/(model|command_out)"
    )
    unwanted = r"data/|export/|tables|figures|runs/mine.*/enhanced"
    for pattern, expected in (
        (wanted, {"gpu": "1", "slurm_partition": "big", "gpu_model": "h100-80", "constraint": "ib"}),
        (unwanted, {"gpu": "0", "slurm_partition": "cpu", "gpu_model": None, "constraint": None}),
    ):
        jobs = [asked for name, asked in on_a_cluster.items() if re.match(pattern, name)]
        assert len(jobs) > 10
        assert all({key: asked.get(key) for key in expected} == expected for asked in jobs)


def test_every_rule_keeps_to_the_sites_limit(on_a_cluster):
    assert {asked["qos"] for asked in on_a_cluster.values()} == {"day"}
    assert {asked["runtime"] for asked in on_a_cluster.values()} == {"30", "60", "90"}
    assert on_a_cluster["runs/tpot.seed5/model"]["runtime"] == "90"


def test_the_first_seed_goes_before_all_of_the_second(on_a_cluster):
    second = [asked["priority"] for name, asked in on_a_cluster.items() if "seed3" in name]
    others = [asked["priority"] for name, asked in on_a_cluster.items() if "seed3" not in name]
    assert max(second) < min(others)


def test_the_further_seeds_of_table_2_go_last():
    machine = Machine(load_config({"preset": "laptop"}), lambda: False)
    runs = ["otre.seed0", "tpot.seed0", "tpot.seed1", "tpot.lambda_topo=0.1.seed1", "tpot.seed2"]
    assert [machine.priority(SimpleNamespace(run=run)) for run in runs] == [0, 0, -10, -10, -20]


def test_no_gpu_on_the_cpu_or_for_a_stored_model(tmp_path, monkeypatch):
    monkeypatch.chdir(paced_project(tmp_path, seeds=[0, 1]))
    run_here("runs/paced.seed0/model")
    jobs = listed(
        fundusbench(tmp_path, "run", "models", "-n", "--forcerun", "train", "--config", "device=cuda")
    )
    assert [jobs[f"runs/paced.seed{seed}/model"]["gpu"] for seed in (0, 1)] == ["0", "1"]
    assert {asked["gpu"] for asked in listed(fundusbench(tmp_path, "run", "-n")).values()} == {"0"}


@pytest.mark.parametrize(
    ("slurm", "training", "scoring"),
    [
        ({}, 24 * 60, 120),
        ({"training_hours": 1}, 60, 120),
        ({"training_hours": 48}, 48 * 60, 120),
        ({"max_hours": 72}, 72 * 60, 120),
        ({"max_hours": 1, "training_hours": 48}, 60, 60),
    ],
)
def test_hours(slurm, training, scoring):
    assert [minutes(NEEDS[stage], Slurm(**slurm)) for stage in ("train", "score")] == [training, scoring]


@given(st.integers(1, 10_000), st.none() | st.integers(1, 200))
def test_no_job_asks_for_more_than_the_limit(limit, training_hours):
    slurm = Slurm(max_hours=limit / 60, training_hours=training_hours)
    assert all(1 <= minutes(need, slurm) <= limit for need in NEEDS.values())


def test_a_gpu_is_named_in_one_way():
    with pytest.raises(BenchError, match="either `gpu_type` or `gres`"):
        load_config({"slurm": {"gpu_type": "a100", "gres": "gpu:1"}})


def test_scores_follow_the_users_environment_and_models_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(paced_project(tmp_path))
    (tmp_path / "old.yml").write_text(
        "dependencies:\n  - pip:\n      - --no-input\n      - torch==2.14.1+cu126\n"
    )
    usual, ours = planned().plan, Plan(load_config({"environment": "old.yml"}), use_conda=True)
    plan_tables(ours)
    assert ours.jobs["runs/paced.seed0/enhanced/eyeq"].libraries["torch"] == "2.14.1+cu126"
    assert ours.jobs["runs/paced.seed0/model"].model == usual.jobs["runs/paced.seed0/model"].model
    with pytest.raises(BenchError, match=r"cannot read .*lost\.yml"):
        plan_tables(Plan(load_config({"environment": "lost.yml"}), use_conda=True))
