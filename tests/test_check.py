"""`fundusbench check`: its estimates against real runs, and its findings. No test here runs CUDA."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from helpers import configure, planned, run_here
from paced import paced_project, tell
from typer.testing import CliRunner

from fundusbench.cli import check, check_site, forecast
from fundusbench.cli.app import app
from fundusbench.errors import BenchError
from fundusbench.training import loop, step

CPU = torch.device("cpu")


def bytes_under(folder):
    return sum(
        {path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()}.values()
    )


def test_disk_and_steps_are_those_of_the_run_that_follows(tmp_path, monkeypatch):
    changes = {"size": 64, "metrics": ["psnr", "segmentation", "audit"], "degradations": 2, "repeats": 2}
    small = {"samples": 16}
    monkeypatch.chdir(
        configure(tmp_path, **changes, segmenter=small, judge=small, tasks={"segmentation": small})
    )
    with_drawing = forecast.disk_bytes(planned())
    run_here("data/synthetic")
    drawn, rest = bytes_under(tmp_path / "results"), forecast.disk_bytes(planned())
    assert with_drawing - rest == pytest.approx(drawn, rel=0.1)

    monkeypatch.setattr(forecast, "seconds_per_step", lambda *_: 3600)
    expected = {each.name: each.hours for each in forecast.estimates(planned(), CPU)}
    with mock.patch.object(step.Training, "advance", autospec=True, side_effect=step.Training.advance) as spy:
        run_here()
    names = [call.args[0].name for call in spy.call_args_list]
    taken = {
        "tpot": sum(name.endswith(("model", "first_phase")) for name in names),
        "segmenter": names.count("segmenters/segmenter"),
        "judge": names.count("segmenters/judge"),
        "segmentation": sum("tasks/segmentation" in name for name in names),
    }
    assert expected == taken
    assert rest == pytest.approx(bytes_under(tmp_path / "results") - drawn, rel=0.15)
    assert forecast.disk_bytes(planned()) == 0 and not list(forecast.estimates(planned(), CPU))


def test_hours_count_every_seed_and_leave_out_what_is_saved(tmp_path, monkeypatch):
    """On a clock that only the method's own pauses move."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(forecast, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(loop, "SHORTEST_WAIT", 0)
    monkeypatch.setattr(loop, "WORK_PER_SAVE", 0)
    monkeypatch.chdir(
        paced_project(tmp_path, seeds=[0, 1], training={"samples": 40}, settings={"paced": {"pause": 90}})
    )
    monkeypatch.setattr("time.sleep", lambda seconds: setattr(clock, "now", clock.now + seconds))

    def hours():
        return [each.hours for each in forecast.estimates(planned(), CPU)]

    assert hours() == [pytest.approx(2 * 20 * 90 / 3600)]
    tell("break", 1, 5)
    with pytest.raises(ValueError, match="told to break"):
        run_here()
    tell("break", 1).unlink()
    assert hours() == [pytest.approx(15 * 90 / 3600)]


def test_running_out_of_gpu_memory_is_a_finding_and_the_rest_is_measured(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(configure(tmp_path))

    def pace(training, _):
        if training == "tpot":
            raise torch.OutOfMemoryError
        return 45

    cuda = mock.Mock(max_memory_allocated=lambda: 3 * 2**30)
    cuda.get_device_properties().total_memory = 16 * 2**30
    monkeypatch.setattr(forecast, "seconds_per_step", pace)
    monkeypatch.setattr(forecast.contract, "practice_run", lambda method, *_: method.name)
    monkeypatch.setattr(forecast, "segmenter_practice", lambda *_: "segmenter")
    review = planned()
    with mock.patch("torch.cuda", cuda):
        ((good, text),) = check.check_training(review, torch.device("cuda"))
    assert not good and "tpot ran out of this GPU's 16 GiB" in text
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["tpot", "out", "of", "memory"] in lines and ["segmenter", "0.25", "3.0"] in lines


@pytest.mark.parametrize(
    ("driver", "cuda", "runs"),
    [
        ("580.65.06", "13.0", True),
        ("550.54.15", "13.0", False),
        ("550.54.15", "12.6", True),
        ("470.1", "12.6", False),
        ("580.1", None, False),
    ],
)
def test_driver(tmp_path, monkeypatch, driver, cuda, runs):
    (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}; echo {driver}\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert check_site.check_driver(check_site.driver_version(), cuda)[0] == runs


@pytest.mark.parametrize(
    ("capability", "built_for", "runs"),
    [
        ((7, 0), ["sm_75", "sm_80", "sm_120", "compute_120"], False),  # a V100
        ((7, 0), ["sm_60", "sm_70", "sm_90"], True),
        ((8, 9), ["sm_80", "sm_86"], True),
        ((12, 0), ["sm_90"], False),
        ((12, 0), ["sm_90", "compute_90"], True),
        ((10, 0), ["sm_100a"], True),
    ],
)
def test_kernels(capability, built_for, runs):
    assert check_site.check_kernels("card", capability, built_for)[0] == runs


def test_the_results_folder(tmp_path, monkeypatch):
    def findings():
        return list(check_site.check_folder(tmp_path / "results/demo"))

    assert [good for good, _ in findings()] == [True, True] and not any(tmp_path.iterdir())
    monkeypatch.setattr(Path, "hardlink_to", mock.Mock(side_effect=OSError(errno.EPERM, "not here")))
    assert "has no hard links" in findings()[1][1]
    (tmp_path / "results").touch()
    assert findings() == [(False, f"jobs cannot write to {tmp_path}/results/demo: Not a directory")]


def test_it_takes_the_config_of_the_run_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BenchError, match="`size` is 33"):
        CliRunner().invoke(app, ["check", "--config", "size=33"], catch_exceptions=False)
