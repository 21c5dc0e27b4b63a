import multiprocessing
import os
import resource
import signal
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import TRAINED, narrow, run_job

from fundusbench.data.arrays import Part
from fundusbench.errors import BenchError
from fundusbench.method import Learner
from fundusbench.plugins.discovery import read_method
from fundusbench.settings import TrainingSettings
from fundusbench.training import loop
from fundusbench.training.batches import Batches, shuffled
from fundusbench.training.checkpoint import read_state, write_state
from fundusbench.training.step import Training
from fundusbench.util.files import read_rows

CPU = torch.device("cpu")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def train(stages, output, name, first=None, stop=1, **changes):
    settings = narrow(name) | {"samples": 20, "batch_size": 2, "validations": 3} | changes
    if name == "cyclegan":
        settings["history"] = 3  # full before the kill
    inputs = {"data": stages["training"], "real": stages["real"], "segmenter": stages["segmenter"]} | (
        {"first_phase": first} if first else {}
    )
    paired = read_method(name).meta.supervision == "paired"
    return run_job("train", output, inputs, method=name, settings=settings, paired=paired, seed=3, stop=stop)


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    return child.exitcode


def killed(step, how, work):
    """Run `work` in a process that gets the signal `how` in the middle of `step`."""

    def doomed():
        def batch(self, number, original=Batches.__call__):
            if number == step:
                os.kill(os.getpid(), how)
            return original(self, number)

        Batches.__call__ = batch
        if how == signal.SIGKILL:
            loop.SHORTEST_WAIT = loop.WORK_PER_SAVE = 0
        work()

    assert in_child(doomed) == (-how if how == signal.SIGKILL else 1)


def checkpoint(output):
    return read_state(output.with_name(f"{output.name}.state") / "checkpoint.safetensors")


def assert_same_training(a, b):
    torch.testing.assert_close(checkpoint(a)["weights"], checkpoint(b)["weights"], rtol=0, atol=0)
    for name in ("weights.safetensors", "history.csv"):
        assert (a / name).read_bytes() == (b / name).read_bytes()


@pytest.mark.parametrize("name", TRAINED)
def test_a_killed_run_resumes_to_the_same_weights(name, stages, random_trunks, tmp_path):
    for step, how, saved in ((4, signal.SIGKILL, 4), (7, signal.SIGTERM, 8)):  # TPOT changes phase at 5
        killed(step, how, lambda: train(stages, tmp_path / "killed", name))
        assert checkpoint(tmp_path / "killed")["step"] == saved
    assert_same_training(train(stages, tmp_path / "killed", name), train(stages, tmp_path / "whole", name))


def test_a_branch_equals_a_whole_run_and_selects_within_its_own_phase(stages, tmp_path):
    first = train(stages, tmp_path / "first", "tpot", stop=0.5)
    killed(5, signal.SIGKILL, lambda: train(stages, tmp_path / "branch", "tpot", first, lambda_topo=10))
    branch, other = (
        train(stages, tmp_path / name, "tpot", first, lambda_topo=weight)
        for name, weight in (("branch", 10), ("other", 0))
    )
    whole = train(stages, tmp_path / "whole", "tpot", lambda_topo=10)
    torch.testing.assert_close(checkpoint(branch)["weights"], checkpoint(whole)["weights"], rtol=0, atol=0)
    assert not checkpoint(branch)["weights"]["generator.up1.weight"].equal(
        checkpoint(other)["weights"]["generator.up1.weight"]
    )
    late = [row for row in read_rows(branch / "history.csv") if int(row["step"]) > 5]
    assert read_state(branch / "weights.safetensors")["validation"] == max(
        float(row["validation"]) for row in late
    )


def test_final_weights_hold_no_photographs(stages, tmp_path):
    weights = read_state(train(stages, tmp_path / "run", "cyclegan", samples=2) / "weights.safetensors")[
        "weights"
    ]
    assert {key.partition(".")[0] for key in weights} == {"generator"}


