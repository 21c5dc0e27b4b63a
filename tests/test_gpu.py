"""Everything that uses a GPU: on a real one if there is one, and on the simulated one if not."""

import os
import signal
import time
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import helpers
import pytest
import torch
from safetensors.torch import save_file
from test_gradients import assert_all_learn, gradients

from benchmarks.drawn import NARROW, drawn_training, go_late, random_trunk
from benchmarks.gpu.worker import Missing, Worker
from benchmarks.simulated_gpu import simulated_gpu
from fundusbench.errors import BenchError
from fundusbench.plugins import discovery
from fundusbench.runtime.provenance import provenance
from fundusbench.runtime.runner import Runner
from fundusbench.training import loop
from fundusbench.training.checkpoint import read_state
from fundusbench.training.step import Training

pytestmark = pytest.mark.gpu

CUDA = torch.device("cuda")
GPU_STAGES = {"segmenter", "train", "enhance", "score", "evaluate"}


@pytest.fixture(scope="module")
def real():
    return torch.cuda.is_available() and torch.zeros(1, device=CUDA).is_cuda  # before a CPU job hides it


@pytest.fixture
def gpu(real):
    """The simulated GPU, or None on a real one."""
    with nullcontext() if real else simulated_gpu() as found:
        yield found


@pytest.fixture
def simulated(gpu):
    return gpu or pytest.skip("it is about the simulated GPU's counts")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("drawn")


def late_training(name, folder, **changes):
    training = drawn_training(name, NARROW[name] | {"batch_size": 2} | changes, folder, 32, CUDA)
    go_late(training)
    return training


def test_every_job_runs_and_every_training_resumes(real, tmp_path, monkeypatch):
    jobs, resumed = {}, set()

    def advance(training, advance=Training.advance):
        assert training.device.type == "cuda"
        advance(training)
        if training.record.step % 2:
            signal.raise_signal(signal.SIGTERM)

    def until_done(runner):
        """Each training is stopped once, after its first step. One that started afresh would stop again."""
        try:
            runner.run()
        except BenchError as error:
            assert "the same command resumes" in str(error)
            resumed.add(runner.planned.name)
            runner.run()

    def run(plan, job, inputs):
        if job.stage not in GPU_STAGES or "torch" not in job.libraries:
            return Runner(plan, job, inputs).run()
        with nullcontext() if real else simulated_gpu() as gpu:
            torch.backends.cudnn.allow_tf32 = True  # as in a new process
            until_done(Runner(plan, job, inputs, gpu=True))
        jobs[job.name] = job, gpu

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FUNDUSBENCH_CACHE", str(tmp_path))
    for trunk in ("resnet18", "vgg16"):
        save_file(random_trunk(trunk), tmp_path / f"{trunk}.safetensors")
    monkeypatch.setattr("fundusbench.runtime.stage.own_gpu", nullcontext)
    monkeypatch.setattr(Training, "advance", advance)
    monkeypatch.setattr(helpers, "Runner", lambda *job: SimpleNamespace(run=partial(run, *job)))
    two_steps = {"samples": 4, "batch_size": 2}
    helpers.configure(
        tmp_path,
        methods=list(discovery.found("methods")),
        metrics=["ssim", "lpips", "others"],
        split={"test": 2},
        probes=2,
        segmenter=two_steps,
        judge=two_steps,
        training=two_steps | {"validations": 1, "precision": "auto"},
        settings={name: dict(NARROW[name]) | two_steps for name in NARROW}
        | {"tpot": NARROW["tpot"] | {"samples": 8}},
        tasks={"segmentation": two_steps, "topology": two_steps | {"depth": 1, "width": 2}},
    )
    helpers.run_here()

    def requested(stage, key):
        return {job.request[key] for job, _ in jobs.values() if job.stage == stage}

    methods = [discovery.read_method(name) for name in discovery.found("methods")]
    assert requested("train", "method") == {each.name for each in methods if each.meta.trained} == set(NARROW)
    assert requested("enhance", "method") == {each.name for each in methods}
    assert requested("evaluate", "task") >= {"segmentation", "topology", "audit"}
    assert {job.stage for job, _ in jobs.values()} == GPU_STAGES
    for name, (job, gpu) in jobs.items():
        trains = bool(job.model) or job.request.get("task") in ("segmentation", "topology")
        assert provenance(tmp_path / "results/demo" / name).hardware.gpu
        assert name in resumed or not trains
        assert trains or not (gpu and gpu.with_tf32), f"{name} used TF32"


