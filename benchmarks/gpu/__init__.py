"""Prove and time the GPU path in eight minutes. It needs no install, Snakemake, network or data set."""

import sys
import time
from pathlib import Path

STARTED = time.monotonic()  # before torch is imported, which counts against the time too
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "src"))