class Slope(Learner):
    """Its weight rises by exactly 1 in each step."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def optimizers(self):
        return {"sgd": torch.optim.SGD(self.parameters(), 1)}

    def updates(self, batch, progress):
        yield "sgd", {"slope": -self.weight * batch}


def test_the_best_validation_is_kept(tmp_path):
    slope = Slope()
    training = Training(
        "slope", slope, lambda _: 1, 10, 0, 10, lambda: {"validation": -abs(slope.weight.item() - 3)}
    )
    loop.run(training, tmp_path)
    assert slope.weight == 10
    assert training.record.best["step"] == 3
    assert training.record.best["weights"]["weight"].item() == pytest.approx(3)


def test_the_time_left_follows_the_pace_since_resuming(capsys):
    training = Training("slope", Slope(), lambda _: 1, 1000, 0)
    training.record = loop.Record(step=400, seconds=5200)
    loop.report(training, loop.Record(step=300, seconds=5000), stop=1000)
    assert capsys.readouterr().err == "slope: step 400 of 1,000 (40%), 20:00 left\n"


def test_a_loss_that_is_not_finite_stops_the_run_by_name(tmp_path):
    with pytest.raises(BenchError, match="sgd/slope became nan at step 3"):
        loop.run(Training("slope", Slope(), lambda step: np.nan if step == 2 else 1, 10, 0), tmp_path)
    assert not (tmp_path / "checkpoint.safetensors").exists()


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path):
    write_state(path := tmp_path / "checkpoint.safetensors", {"weights": torch.ones(3)})

    def overflow():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        with pytest.raises(BenchError, match="cannot write"):
            write_state(path, {"weights": torch.zeros(10_000)})

    assert in_child(overflow) == 0
    assert read_state(path)["weights"].tolist() == [1, 1, 1]
    assert [*tmp_path.iterdir()] == [path]


def test_damaged_pickled_and_newer_files_are_refused(tmp_path):
    torch.save({"weights": 1}, pickled := tmp_path / "pickled")
    write_state(newer := tmp_path / "newer", {"format": 99})
    for path, message in ((pickled, "damaged, or was not written by"), (newer, "upgrade")):
        with pytest.raises(BenchError, match=message):
            read_state(path)


def test_each_epoch_visits_every_image_once():
    visits = np.concatenate([shuffled(7, 0, step, 3) for step in range(7)]).reshape(3, 7)
    assert (np.sort(visits) == np.arange(7)).all()
    assert len({tuple(epoch) for epoch in visits}) == 3


def test_unpaired_batches_match_grades_and_never_open_the_inputs_originals(stages):
    inputs, targets = Part(stages["training"] / "inputs"), Part(stages["training"] / "targets")
    for part in (inputs, targets):
        for index, row in enumerate(part.rows):
            row["grade"] = str(index % 2)
    batch = Batches(inputs, targets, TrainingSettings(batch_size=20, match_grade=True, flips=False), 0, CPU)(
        0
    )

    def places(images, stored):
        found = (images.permute(0, 2, 3, 1) * 255).round().numpy()
        return [[(each == image).all() for each in stored].index(True) for image in found]

    grades = zip(places(batch.low, inputs["low"]), places(batch.clean, targets["clean"]), strict=True)
    assert Counter(low % 2 == clean % 2 for low, clean in grades) == {True: 20}
    assert set(inputs.arrays) == {"low", "mask"}
    assert batch.spots is None


def test_a_pair_is_flipped_as_one(stages):
    inputs = Part(stages["training"] / "inputs")
    inputs.arrays["clean"] = inputs["low"]
    flipped, plain = (
        Batches(inputs, None, TrainingSettings(flips=flips), 0, CPU)(0) for flips in (True, False)
    )
    assert flipped.low.equal(flipped.clean)
    assert not flipped.low.equal(plain.low)
