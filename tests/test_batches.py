"""What a method is handed is its own, and what it hands back is checked."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.drawn import write_parts
from fundusbench.data.arrays import Part
from fundusbench.errors import BenchError
from fundusbench.method import Enhancer
from fundusbench.plugins import contract
from fundusbench.precision import disable_tf32
from fundusbench.settings import TrainingSettings
from fundusbench.training import inference
from fundusbench.training.batches import Batches, read_ahead


def method(enhance):
    made = Enhancer(None, 8)
    made.enhance = lambda low: enhance(low)
    return made


RUNS = [
    lambda method, low, run=run: run(method, low, low[:, :1])
    for run in (contract.output_of, inference.enhance)
]


@pytest.mark.parametrize("run", RUNS)
def test_a_method_that_edits_its_input_edits_a_copy(run):
    low = torch.full((1, 3, 8, 8), 0.5)
    assert not run(method(torch.Tensor.zero_), low).any()
    assert (low == 0.5).all()


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize(
    ("enhance", "message"),
    [
        (torch.Tensor.numpy, "type ndarray, and must return a tensor: convert it with torch.from_numpy$"),
        (lambda low: None, "returned None, and must return a tensor$"),
        (lambda low: (low, low), "type tuple, and must return a tensor$"),
    ],
)
def test_what_is_no_tensor_gets_one_line(run, enhance, message):
    with pytest.raises(BenchError, match=message):
        run(method(enhance), torch.ones(1, 3, 8, 8))


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    inputs = Part(write_parts(tmp_path_factory.mktemp("drawn"), 16) / "inputs")
    return Batches(inputs, None, TrainingSettings(batch_size=4), 0, torch.device("cpu"))


def test_images_have_the_same_name_just_if_they_are_equal(batches):
    seen = [pair for step in range(8) for pair in zip(batches(step).names, batches(step).low, strict=True)]
    assert 5 < len(dict(seen)) < len(seen)
    assert all((name == other) == a.equal(b) for name, a in seen for other, b in seen)


def test_an_edited_batch_loses_its_names_and_changes_no_other(batches):
    batch, before = batches(0), batches(0).low.clone()
    assert replace(batch, clean=batch.low).names
    assert not replace(batch, low=1 - batch.low).names
    batch.low[0].zero_()
    assert not batch.names
    assert batches(0).low.equal(before)


def test_reading_ahead_gives_each_step_its_own_result_in_any_order():
    asked = []
    read = read_ahead(lambda step: asked.append(step) or np.array([step]), torch.device("cuda"))
    for step in (0, 1, 2, 2, 7, 3, 4):
        result = read(step)
        assert result == step
        result += 100
    assert asked[:10] == [0, 1, 2, 3, 2, 3, 7, 8, 3, 4]


def test_tf32_is_off_within_the_block_and_as_before_after_it():
    def allowed():
        return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32

    with disable_tf32():  # puts back whatever this process had
        for before in ((True, False), (False, True)):
            torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = before
            with disable_tf32():
                assert allowed() == (False, False)
            assert allowed() == before
