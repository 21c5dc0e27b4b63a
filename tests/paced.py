"""A tiny method whose steps take a set time, and that a test can hold or break while it trains."""

from pathlib import Path

from helpers import configure

from fundusbench.planning.config import merged

# The file `hold/<seed>` slows that run's steps to one a second; `break/<seed>` ends it at that step.
# With `worker/<seed>` it forks a process that outlives it, as those of a pool can.
METHOD = """
import multiprocessing
import time
from pathlib import Path

import torch
from torch import nn, optim

from fundusbench.method import Trainable
from fundusbench.settings import TrainingSettings

META = {"label": "Paced", "supervision": "paired"}


class Settings(TrainingSettings):
    pause: float = 0


class Method(Trainable):
    def __init__(self, settings, size):
        super().__init__(settings, size)
        self.network = nn.Conv2d(3, 3, 3, padding=1)
        self.seed = str(torch.initial_seed())
        if Path("worker", self.seed).exists():
            multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,)).start()

    def enhance(self, low):
        return (low + 0.1 * self.network(low)).clamp(0, 1)

    def optimizers(self):
        return {"network": optim.Adam(self.parameters(), 0.01)}

    def updates(self, batch, progress):
        time.sleep(1 if Path("hold", self.seed).exists() else self.settings.pause)
        if (fault := Path("break", self.seed)).exists() and progress.step >= int(fault.read_text()):
            raise ValueError("it was told to break")
        yield "network", {"l1": (self.enhance(batch.low) - batch.clean).abs().mean()}
"""


def paced_project(folder, **changes):
    (folder / "methods").mkdir(parents=True, exist_ok=True)
    (folder / "methods/paced.py").write_text(METHOD)
    return configure(folder, **merged({"methods": ["paced"], "metrics": ["psnr"], "device": "cpu"}, changes))


def tell(what, seed, text=""):
    Path(what).mkdir(exist_ok=True)
    (path := Path(what, str(seed))).write_text(str(text))
    return path
