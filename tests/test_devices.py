"""Sharing out GPUs, with a stand-in for nvidia-smi. No test here runs CUDA."""

import os
import sys

import pytest
from helpers import configure, fundusbench

from fundusbench.runtime.devices import visible_gpus

ENHANCE = """
import os, shutil, sys, time
start = time.time()
time.sleep(1)
shutil.copytree(*sys.argv[1:], dirs_exist_ok=True)
print(os.environ["CUDA_VISIBLE_DEVICES"], start, time.time(), file=open("uses.txt", "a"))
"""


@pytest.fixture
def four_gpus(tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text(
        '#!/bin/sh\nfor n in 0 1 2 3; do echo "GPU $n: Stand-in"; done\n'
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("allowed", "gpus"), [(None, "0123"), ("3, 1", "31"), ("", ""), ("-1", ""), ("2,-1,0", "2")]
)
def test_visible_gpus(four_gpus, monkeypatch, allowed, gpus):
    if allowed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert visible_gpus() == list(gpus)


def test_jobs_that_ask_at_once_get_a_gpu_each(four_gpus, tmp_path):
    (tmp_path / "enhance.py").write_text(ENHANCE)
    external = {name: {"enhance": f"{sys.executable} enhance.py {{input}} {{output}}"} for name in "abc"}
    targets = [f"results/demo/runs/{name}/command_output/eyeq" for name in external]
    configure(tmp_path, methods=list(external), external=external)
    fundusbench(tmp_path, "run", *targets, "--cores", "8", CUDA_VISIBLE_DEVICES="1,3")
    uses = sorted(
        tuple(map(float, line.split())) for line in (tmp_path / "uses.txt").read_text().splitlines()
    )
    assert {gpu for gpu, _, _ in uses} == {1, 3}
    overlapping = [(a[0], b[0]) for a in uses for b in uses if a < b and a[1] < b[2] and b[1] < a[2]]
    assert overlapping and all(one != other for one, other in overlapping)


def test_a_job_that_asked_for_a_gpu_and_has_none_fails_at_once(tmp_path):
    configure(tmp_path, methods=["ott"], device="cuda")
    assert "asked for a GPU" in fundusbench(tmp_path, "run", "models", status=None, CUDA_VISIBLE_DEVICES="")
    assert not any(tmp_path.rglob("*.safetensors"))
