"""What a plug-in may ask of planning and inference: masks, sizes, real photographs and weights of its own."""

import json
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TOY, clinic_with, configure, edit, examples, planned, run_here, steps_taken
from safetensors.torch import save_file
from tensorboardX.proto.event_pb2 import Event

from fundusbench.data.compressed import read_outputs
from fundusbench.errors import BenchError
from fundusbench.method import Enhancer, build
from fundusbench.plugins import contract
from fundusbench.plugins.demands import takes
from fundusbench.plugins.discovery import ONLY_BY_NAME, read_method
from fundusbench.runtime.recipes import FIRST_SETTINGS
from fundusbench.stages.enhance import live_parameters
from fundusbench.training import inference
from fundusbench.training.checkpoint import read_state
from fundusbench.util.files import read_rows

CPU, RESULTS = torch.device("cpu"), Path("results/demo")
MASKED = """
from fundusbench.method import Enhancer

META = {"label": "Field", "supervision": "none", "sides": {"multiple_of": 20, "smallest": 50}}


class Method(Enhancer):
    def enhance(self, low, mask):
        assert low.shape[2:] == (60, 60)
        return mask.expand_as(low)
"""
COPY = "import shutil, sys; shutil.copytree(*sys.argv[1:], dirs_exist_ok=True)"


def outputs(run):
    return read_outputs(RESULTS / f"runs/{run}/enhanced/clinic", "test")[:]


def remarks(review):
    rows = review.plan.jobs["tables"].request["layout"]["rows"]
    return {row["method"]: " ".join(row["remarks"]) for row in rows}


def toy_with(**meta):
    edit(Path("methods/toy.py"), '"inference"', f'{repr(meta)[1:-1]}, "inference"')


def test_a_plug_in_and_a_command_get_the_mask_and_padding_is_cropped_off(clinic):
    Path("methods/field.py").write_text(MASKED)
    command = {"enhance": f'{sys.executable} -c "{COPY}" {{mask}} {{output}}'}
    clinic_with(methods=["field", "copy"], external={"copy": command})
    run_here("runs/field/enhanced/clinic", "runs/copy/enhanced/clinic")
    masks = np.load(RESULTS / "data/clinic/32px/test/mask.npy")[..., None]
    assert (outputs("field") == masks).all() and (outputs("copy") == masks).all()
    assert list(contract.check(read_method("field"), {}, 32))


def test_a_method_of_twice_the_scale_is_scored_from_compressed_inputs(clinic):
    clinic_with(settings={"toy": {"scale": 2}})
    run_here()
    stored = sorted(path.name for path in (RESULTS / "data/clinic/64px/test").glob("*.[nz]*"))
    assert stored == ["low.zip", "mask.zip"]
    assert outputs("toy.seed0").shape == outputs("identity").shape


def test_a_second_parameter_of_another_name_is_not_given_the_mask():
    method, low = Enhancer(None, 8), torch.ones(1, 3, 8, 8)
    method.enhance = lambda low, strength=0.5: strength * low
    assert inference.enhance(method, low, low[:, :1]).equal(low / 2)


def test_relight_uses_the_mask_only_if_it_is_set_to():
    batch = contract.drawn_batch(1, 32, True, CPU)
    for field in ("guessed", "mask"):
        method = build("relight", {"field": field}, 32)
        torch.nn.init.ones_(method.lighting.overall.bias)
        same = method.enhance(batch.low, batch.mask).equal(method.enhance(batch.low, batch.mask.roll(3, 3)))
        assert same == (field == "guessed")


def test_parameters_are_counted_without_a_graph():
    class Sampler(Enhancer):
        def enhance(self, low):
            assert not torch.is_grad_enabled()
            return self.denoiser(self.denoiser(low.to(self.critic.weight.device)))

    method = Sampler(None, 8)
    method.denoiser, method.critic = torch.nn.Conv2d(3, 3, 1), torch.nn.Conv2d(3, 5, 1)
    assert live_parameters(method, 8, CPU) == 3 * 3 + 3


