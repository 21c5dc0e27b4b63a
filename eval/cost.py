"""What a method costs. Times are those of the run itself, on the hardware in its provenance."""

from fundusbench.runtime.job import provenance
from fundusbench.task import Scores, Trial

META = {
    "images": "photographs",
    "columns": {
        "parameters": {"label": "Parameters", "better": "neither", "digits": 0, "tables": ["cost"]},
        "training_minutes": {
            "label": "Training minutes",
            "better": "neither",
            "digits": 1,
            "tables": ["cost"],
        },
        "images_per_second": {
            "label": "Images per second",
            "better": "neither",
            "digits": 0,
            "tables": ["cost"],
        },
    },
}


def evaluate(trial: Trial, settings: object) -> Scores:
    record = provenance(trial.job.inputs["enhanced"])
    seconds = record.get("training_seconds")
    costs = {name: record.get(name) for name in ("parameters", "images_per_second")}
    return [{"image": "all", "patient": "all", "training_minutes": seconds and seconds / 60, **costs}]
