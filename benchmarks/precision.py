"""Does bfloat16 train as well as float32? Short runs of every method, judged on validation images."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from scipy.stats import ttest_rel

from benchmarks.timing import heading, row
from fundusbench.planning.config import load_config
from fundusbench.training.checkpoint import read_state

SEEDS, SIZE, SHARE = [0, 1, 2], 64, 0.12  # of each method's samples in the `laptop` preset


def validation_scores(folder: Path, config: dict, precision: str) -> dict[str, list[float]]:
    training = {"precision": precision, "validations": 4}
    (folder / "config/config.yaml").write_text(yaml.safe_dump(config | {"training": training}))
    subprocess.run(
        [sys.executable, "-m", "fundusbench", "run", "models"], cwd=folder, check=True, stdout=sys.stderr
    )
    runs = folder / "results/laptop/runs"
    return {
        name: [
            read_state(runs / f"{name}.seed{seed}/model/weights.safetensors")["validation"] for seed in SEEDS
        ]
        for name in config["methods"]
    }


def main() -> None:
    laptop = load_config({"preset": "laptop"}).settings
    parser = argparse.ArgumentParser("python -m benchmarks.precision", description=__doc__)
    parser.add_argument("eyeq", type=Path)
    parser.add_argument("drive", type=Path)
    parser.add_argument("--methods", nargs="+", choices=list(laptop), default=list(laptop))
    arguments = parser.parse_args()
    config = {
        "preset": "laptop",
        "eyeq": str(arguments.eyeq.resolve()),
        "drive": str(arguments.drive.resolve()),
        "size": SIZE,
        "seeds": SEEDS,
        "methods": arguments.methods,
        "metrics": ["ssim"],
        "ablation": {"values": [1]},
        "settings": {
            name: {"samples": int(SHARE * int(str(own["samples"])))} for name, own in laptop.items()
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config").mkdir()
        full, half = (validation_scores(Path(folder), config, each) for each in ("float32", "bfloat16"))
    heading("Method", "SSIM in float32", "SSIM in bfloat16", "p, paired by seed")
    for name in full:
        cells = (
            f"{np.mean(scores[name]):.4f} ± {np.std(scores[name], ddof=1):.4f}" for scores in (full, half)
        )
        row(f"`{name}`", *cells, f"{ttest_rel(full[name], half[name]).pvalue:.2f}")


if __name__ == "__main__":
    main()