@pytest.mark.parametrize(
    ("meta", "settings", "message"),
    [
        ({"sides": {"multiple_of": 24}}, {}, "32 px, and takes multiples of 24 from 24: change `size`"),
        (
            {"sides": {"smallest": "validations"}},
            {"validations": 20, "crop_side": 16},
            "20: change `crop_side`",
        ),
        ({"sides": {"smallest": "depth"}}, {}, "`sides`: .*depth"),
        ({"real": True}, {}, "real poor photographs, and clinic has none"),
        ({"spans_batch": "it ranks them"}, {"micro_batch": 1}, "since it ranks them"),
        ({"real": False}, {"inputs": "real"}, "is for unpaired methods"),
        ({"real": False}, {"group_size": 2}, "needs `fresh_degradations"),
        ({"real": False}, {"group_size": 3, "fresh_degradations": True}, "multiple of `group_size`"),
        ({"real": False}, {"crop_side": 33}, "more than the 32 px"),
        ({"real": False}, {"pretrained": "lost.safetensors"}, "there is no file lost.safetensors"),
    ],
)
def test_planning_refuses_what_a_method_cannot_do(clinic, meta, settings, message):
    toy_with(**meta)
    with pytest.raises(BenchError, match=message):
        planned(settings={"toy": settings})


def test_a_recipe_lists_a_later_setting_only_while_it_is_on(clinic):
    def toy(**settings):
        review = planned(settings={"toy": settings})
        return review.plan.jobs["runs/toy.seed0/model"].model, review

    plain, review = toy()
    assert set(plain.recipe.settings) == {*FIRST_SETTINGS, "strength", "late", "turn"}
    assert review.holds("runs/toy.seed0/model")
    averaged, _ = toy(weight_average=0.9)
    assert averaged.differences(plain.recipe) == ["`weight_average` was None and is now 0.9"]
    assert plain.differences(averaged.recipe) == ["`weight_average` was 0.9 and is now None"]
    edit(Path("methods/toy.py"), "    late:", "    fresh_degradations: bool = True\n    late:")
    assert not toy()[1].holds("runs/toy.seed0/model")


def test_training_starts_from_the_users_file_and_follows_its_bytes(clinic):
    setup = "    def setup(self, aids):\n        self.load_state_dict(aids.pretrained)\n\n    def enhance("
    edit(Path("methods/toy.py"), "    def enhance(", setup)
    clinic_with(settings={"toy": {"pretrained": "start.safetensors", "epochs": 2, "batch_size": 1}})
    for start in (0.2, 0.9):
        save_file({"gain": torch.full((3, 1, 1), start)}, "start.safetensors")
        run_here("runs/toy.seed0/model")
        assert steps_taken() == 2 * len(read_rows(RESULTS / "data/clinic/training/32px/inputs/images.csv"))
        gain = read_state(RESULTS / "runs/toy.seed0/model/weights.safetensors")["weights"]["gain"]
        assert gain.mean().item() == pytest.approx(start, abs=0.07)


def test_an_unpaired_method_trains_on_real_photographs_and_its_row_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("methods").mkdir()
    saving = '        torch.save(batch.low, "low")\n        weight = '
    Path("methods/toy.py").write_text(
        TOY.replace('"paired"', '"unpaired"').replace("        weight = ", saving)
    )
    settings = {"toy": {"inputs": "real", "flips": False}}
    configure(Path(), methods=["toy"], settings=settings, synthetic={"patients": 6, "poor": 2})
    run_here("runs/toy.seed0/model")
    poor = np.load(RESULTS / "data/eyeq/poor_training/32px/poor_training/low.npy")
    given = (255 * torch.load("low", weights_only=True)).round().byte().permute(0, 2, 3, 1).numpy()
    assert {image.tobytes() for image in given} <= {image.tobytes() for image in poor}
    review = planned()
    assert review.holds("runs/toy.seed0/model") and "in place of simulated inputs" in remarks(review)["toy"]


def test_released_weights_are_loaded_and_never_tested_on_their_patients(clinic, monkeypatch):
    for name, text in examples("A method with released weights").items():
        Path(name).write_text(text.replace('"eyeq"', '"clinic"'))
    save_file(
        {"mix.weight": torch.eye(3).flip(0)[..., None, None], "mix.bias": torch.zeros(3)}, "mixer.safetensors"
    )
    tested = read_rows(RESULTS / "data/clinic/32px/test/images.csv")[0]["patient"]
    Path("mixer_patients.txt").write_text("someone else\n")
    clinic_with(methods=["mixer", "identity"])
    run_here("runs/mixer/enhanced/clinic")
    assert (outputs("mixer") == outputs("identity")[..., ::-1]).all()
    assert "released weights" in remarks(planned())["mixer"]

    Path("mixer_patients.txt").write_text(f"someone else\n{tested}\n")
    with pytest.raises(BenchError, match=f"have seen 1 of the patients .* such as {tested}"):
        planned()
    monkeypatch.setattr("fundusbench.planning.released.expected_patients", lambda *_: set())
    with pytest.raises(BenchError, match="have seen 1 of the patients in the test set clinic"):
        run_here("runs/mixer/enhanced/clinic")


