"""What a method costs. Times are those of the run itself, on the hardware in its provenance."""

from fundusbench.task import Evaluation, Scores

META = {
    "images": "photographs",
    "columns": {
        "parameters": {
            "label": "Parameters",
            "better": "neither",
            "digits": 0,
            "tables": ["cost"],
            "definition": "Those that the output depends on, so no critic's.",
        },
        "training_minutes": {
            "label": "Training minutes",
            "better": "neither",
            "digits": 1,
            "tables": ["cost"],
            "definition": "With validation and any first phase, on the run's own hardware.",
        },
        "images_per_second": {
            "label": "Images per second",
            "better": "neither",
            "digits": 0,
            "tables": ["cost"],
            "definition": "The median over batches, on the run's own hardware.",
        },
    },
}


def evaluate(evaluation: Evaluation, settings: object) -> Scores:
    cost = evaluation.cost
    minutes = cost.training_seconds and cost.training_seconds / 60
    values = {"parameters": cost.parameters, "images_per_second": cost.images_per_second}
    return [{"image": "all", "patient": "all", "training_minutes": minutes, **values}]
