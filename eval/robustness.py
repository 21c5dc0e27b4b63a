"""SSIM and PSNR under a second family of degradations, which no method trains on."""

from fundusbench.scoring.fidelity import psnr, ssim
from fundusbench.task import Scores, Trial

META = {
    "images": "probes",
    "columns": {
        "ssim_shifted": {"label": "SSIM", "better": "higher", "tables": ["robustness"]},
        "psnr_shifted": {"label": "PSNR", "better": "higher", "digits": 2, "tables": ["robustness"]},
    },
}


def evaluate(trial: Trial, settings: object) -> Scores:
    part = trial.part("shifted")
    return [
        row | {"ssim_shifted": ssim(output, clean), "psnr_shifted": psnr(output, clean)}
        for row, output, clean in zip(part.rows, trial.outputs("shifted"), part["clean"], strict=True)
    ]
