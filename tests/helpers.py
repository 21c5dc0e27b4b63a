import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from fundusbench.planning.config import load_config, merged
from fundusbench.planning.plan import Plan
from fundusbench.plugins.discovery import read_method
from fundusbench.runtime.job import Job

REPOSITORY = Path(__file__).parents[1]
TRAINED = ["tpot", "otre", "ott", "wgan", "context_ot", "cyclegan", "cunsb", "cofenet", "relight"]
METHODS = [*TRAINED, "identity", "clahe", "clean"]
TINY = {
    "synthetic": {"patients": 8, "vessel_images": 2},
    "size": 32,
    "split": {"validation": 2, "test": 6},
    "methods": ["tpot", "identity"],
    "metrics": ["ssim", "psnr"],
    "ablation": {"values": [1]},
    "repeats": 1,
    "probes": 4,
    "segmenter": {"samples": 160},
    "judge": {"samples": 320},
    "training": {"samples": 16, "validations": 4},
    "tasks": {"segmentation": {"samples": 160}, "topology": {"samples": 16}},
}


def narrow(name):
    """A method's settings in the demo."""
    return Plan(load_config({"preset": "demo", "methods": name})).method_settings(read_method(name), {})


def configure(folder, **changes):
    (folder / "config").mkdir(parents=True, exist_ok=True)
    (folder / "config/config.yaml").write_text(yaml.safe_dump(merged(TINY, changes)))
    return folder


def checkout(folder):
    """A copy of the project that a test may edit."""
    for name in ("src", "methods", "eval", "workflow", "config", "profiles"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [*REPOSITORY.glob("data/*.yaml"), REPOSITORY / "Snakefile", REPOSITORY / "environment.yml"]:
        (target := folder / path.relative_to(REPOSITORY)).parent.mkdir(exist_ok=True)
        shutil.copy(path, target)
    return folder


def call(folder, *command, status=0, **environment):
    """What `python -m command` printed. `status=None` stands for any failure, which must be a clear one."""
    arguments = [sys.executable, "-m", *map(str, command)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(
        arguments, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode != 0 if status is None else done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def fundusbench(folder, *arguments, **options):
    return call(folder, "fundusbench", *arguments, **options)


def scheduled(output):
    """The jobs that Snakemake listed, by folder."""
    return set(re.findall(r"^    output: results/\w+/(tables|report|[^,\s]+)", output, re.MULTILINE))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run_job(rule, output, inputs, **settings):
    output.mkdir(parents=True, exist_ok=True)
    job = Job(rule, output, inputs, output.with_name(f"{output.name}.state"))
    module = importlib.import_module(f"fundusbench.stages.{rule}")
    module.run(job, module.Prepare(**settings)) if rule == "prepare" else module.run(job, **settings)
    return output


def examples(heading):
    """The files that one section of docs/extending.md shows, by path."""
    section = (REPOSITORY / "docs/extending.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", section, re.DOTALL))


def follow(folder, *headings, **changes):
    """Write those sections' files. Their configs are laid over the tiny one."""
    for heading in headings:
        for name, text in examples(heading).items():
            if name == "config/config.yaml":
                changes = merged(yaml.safe_load(text), changes)
            else:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
    return configure(folder, **changes)
