"""Every trainable parameter learns: in both precisions, and in compiled code."""

from functools import partial

import pytest
import torch
from helpers import configure, run_here

from benchmarks.drawn import NARROW, drawn_training, go_late, wake
from fundusbench.nn import compiling
from fundusbench.nn.losses import ms_ssim

CPU = torch.device("cpu")
# A constant added to all scores cancels in the Wasserstein loss, and BatchNorm cancels one added before it.
CANCELLED = ("critic.", "discriminator.shifts.", "energy.shifts.", "vessels.u")


def gradients(name, folder, device=CPU, compile="none", **changes):
    """By parameter, those that the optimisers were given in one late step. Later ones add to earlier."""
    settings = NARROW[name] | {"batch_size": 2, "learning_rate": 1e-12} | changes
    training, found = drawn_training(name, settings, folder, 32, device), {}

    def note(optimizer, *_):
        own = {weight for group in optimizer.param_groups for weight in group["params"]}
        for key, weight in training.learner.named_parameters():
            if weight in own and weight.grad is not None:
                found[key] = found.get(key, 0) + weight.grad.clone()

    for optimizer in training.optimizers.values():
        optimizer.register_step_pre_hook(note)
    wake(training.learner)
    go_late(training)
    training.compile = compile
    training.advance()
    return {key: found.get(key) for key, _ in training.learner.named_parameters()}


def assert_all_learn(found):
    for key, gradient in found.items():
        assert gradient is not None and gradient.isfinite().all(), key
        assert gradient.any() or (key.startswith(CANCELLED) and (key.endswith("bias") or "shifts" in key)), (
            key
        )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("drawn")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", NARROW)
def test_every_trainable_parameter_gets_a_gradient(name, precision, folder):
    assert_all_learn(gradients(name, folder, precision=precision))


@pytest.fixture
def traced(monkeypatch):
    """Compiling that fails at a graph break, and stops short of building kernels. Lists what it ran."""
    ran = []

    def compiled(function, mode):
        ran.append(function.__name__)
        return torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=False)

    monkeypatch.setattr(compiling, "compiled", compiled)
    return ran


COMPILED = {
    "tpot": {"with_weights", "ms_ssim", "forward"},
    "otre": {"with_weights", "ms_ssim"},
    "ott": {"restore"},
    "wgan": {"restore"},
    "context_ot": {"restore", "context"},
    "cyclegan": {"restore"},
    "cofenet": {"losses"},
    "cunsb": {"encode", "draw", "ssim"},
    "relight": {"restore", "ssim"},
    "scrnet": {"forward"},
    "gfenet": {"forward"},
    "pcenet": {"forward"},
    "isecret": {"forward"},
    "led": {"forward"},
}


@pytest.mark.parametrize("name", NARROW)
def test_compiled_steps_have_no_graph_break_and_the_same_gradients(name, folder, traced):
    step = partial(gradients, name, folder, precision="float32")
    plain, compiled = (
        torch.cat([each.flatten() for each in step(compile=mode).values()]) for mode in ("none", "kernels")
    )
    assert set(traced) == COMPILED[name]
    assert (compiled - plain).norm() < 1e-3 * plain.norm()


def test_a_compiled_backward_pass_keeps_full_precision(traced):
    a, b = torch.rand(2, 1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    plain = torch.autograd.grad(ms_ssim(a.requires_grad_(), a.detach().lerp(b, 0.2)), a)
    with compiling.compiled_step("kernels"):
        with torch.autocast("cpu", torch.bfloat16):
            similarity = ms_ssim(a, a.detach().lerp(b, 0.2))
        torch.testing.assert_close(torch.autograd.grad(similarity, a), plain, rtol=1e-4, atol=1e-7)
    assert traced == ["ms_ssim"]


def test_logged_steps_and_validation_are_never_compiled(folder, traced):
    training = drawn_training("tpot", NARROW["tpot"] | {"batch_size": 2}, folder, 32, CPU)
    training.compile, training.record.step = "kernels", training.steps - 1
    training.advance()
    assert {"topology_gradient_ratio", "validation"} < set(training.record.history[0])
    assert not traced


def test_the_setting_reaches_the_training_and_changing_it_reruns_nothing(tmp_path, monkeypatch):
    modes = set()
    monkeypatch.setattr(compiling, "compiled", lambda function, mode: modes.add(mode) or function)
    monkeypatch.chdir(configure(tmp_path, methods=["ott"]))
    model = "runs/ott.seed0/model"
    assert model in run_here(model, compile="cuda-graphs")
    assert modes == {"cuda-graphs"}
    assert not run_here(model)
