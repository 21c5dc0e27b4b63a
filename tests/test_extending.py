"""The examples of docs/extending.md, run as they stand there."""

import os
import shutil
import sysconfig
import venv
import zipfile

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from helpers import (
    REPOSITORY,
    call,
    clinic_with,
    configure,
    edit,
    examples,
    follow,
    fundusbench,
    run_here,
    snakemakes_log,
)

from fundusbench.data.images import shrink, write_png
from fundusbench.data.synthetic import draw_retina
from fundusbench.util.version import VERSION

TABLE = "results/demo/tables/table1.csv"


def table(folder, path=TABLE):
    return pd.read_csv(folder / path, index_col="method")


def install_wheel(folder):
    """Into a new environment, which borrows this one's libraries but not its fundusbench."""
    call(folder, "build", "--no-isolation", "-o", folder, REPOSITORY)
    (wheel,) = folder.glob(f"fundusbench-{VERSION}-*.whl")
    venv.create(environment := folder / "environment", symlinks=True)
    call(folder, "pip", "--python", environment, "install", "--no-deps", "--no-index", wheel, PYTHONPATH="")
    (packages,) = environment.glob("lib/*/site-packages")
    assert {each.name for each in packages.iterdir()} == {"fundusbench", f"fundusbench-{VERSION}.dist-info"}
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    names = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in names if name.endswith((".pyc", ".npy", ".png", ".csv"))]
    assert all(f"fundusbench/bundled/data/{each.name}" in names for each in REPOSITORY.glob("data/*.yaml"))
    return environment / "bin/fundusbench", packages


def test_a_method_in_one_file_and_a_metric_reach_table_1_from_an_installed_wheel(tmp_path):
    program, packages = install_wheel(tmp_path)
    folder = configure(
        tmp_path / "work",
        methods=["my_method", "identity"],
        metrics=["ssim", "psnr"],
        training={"samples": 400},
    )

    def installed(*arguments):
        return call(folder, *arguments, program=[program], PYTHONPATH="")

    installed("new-method", "my_method")
    source = (folder / "methods/my_method.py").read_text()
    assert source == examples("A method in one file")["methods/my_method.py"]
    assert len(source.splitlines()) < 40
    assert installed("check", "--method", "my_method").count("ok ") == 4
    assert "my_method" in installed("methods")
    installed("run")
    assert f"{packages}/fundusbench/bundled" in installed("run", "--dry-run", "--verbose")
    assert table(folder)["psnr"]["my_method"] > table(folder)["psnr"]["identity"]

    follow(
        folder,
        "A metric",
        methods=["my_method", "identity"],
        metrics=["ssim", "psnr", "mae"],
        training={"samples": 400},
    )
    installed("run", TABLE)
    log = snakemakes_log(folder)
    assert "rule score" in log and "rule train" not in log and "rule enhance" not in log
    assert table(folder)["mae"]["my_method"] < table(folder)["mae"]["identity"]
    assert "MAE ↓" in (folder / "results/demo/tables/table1.md").read_text()

    write_png(folder / "eye.png", draw_retina(0, 0, "left").image)
    assert "Enhanced 1 " in installed("enhance", "eye.png", "better.png", "--page", "review.html")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".clamp(0, 1)", " - 1", "not from 0 to 1"),
        (".clamp(0, 1)", "[:, :1]", "made the shape"),
        (".abs().mean()", ".mean() * 0", "changed no weight"),
        (".abs().mean()", ".mean() / 0", "network/l1 became"),
        (
            "from torch import",
            "import no_such_library\nfrom torch import",
            "mine.py, line 5: ModuleNotFoundError",
        ),
    ],
)
def test_the_contract_catches_a_faulty_method(tmp_path, old, new, message):
    fundusbench(tmp_path, "new-method", "mine")
    edit(tmp_path / "methods/mine.py", old, new)
    assert message in fundusbench(tmp_path, "check", "--method", "mine", status=None)


@pytest.mark.parametrize("name", ["tpot", "../up", "My Method"])
def test_new_method_overwrites_nothing(tmp_path, name):
    assert "Error" in fundusbench(tmp_path, "new-method", name, status=None)
    assert not list(tmp_path.iterdir())


