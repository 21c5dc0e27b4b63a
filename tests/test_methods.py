import math
from contextlib import nullcontext

import pytest
import torch
import torchvision
from fundusbench.methods.context_ot import contextual_cost, feature_network
from fundusbench.methods.cyclegan import History, PatchGAN
from helpers import METHODS, TRAINED, narrow
from torch.utils.flop_counter import FlopCounterMode

from fundusbench.errors import BenchError
from fundusbench.method import Progress, build
from fundusbench.nn.critic import Critic
from fundusbench.nn.generator import Generator
from fundusbench.nn.segmenters import Cascade
from fundusbench.plugins import contract
from fundusbench.plugins.discovery import read_method
from fundusbench.settings import SegmenterSettings

CPU = torch.device("cpu")


def vgg19():
    return feature_network("vgg19", torchvision.models.vgg19().state_dict())[1:]  # without the normalisation


@pytest.mark.filterwarnings("ignore:for features")
@pytest.mark.parametrize(
    ("network", "parameters", "gigaflops"),
    [
        (lambda: Generator((80, 128, 176), spectral=False), 4_464_059, None),
        (lambda: Generator((80, 128, 176), spectral=True), 4_464_059, None),
        (lambda: Critic(64, 256), 8_393_665, 2.2),
        (lambda: PatchGAN(64), 2_764_737, 3.3),
        (Cascade, 15_533_320, 48.5),
        (vgg19, 20_024_384, 51.0),
    ],
)
def test_networks_at_paper_width_have_the_reference_size(network, parameters, gigaflops, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # the meta device has none
    with torch.device("meta"):
        network = network()
        assert sum(parameter.numel() for parameter in network.parameters()) == parameters
        if gigaflops:
            with FlopCounterMode(display=False) as counter:
                network(torch.empty(1, 3, 256, 256))
            assert counter.get_total_flops() / 1e9 == pytest.approx(gigaflops, abs=0.06)


@pytest.mark.parametrize("network", [Generator((4, 6, 8), spectral=True), Cascade(4, 2), Critic(4, 32)])
def test_no_parameter_is_dead(network):
    network(torch.rand(2, 3, 32, 32)).sum().backward()
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize("name", METHODS)
def test_contract(name, random_trunks):
    promises = list(contract.check(read_method(name), narrow(name), 32))
    assert len(promises) == (4 if name in TRAINED else 1)


@pytest.mark.parametrize("name", METHODS)
def test_planning_reads_the_settings_that_the_method_has(name):
    with torch.device("meta"):
        assert build(name, {}, 256).settings.model_dump(mode="json") == read_method(name).settings({})


def generator_terms(fraction, **settings):
    torch.manual_seed(0)
    training = contract.practice_run(
        read_method("tpot"), narrow("tpot") | settings, 32, SegmenterSettings(width=4, depth=2), CPU
    )
    progress = Progress(0, fraction, logged=True)
    *_, (_, terms) = training.learner.updates(training.batches(0), progress)
    return training.learner, terms, progress


def test_the_topology_term_gives_the_generator_a_gradient():
    method, terms, progress = generator_terms(0.5)
    gradients = torch.autograd.grad(terms["topology"], list(method.generator.parameters()))
    assert all(gradient.abs().sum() > 0 for gradient in gradients)
    assert progress.notes["topology_gradient_ratio"] > 0
    assert generator_terms(0.5, lambda_topo=10)[1]["topology"].item() == pytest.approx(
        10 * terms["topology"].item()
    )
    assert not any(key.startswith("segment") for key in method.state_dict())


def test_the_topology_term_waits_for_the_second_phase():
    assert set(generator_terms(0.49)[1]) == {"adversarial", "transport", "identity"}


def test_tpots_rate_restarts_with_each_phase():
    method = build("tpot", narrow("tpot"), 32)
    epochs = (0, 49, 50, 99, 100, 149, 150, 199)
    assert [method.schedule(epoch / 200) for epoch in epochs] == [1, 1, 0.1, 0.1, 1, 1, 0.1, 0.1]


def test_gradient_penalty_of_a_linear_critic():
    method = build("wgan", narrow("wgan"), 32)
    method.critic = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 1))
    expected = (method.critic[1].weight.norm().item() - 1) ** 2
    assert method.gradient_penalty(*torch.rand(2, 4, 3, 32, 32)).item() == pytest.approx(expected, rel=1e-4)


def test_wgan_moves_its_generator_on_every_fifth_batch():
    method, batch = build("wgan", narrow("wgan"), 32), contract.drawn_batch(2, 32, False, CPU)
    names = [[name for name, _ in method.updates(batch, Progress(step, 0))] for step in range(5)]
    assert names == [["critic", "critic"]] * 4 + [["critic", "critic", "generator"]]


def test_contextual_cost_against_its_formula():
    torch.manual_seed(0)
    output, source = torch.randn(2, 2, 5, 2, 3)
    centre, costs = source.mean((0, 2, 3))[:, None], []
    for f, g in zip(output.flatten(2) - centre, source.flatten(2) - centre, strict=True):
        d = [[1 - torch.cosine_similarity(a, b, 0).item() for b in g.T] for a in f.T]
        w = [[math.exp((1 - each / (min(row) + 1e-5)) / 0.5) for each in row] for row in d]
        costs.append(-math.log(sum(max(row[j] / sum(row) for row in w) for j in range(6)) / 6 + 1e-5))
    assert contextual_cost(output, source).item() == pytest.approx(sum(costs) / 2, rel=1e-4)


def test_the_history_fills_then_swaps_half_of_the_fakes():
    torch.manual_seed(0)
    history, fakes = History(50, 1), torch.arange(1050.0).reshape(-1, 1, 1, 1).expand(-1, 3, 1, 1)
    assert history(fakes[:50], 0).equal(fakes[:50])
    shown = history(fakes[50:], 50)
    assert 0.45 < (shown < fakes[50:]).float().mean() < 0.55
    assert sorted(torch.cat([shown, history.images])[:, 0].flatten().tolist()) == list(range(1050))


def test_missing_weights_are_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("FUNDUSBENCH_CACHE", str(tmp_path))
    with pytest.raises(BenchError, match="resnet18 weights are missing"):
        list(contract.check(read_method("context_ot"), narrow("context_ot"), 32))
