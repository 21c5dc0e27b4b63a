"""SSIM and PSNR under a second family of degradations, which no run trains on."""

from fundusbench.scoring.fidelity import psnr, ssim
from fundusbench.task import Evaluation, Scores

META = {
    "images": "probes",
    "columns": {
        "ssim_shifted": {
            "label": "SSIM",
            "better": "higher",
            "tables": ["robustness"],
            "definition": "SSIM under haze, defocus, noise and JPEG, which no run trains on.",
        },
        "psnr_shifted": {
            "label": "PSNR",
            "better": "higher",
            "digits": 2,
            "tables": ["robustness"],
            "definition": "PSNR in dB under haze, defocus, noise and JPEG, which no run trains on.",
        },
    },
}


def evaluate(evaluation: Evaluation, settings: object) -> Scores:
    part = evaluation.part("shifted")
    return [
        row | {"ssim_shifted": ssim(output, clean), "psnr_shifted": psnr(output, clean)}
        for row, output, clean in zip(part.rows, evaluation.outputs("shifted"), part["clean"], strict=True)
    ]