@pytest.mark.parametrize("name", NARROW)
def test_an_ordinary_step_never_waits_and_a_resumed_one_is_the_same(name, gpu, folder, tmp_path):
    whole, resumed = (late_training(name, folder) for _ in range(2))
    whole.record.step -= 1
    whole.advance()
    loop.save(whole, tmp_path / "checkpoint")
    if gpu:
        gpu.waits.clear()
        whole.advance()
        assert [wait.partition(":")[0] for wait in gpu.waits] == ["event at transfers.py"] * (name == "tpot")
    else:
        torch.cuda.set_sync_debug_mode("error")  # it allows the wait for an event
        try:
            whole.advance()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    loop.load(resumed, tmp_path / "checkpoint")
    resumed.advance()
    for training, file in ((whole, "whole"), (resumed, "resumed")):
        loop.save(training, tmp_path / file)
    a, b = read_state(tmp_path / "whole"), read_state(tmp_path / "resumed")
    torch.testing.assert_close(a["pending"], b["pending"], rtol=0 if gpu else 0.05, atol=0 if gpu else 0.05)
    if gpu:  # real kernels add in any order
        torch.testing.assert_close(a["weights"], b["weights"], rtol=0, atol=0)


@pytest.mark.parametrize("name", NARROW)
def test_every_parameter_gets_a_gradient_under_cudas_autocast(name, gpu, folder):
    assert_all_learn(gradients(name, folder, CUDA, precision="bfloat16"))


def test_tpot_segments_an_input_once_and_finds_diagrams_while_the_gpu_works(simulated, folder):
    training = late_training("tpot", folder, batch_size=5)  # all the inputs
    method, events = training.learner, []

    def noting(event, function):
        return lambda *arguments: events.append(event) or function(*arguments)

    method.segment = noting("segment", method.segment)
    method.costs = noting("other terms", method.costs)
    method.topology.diagrams = lambda values, first=0, find=method.topology.diagrams: noting(
        "diagrams", find
    )(values, first)
    for _ in range(2):
        training.advance()
    first_epoch = ["segment", "segment", "other terms", *["diagrams"] * 10]
    assert events == [*first_epoch, "segment", "other terms", *["diagrams"] * 5]


def test_validation_has_no_tf32_and_training_has(simulated, folder):
    torch.backends.cudnn.allow_tf32 = True
    training = late_training("ott", folder, precision="float32")
    training.validate()
    assert simulated.convolutions > simulated.with_tf32 == 0
    training.advance()
    assert simulated.with_tf32


def test_the_simulated_gpu_refuses_and_counts_what_cuda_does(simulated):
    there = torch.ones(3, device=CUDA)
    with pytest.raises(RuntimeError, match="same device"):
        there + torch.ones(3)
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    with pytest.raises(RuntimeError, match="unsafe to autocast"), torch.autocast("cuda", torch.bfloat16):
        torch.nn.functional.binary_cross_entropy(there, there)
    early = there.to("cpu", non_blocking=True)
    torch.ones(3).pin_memory().to(CUDA, non_blocking=True)
    assert early.isnan().all() and not simulated.waits
    there.sum().item(), there[torch.tensor([0])], there[there > 0], torch.ones(3).to(CUDA, non_blocking=True)
    assert [wait.split()[0] for wait in simulated.waits] == ["read", "index", "index", "copy"]
    assert early.tolist() == [1, 1, 1]
    before = simulated.allocated
    torch.empty(1000, device=CUDA).view(10, 100).exp()
    assert (simulated.allocated, simulated.peak) == (before, before + 8000)


UNNEEDED = """snakemake typer pandas matplotlib skimage huggingface_hub cripser pytorch_msssim
    imagecodecs pydicom tifffile simplejpeg filetype python_calamine"""


def test_the_timing_command_needs_few_packages(real, tmp_path):
    for package in UNNEEDED.split():
        (tmp_path / f"{package}.py").write_text(f"raise ModuleNotFoundError({package!r})")
    options = ["--report", tmp_path / "report.md", "--methods", "tpot", "--only", "agreement", "steps"]
    options += [] if real else ["--simulated"]
    helpers.call(helpers.REPOSITORY, "benchmarks.gpu", *options, PYTHONPATH=tmp_path)
    report = (tmp_path / "report.md").read_text()
    assert "## Problems\n\nNone." in report
    assert report.count("| `tpot` |") == 2 and "×**" in report


def test_the_timing_command_goes_on_after_failures_and_keeps_to_its_time():
    worker = Worker(deadline=time.monotonic() + 60)
    assert worker.run(partial(int, "x"), 60).reason.startswith("ValueError: invalid literal")
    assert worker.run(partial(os._exit, 1), 60).failed
    assert worker.run(partial(int, "7"), 60) == 7
    worker.deadline = time.monotonic() + 2.4
    assert worker.run(partial(time.sleep, 600), 60) == Missing("stopped after 2 s", failed=False)
    assert worker.run(partial(int, "7"), 60) == Missing("no time was left", failed=False)
    assert time.monotonic() < worker.deadline + 5