def test_released_weights_may_know_the_validation_photographs_of_the_audit(clinic):
    for name, text in examples("A method with released weights").items():
        Path(name).write_text(text.replace('"eyeq"', '"clinic"'))
    save_file({"mix.weight": torch.eye(3)[..., None, None], "mix.bias": torch.zeros(3)}, "mixer.safetensors")
    manifest = read_rows(RESULTS / "data/clinic/manifest/manifest.csv")
    Path("mixer_patients.txt").write_text(
        "\n".join(row["patient"] for row in manifest if row["part"] != "test")
    )
    clinic_with(methods=["mixer"], metrics=["robustness"], judge={"samples": 16})
    assert "runs/mixer/enhanced/probes" in run_here("runs/mixer/enhanced/probes")


def test_the_shipped_row_is_the_shipped_network():
    assert len(list(contract.check(read_method("shipped"), {}, 64))) == 2


def test_others_adds_no_later_built_in_method_but_a_users_own_of_that_name(clinic):
    Path("methods/local_mean.py").write_text(MASKED)
    clinic_with(methods=["others"], external={"scrnet": {"enhance": "true"}})
    assert set(planned().plan.methods) & set(ONLY_BY_NAME) == {"local_mean", "scrnet"}


def test_paper_plans_at_512_px_and_for_a_test_set_of_512_px(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/large.yaml").write_text("kind: test\nsize: 512")
    small = {"inputs": 2, "targets": 2, "validation": 2, "test": 2}
    chosen = {
        "preset": "paper",
        "seeds": [0],
        "split": small,
        "synthetic": {"patients": 9, "vessel_images": 2},
    }
    review = planned(**chosen, size=512)
    assert review.plan.jobs["runs/cofenet.seed0/model"].inputs["data"] == ["data/eyeq/training/512px"]
    assert "`scale: 1` in place of 2" in remarks(review)["cofenet"]
    job = planned(**chosen, tests=["large"]).plan.jobs["runs/cofenet.seed0/enhanced/large"]
    assert (job.inputs["images"], job.request["side"], job.request["padded"]) == (
        ["data/large/512px"],
        512,
        512,
    )


def test_a_network_as_deep_as_its_size_is_padded_to_a_multiple_of_that():
    taken = takes(read_method("scrnet"), {}, 128)
    assert [taken.at_least(side) for side in (64, 128, 160, 512)] == [128, 128, 256, 512]


def events(folder):
    """Each record has a length, its checksum, an event and its checksum. A new start drops later steps."""
    kept = []
    for path in sorted(folder.iterdir()):
        data = path.read_bytes()
        while data:
            (length,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            if event.HasField("session_log"):
                kept = [each for each in kept if each[0] < event.step]
            kept += [(event.step, value) for value in event.summary.value]
    return kept


def test_tensorboard_shows_the_history_of_a_training_that_was_resumed(clinic, monkeypatch):
    clinic_with(training={"samples": 12, "validations": 6})
    monkeypatch.setenv("STOP_AT", "2")
    with pytest.raises(BenchError, match="stopped at step 3"):
        run_here("runs/toy.seed0/model")
    monkeypatch.delenv("STOP_AT")
    run_here("runs/toy.seed0/model")
    shown, model = events(RESULTS / "tensorboard/toy.seed0"), RESULTS / "runs/toy.seed0/model"
    history = read_rows(model / "history.csv")
    for tag, column in (("gain/error", "gain/error"), ("validation/ssim", "validation")):
        expected = [(int(row["step"]), pytest.approx(float(row[column]))) for row in history]
        assert [(step, value.simple_value) for step, value in shown if value.tag == tag] == expected
    assert {(value.image.height, value.image.width) for _, value in shown if value.HasField("image")} == {
        (64, 96)
    }
    kept = json.loads((model / "provenance.json").read_text())["kept_step"]
    assert kept == read_state(model / "weights.safetensors")["step"]
