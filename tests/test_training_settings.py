"""The settings of the shared batches and step, each against something independent."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import PIL.Image
import pytest
import torch
from torch import nn

from benchmarks.drawn import NARROW, arrays, drawn_training, go_late, write_parts
from fundusbench.data.arrays import COLUMNS, Part, write_arrays
from fundusbench.data.degradation.cofenet import draw, render, spot_mask
from fundusbench.data.degradation.kinds import CODES
from fundusbench.data.images import shrink
from fundusbench.errors import BenchError
from fundusbench.method import Trainable
from fundusbench.nn.tensors import to_images, to_tensor
from fundusbench.plugins import contract
from fundusbench.scoring.fidelity import psnr
from fundusbench.settings import TrainingSettings, steps_of, with_one_length
from fundusbench.training import loop
from fundusbench.training.batches import Batches, Crop
from fundusbench.training.methods import Validation, in_pieces, step_options
from fundusbench.training.step import Training
from fundusbench.util.files import write_rows

CPU, SIDE = torch.device("cpu"), 64
POOR = {10: "usable", 11: "reject", 12: "usable"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_parts(tmp_path_factory.mktemp("drawn") / f"{SIDE}px", SIDE)
    rows = [{"image": each, "patient": each, "quality": POOR[each], "grade": 0} for each in POOR]
    write_rows(folder / "poor/images.csv", COLUMNS, rows)
    pictures = ({name: arrays(each, SIDE)[name] for name in ("low", "mask")} for each in POOR)
    write_arrays(folder / "poor", len(rows), pictures)
    return folder


def batches(data, paired=True, code="111", pool=False, **settings):
    inputs = Part(data / ("poor" if settings.get("inputs") == "real" else "inputs"))
    targets, real = None if paired else Part(data / "targets"), Part(data / "poor") if pool else None
    return Batches(inputs, targets, TrainingSettings(**{"batch_size": 4} | settings), 7, CPU, code, real)


def rows_showing(images, stored):
    return [[(image == each).all() for each in stored].index(True) for image in to_images(images)]


@pytest.mark.parametrize("code", CODES)
def test_a_fresh_degradation_is_the_benchmarks(data, code):
    batch = batches(data, code=code, fresh_degradations=True, flips=False)(3)
    for place, patient in enumerate(rows_showing(batch.clean, Part(data / "inputs")["clean"])):
        _, image, mask, _ = contract.drawn(patient)
        draws = draw(7, f"fresh/3/{place}", code)
        assert psnr(to_images(batch.low)[place], shrink(render(image, mask, draws), SIDE)) > 42
        assert (to_images(batch.spots)[place, ..., 0] == shrink(spot_mask(draws), SIDE)).all()
    assert not batch.names


def test_a_group_is_one_crop_of_one_photograph_degraded_anew(data):
    read = batches(data, fresh_degradations=True, group_size=2, zooms=(1.2, 1.4), crop_side=48)
    batch = read(0)
    assert batch.low.shape == (4, 3, 48, 48) and batch.spots.shape == (4, 1, 48, 48)
    for same in (batch.clean, batch.mask):
        assert same[0].equal(same[1]) and same[2].equal(same[3]) and not same[1].equal(same[2])
    assert not batch.low[0].equal(batch.low[1])
    assert batch.low.masked_select(batch.mask == 0).mean() < 0.01
    assert not read(1).low.equal(batch.low)
    assert read(0).low.equal(batch.low)


def test_a_crop_is_pillows(data):
    image = np.array(Part(data / "inputs")["clean"][0])
    theirs = PIL.Image.fromarray(image).resize((80, 80), PIL.Image.Resampling.BICUBIC).crop((9, 3, 73, 67))
    (ours,) = to_images(Crop(80, 3, 9, 64).of(to_tensor(image[None], CPU)))
    assert psnr(ours, np.array(theirs)) > 42


def test_an_unpaired_method_never_gets_the_originals_of_fresh_degradations(data):
    batch = batches(data, paired=False, fresh_degradations=True, flips=False)(0)
    assert len(rows_showing(batch.clean, Part(data / "targets")["clean"])) == 4
    assert batch.spots is None


@pytest.mark.parametrize(("quality", "rows"), [("poor", {0, 1, 2}), ("usable", {0, 2}), ("reject", {1})])
def test_real_photographs_have_the_quality_asked_for(data, quality, rows):
    poor, chosen = Part(data / "poor")["low"], {"real_quality": quality, "flips": False}
    with_pool = batches(data, pool=True, **chosen)(0)
    assert set(rows_showing(with_pool.real, poor)) == rows
    assert with_pool.low.equal(batches(data, **chosen)(0).low)
    assert set(rows_showing(batches(data, paired=False, inputs="real", **chosen)(0).low, poor)) == rows


def test_the_length_in_epochs():
    assert steps_of(TrainingSettings(epochs=200, batch_size=8), 5000) == TrainingSettings().steps
    assert steps_of(TrainingSettings(epochs=1.1, batch_size=16, group_size=4), 200) == 55
    assert with_one_length({"samples": 8})["epochs"] is None
    assert with_one_length({"samples": 8, "epochs": 2})["epochs"] == 2


class Game(Trainable):
    """Its second update depends on the first, and on a graph from before it."""

    def __init__(self, **settings):
        super().__init__(TrainingSettings(batch_size=5, **settings), 16)
        torch.manual_seed(0)
        self.generator, self.critic = nn.Conv2d(3, 3, 3, padding=1), nn.Conv2d(3, 1, 3)

    def enhance(self, low):
        return self.generator(low)

    def optimizers(self):
        return {name: torch.optim.SGD(each.parameters(), 0.01, 0.5) for name, each in self.named_children()}

    def updates(self, batch, progress):
        output = self.enhance(batch.low)
        real, fake = (self.critic(batch.clean) - 1).square(), self.critic(output.detach()).square()
        yield "critic", {"real": real.mean(), "fake": fake.mean()}
        yield "generator", {"fooling": (self.critic(output) - 1).square().mean()}


def playing(game, steps=6, **options):
    batch = contract.drawn_batch(5, 16, True, CPU)
    options |= step_options(game)
    return Training("game", game, lambda step: replace(batch, low=batch.low**step), steps, 0, 2, **options)


def finished(training):
    while training.record.step < training.steps:
        training.advance()
    return training


@pytest.mark.parametrize("micro_batch", [1, 2, 4])
def test_accumulation_gives_the_full_batchs_update(micro_batch):
    full, pieces = (
        finished(playing(Game(micro_batch=each, max_gradient_norm=0.5))) for each in (None, micro_batch)
    )
    torch.testing.assert_close(pieces.learner.state_dict(), full.learner.state_dict())
    assert pieces.record.history[-1] == pytest.approx(full.record.history[-1], rel=1e-4)


def test_pieces_keep_their_names(data):
    batch = batches(data)(0)
    assert [piece.names for _, piece in in_pieces(batch, 3)] == [batch.names[:3], batch.names[3:]]


def test_accumulation_is_refused_with_batch_norm(data):
    with pytest.raises(BenchError, match=r"BatchNorm layer `.*` normalises over the batch"):
        game = Game(micro_batch=1)
        game.norm = nn.BatchNorm2d(3)
        playing(game)


def test_clipping_bounds_each_optimisers_step():
    game = Game(max_gradient_norm=0.1)
    before = deepcopy(game)
    playing(game).advance()
    for now, earlier in zip(game.children(), before.children(), strict=True):
        a, b = (nn.utils.parameters_to_vector(each.parameters()) for each in (now, earlier))
        assert (a - b).norm().item() == pytest.approx(0.01 * 0.1, rel=1e-3)


def test_the_average_is_kept_and_training_goes_on_from_the_live_weights():
    plain, average = playing(Game()), 0
    for step in range(1, 7):
        plain.advance()
        decay = min(0.6, 1 - step**-0.75)
        average = decay * average + (1 - decay) * plain.learner.generator.weight.detach()
    training = finished(playing(Game(weight_average=0.6), validate=dict, select_by="step"))
    torch.testing.assert_close(training.record.best["weights"]["generator.weight"], average)
    assert training.learner.generator.weight.equal(plain.learner.generator.weight)


def test_validations_psnr_is_the_benchmarks(data):
    game, part = Game(select_by="psnr"), Part(data / "validation")
    game.enhance = lambda low: low
    expected = np.mean([psnr(low, clean) for low, clean in zip(part["low"], part["clean"], strict=True)])
    assert Validation(game, part, CPU)()["validation_psnr"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("column", "step"), [("validation", 3), ("validation_psnr", 6), ("step", 6)])
def test_the_chosen_score_decides_which_weights_are_kept(column, step):
    scores = iter([{"validation": 0.9, "validation_psnr": 20}, {"validation": 0.8, "validation_psnr": 21}])
    training = finished(playing(Game(), validate=partial(next, scores), select_by=column))
    assert training.record.best["step"] == step


def test_a_training_with_all_of_them_resumes_exactly(data, tmp_path):
    settings = NARROW["otre"] | {"epochs": 1.6, "batch_size": 4, "validations": 2, "select_by": "psnr"}
    settings |= {"fresh_degradations": True, "group_size": 2, "zooms": [1.1], "crop_side": 32}
    settings |= {"micro_batch": 2, "weight_average": 0.9, "max_gradient_norm": 1}
    straight, first, second = (drawn_training("otre", settings, data.parent, SIDE, CPU) for _ in range(3))
    loop.run(first, tmp_path, 3)
    loop.run(second, tmp_path)
    assert finished(straight).steps == 4
    assert second.record.history == straight.record.history
    torch.testing.assert_close(second.record.average, straight.record.average, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["otre", "tpot", "wgan", "scrnet", "gfenet", "pcenet"])
def test_a_built_in_method_that_may_accumulate_gets_its_full_gradient(name, tmp_path):
    group = 2 if name == "pcenet" else 1
    settings = NARROW[name] | {"batch_size": 2 * group, "group_size": group, "learning_rate": 1e-9}
    settings |= {"precision": "float32"} | (
        {} if name.endswith("net") else {"lambda_penalty": 0}
    )  # it is random
    gradients = []
    for micro_batch in (None, group):
        training = drawn_training(name, settings | {"micro_batch": micro_batch}, tmp_path, 32, CPU)
        go_late(training)
        training.advance()
        weights = (each for each in training.learner.parameters() if each.grad is not None)
        gradients.append(torch.cat([each.grad.flatten() for each in weights]))
    assert (gradients[1] - gradients[0]).norm() < 1e-3 * gradients[0].norm()
