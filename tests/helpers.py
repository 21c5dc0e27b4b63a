import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints
from unittest import mock

import yaml

from fundusbench.planning import versions
from fundusbench.planning.config import load_config, merged
from fundusbench.planning.plan import Plan
from fundusbench.planning.session import Session
from fundusbench.planning.tables import plan_tables
from fundusbench.plugins.discovery import read_method
from fundusbench.runtime import source
from fundusbench.runtime.job import Job
from fundusbench.runtime.runner import Runner
from fundusbench.util.files import read_rows
from fundusbench.util.paths import search_path

REPOSITORY = Path(__file__).parents[1]
IN_THE_PAPER_PRESET = ["tpot", "otre", "ott", "wgan", "context_ot", "cyclegan", "cunsb", "cofenet", "relight"]
TRAINED = [*IN_THE_PAPER_PRESET, "scrnet", "gfenet", "pcenet", "isecret", "led"]
METHODS = [*TRAINED, "identity", "clahe", "local_mean", "clean"]
TINY = {
    "synthetic": {"patients": 8, "vessel_images": 2, "poor": 2, "real": 0, "lesion_images": 0},
    "size": 32,
    "split": {"validation": 2, "test": 6},
    "methods": ["tpot", "identity"],
    "metrics": ["ssim", "psnr"],
    "ablation": {"values": [1]},
    "repeats": 1,
    "probes": 4,
    "degradations": 0,
    "segmenter": {"samples": 160},
    "judge": {"samples": 320},
    "training": {"samples": 16, "validations": 4},
    "tasks": {"segmentation": {"samples": 160}, "topology": {"samples": 16}},
}


TOY = """
import os
import signal

import torch

from fundusbench.method import Trainable
from fundusbench.settings import TrainingSettings

META = {"label": "Toy", "supervision": "paired", "inference": ["strength"]}
START = 0.5


class Settings(TrainingSettings):
    learning_rate: float = 0.01
    strength: float = 1
    late: float = 1
    turn: float = 0.5


class Method(Trainable):
    def __init__(self, settings, size):
        super().__init__(settings, size)
        self.gain = torch.nn.Parameter(torch.full((3, 1, 1), START) + 0.01 * torch.rand(3, 1, 1))

    def enhance(self, low):
        return low.lerp(low * self.gain, self.settings.strength).clamp(0, 1)

    def optimizers(self):
        return {"gain": torch.optim.Adam(self.parameters(), self.settings.learning_rate)}

    def updates(self, batch, progress):
        with open("steps.log", "a") as log:
            log.write(f"{progress.step}\\n")
        if str(progress.step) == os.environ.get("STOP_AT"):
            os.kill(os.getpid(), signal.SIGTERM)
        weight = self.settings.late if progress.fraction >= self.settings.turn else 1
        yield "gain", {"error": weight * (self.enhance(batch.low) - batch.clean).square().mean()}
"""
CLINIC = {
    "photographs": "clinic",
    "methods": ["toy", "identity"],
    "split": {"validation": 2, "test": 3},
    "synthetic": {"patients": 1, "vessel_images": 1},
    "training": {"samples": 8, "validations": 2},
}


def steps_taken():
    """By the method `toy` in the working folder, since this was last asked."""
    log = Path("steps.log")
    count = len(log.read_text().split()) if log.exists() else 0
    log.unlink(missing_ok=True)
    return count


def clinic_with(**changes):
    configure(Path(), **merged(CLINIC, changes))


def photograph_in(part):
    rows = read_rows(Path("results/demo/data/clinic/manifest/manifest.csv"))
    return Path("photographs", next(row["file"] for row in rows if row["part"] == part))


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


def call(folder, *command, status=0, program=(sys.executable, "-m"), **environment):
    """What `python -m command` printed. `status=None` stands for any failure, which must be a clear one."""
    arguments = [*map(str, (*program, *command))]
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


def snakemakes_log(folder):
    """Of the latest run. It has the lines for each job that the display leaves out."""
    return max((folder / ".snakemake/log").iterdir()).read_text()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run_job(stage, output, inputs, **request):
    """Call a stage directly. Its result has no provenance."""
    output.mkdir(parents=True, exist_ok=True)
    run = importlib.import_module(f"fundusbench.stages.{stage}").run
    job = Job(stage, output, inputs, output.with_name(f"{output.name}.state"), results=output.parent)
    run(job, get_type_hints(run)["request"](**request))
    return output


def forget_plugins():
    """As in a new process: the working folder's plug-ins are found, read and imported anew."""
    source.forget_plugins()
    versions.version.cache_clear()
    importlib.invalidate_caches()
    for folder in source.PLUGIN_FOLDERS:
        package = importlib.import_module(f"fundusbench.{folder}")
        package.__path__ = [str(each) for each in search_path(folder)]
        for name, module in list(sys.modules.items()):
            if name.startswith(f"{package.__name__}.") and not Path(module.__file__).is_relative_to(
                REPOSITORY
            ):
                del sys.modules[name]


def planned(**overrides):
    """What a run in the working folder would do, with every file read anew."""
    forget_plugins()
    return plan_tables(Plan(load_config(overrides)))


def run_here(*targets, forced=False, **overrides):
    """Run the jobs that do not hold in this process, as Snakemake would in others. Returns their names."""
    forget_plugins()
    with mock.patch.dict(os.environ):
        session, done = Session.start(overrides, use_conda=False), []
        if forced:
            session.force()
        plan = session.plan

        def make(name):
            job = plan.jobs[name]
            if name in done or (session.review.holds(name) and not forced):
                return
            for earlier in job.earlier:
                make(earlier)
            shutil.rmtree(plan.results / name, ignore_errors=True)
            inputs = {role: [plan.results / each for each in names] for role, names in job.inputs.items()}
            try:
                with mock.patch("gc.freeze"):
                    Runner(plan, job, inputs).run()
            finally:
                if torch := sys.modules.get("torch"):
                    torch.set_flush_denormal(False)  # which a job sets for its whole process
            done.append(name)

        for target in targets or ["tables"]:
            make(target)
    return done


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