def test_a_command_and_a_folder_of_outputs(tmp_path):
    fundusbench(configure(tmp_path, methods=["identity"]), "run", "export")
    shutil.copytree(tmp_path / "results/demo/export/inputs", tmp_path / "enhanced")
    headings = "A method as a command", "A method as a folder of outputs"
    follow(tmp_path, *headings, methods=["gain", "mine", "identity"])
    assert "add --use-conda" in fundusbench(tmp_path, "run", status=None)

    # The cluster tests run it in its own environment.
    follow(tmp_path, *headings, methods=["gain", "mine", "identity"], external={"gain": {"conda": None}})
    fundusbench(tmp_path, "run", PATH=os.defpath)  # as if the environment were not activated
    scores = table(tmp_path)
    assert scores["ssim"]["mine"] == scores["ssim"]["identity"] != scores["ssim"]["gain"]
    assert scores["external"].to_dict() == {"gain": True, "mine": True, "identity": False}
    assert "My network (external)" in (tmp_path / "results/demo/tables/table1.md").read_text()

    given = {
        np.asarray(PIL.Image.open(path)).tobytes()
        for path in (tmp_path / "results/demo/export").rglob("*.png")
    }
    secret = [
        np.load(tmp_path / f"results/demo/data/{part}/clean.npy")
        for part in ("eyeq/32px/test", "eyeq/training/32px/inputs", "drive/32px/test")
    ]
    assert not given & {image.tobytes() for image in np.concatenate(secret)}

    follow(tmp_path, *headings, methods=["mine"], degradation={"seed": 1})
    assert "made from earlier inputs" in fundusbench(tmp_path, "run", TABLE, status=None)
    follow(tmp_path, *headings, methods=["mine"])
    first, second, *_ = sorted((tmp_path / "enhanced/eyeq/test").iterdir())
    first.rename(stray := first.with_name("stray.png"))
    output = fundusbench(tmp_path, "run", TABLE, status=None)
    assert f"Missing: eyeq/test/{first.name}" in output and "Extra: eyeq/test/stray.png" in output
    stray.rename(first)
    write_png(second, np.zeros((33, 32, 3), np.uint8))
    assert f"{second.name} (32×33, not 32×32)" in fundusbench(tmp_path, "run", TABLE, status=None)


def test_a_method_metric_or_command_that_edits_its_arguments_changes_no_other_result(clinic):
    honest = table(clinic)["psnr"]["identity"]
    (clinic / "eval").mkdir()
    (clinic / "eval/blanks.py").write_text(
        'META = {"label": "Blanks", "better": "lower"}\n'
        "def score(candidate, reference, mask):\n"
        "    candidate[:] = reference[:] = mask[:] = 0\n    return 1\n"
    )
    (clinic / "spoil.sh").write_text("cp -r $1/. $2; for f in $1/*.png; do echo spoilt > $f; done")
    commands = {name: {"enhance": "sh spoil.sh {input} {output}"} for name in ("first", "second")}
    clinic_with(
        methods=["first", "second", "identity"], metrics=["blanks", "psnr_fov", "psnr"], external=commands
    )
    run_here()
    assert list(table(clinic)["psnr"]) == [honest] * 3 and table(clinic)["psnr_fov"].max() < honest


def test_plugins_of_version_0_1_find_what_they_import(clinic):
    (clinic / "eval").mkdir()
    (clinic / "eval/mine.py").write_text(
        "from fundusbench.fidelity import psnr\nfrom fundusbench.trial import Scores, Trial\n"
        "from fundusbench.networks.generator import Generator\nfrom fundusbench import tensors\n"
        'META = {"images": "photographs", "columns": {"mine": {"label": "Mine", "better": "higher"}}}\n'
        "def evaluate(trial: Trial, settings) -> Scores:\n"
        "    pairs = zip(trial.part('test').rows, trial.outputs('test'), trial.part('test')['clean'])\n"
        "    return [row | {'mine': psnr(output, clean)} for row, output, clean in pairs]\n"
    )
    clinic_with(metrics=["psnr", "mine"])
    run_here()
    assert table(clinic)["mine"].tolist() == table(clinic)["psnr"].tolist()


def test_her_own_photographs_and_a_second_vessel_set(tmp_path):
    rows = ["File;Patient ID;Quality;DR"]
    for number in range(14):
        retina = draw_retina(1, number, "left")
        write_png(tmp_path / f"photographs/visit {number % 3}/眼 {number}.png", shrink(retina.image, 128))
        rows.append(f"眼 {number}.png;p{number // 2};good;0")
        retina = draw_retina(2, number, "left")  # a copy of a training photograph would be left out
        (tmp_path / "chase").mkdir(exist_ok=True)
        PIL.Image.fromarray(retina.image).save(tmp_path / f"chase/Image_{number + 1:02}L.jpg")
        write_png(tmp_path / f"chase/Image_{number + 1:02}L_1stHO.png", retina.vessels)
    (tmp_path / "photographs/labels.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    vessels = {"vessels": ["drive", "chase_db1"], "folders": {"chase_db1": "chase"}}
    follow(tmp_path, "A data set", methods=["identity"], metrics=["ssim", "segmentation"], **vessels)
    fundusbench(tmp_path, "run", path := "results/laptop/tables/table1.csv")
    row = table(tmp_path, path).loc["identity"]
    assert row["data"] == "Our clinic" and 0.5 < row["auc_chase_db1"] != row["auc"]
    manifest = pd.read_csv(tmp_path / "results/laptop/data/clinic/manifest/manifest.csv")
    assert (manifest.groupby("patient")["part"].nunique() == 1).all() and len(manifest) == 14
    assert "CHASE\\_DB1" in (tmp_path / "results/laptop/tables/chase_db1.md").read_text()
