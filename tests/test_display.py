"""What a local run prints, and the time that it foretells."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import configure, fundusbench, scheduled, snakemakes_log

from fundusbench.planning.monitor import in_words
from fundusbench.planning.schedule import Outlook, Schedule

TARGET = "results/demo/runs/mine/command_output/eyeq"


def failing_project(folder):
    """Four quick jobs, and then a command that speaks and fails."""
    (folder / "enhance.sh").write_text("echo out of luck; exit 3")
    external = {"mine": {"enhance": "sh enhance.sh {input} {output}"}}
    return configure(folder, methods=["mine"], external=external, device="cpu")


def in_a_terminal(folder, *arguments):
    ours, theirs = pty.openpty()
    command, printed = [sys.executable, "-m", "fundusbench", *arguments], b""
    with subprocess.Popen(command, cwd=folder, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while text := terminal.read(4096):
                printed += text
    return printed.decode()


def test_a_run_shows_its_progress_and_errors_and_logs_the_rest(tmp_path):
    drawn = in_a_terminal(failing_project(tmp_path), "run", TARGET)
    assert "━" in drawn and "0 of 5 jobs in" in drawn and "4 of 5 jobs done" in drawn
    assert "out of luck" in drawn and "localrule" not in drawn
    assert len(scheduled(snakemakes_log(tmp_path))) == 5

    plain = fundusbench(tmp_path, "run", TARGET, status=None)
    assert "FAILED: runs/mine/command_output/eyeq" in plain and "ended with status 3" in plain
    assert plain.count("out of luck") == 1 and "\x1b" not in plain and "jobid" not in plain

    detailed = fundusbench(tmp_path, "run", TARGET, "--printshellcmds", status=None)
    assert scheduled(detailed) == {"runs/mine/command_output/eyeq"} and "out of luck" in detailed


def test_jobs_take_as_long_as_those_most_like_them():
    kinds = {"a0": ("train", "a"), "a1": ("train", "a"), "b0": ("train", "b"), "c0": ("train", "c")}
    schedule = Schedule(kinds | {"score": ("score",)}, began=0)
    for name in ("a0", "b0"):
        schedule.start(name, 0)
    assert schedule.outlook(5, {}) == Outlook(0, {"train", "score"})
    schedule.finish("a0", 100)
    schedule.start("a1", 100)
    # Two run at once. a1 has 80 s to go, b0 says 180 s, and c0 takes the mean of 100 s and 300 s.
    assert schedule.outlook(120, {"b0": 180}) == Outlook(pytest.approx((80 + 180 + 200) / 2), {"score"})
    assert schedule.outlook(120, {"b0": 5000}).seconds == 5000  # no other core can help with it


@pytest.mark.parametrize(
    ("outlook", "words"),
    [
        (Outlook(0, {"train"}), "time left not yet known"),
        (Outlook(75, {"train", "tables"}), "about 01:15 left, plus training"),
        (Outlook(3675, {"tables"}), "about 1:01:15 left"),
        (Outlook(0, {"tables", "report"}), "nearly done"),
    ],
)
def test_a_guess_is_called_one(outlook, words):
    assert in_words(outlook) == words
