"""As for vessels: train a U-Net from scratch on enhanced images, for hard exudates and for haemorrhages."""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import PositiveInt

from fundusbench.data.images import Image
from fundusbench.data.sources.inventory import LESIONS, Lesion
from fundusbench.scoring.pooled import pooled
from fundusbench.scoring.ranking import Ranking, average_precision
from fundusbench.settings import SegmenterSettings
from fundusbench.task import Evaluation, Images, Scores
from fundusbench.training.vessels import predict, train_segmenter

META = {
    "images": "lesions",
    "needs": ["train"],
    "trains": True,
    "columns": {
        "ap": {
            "label": "AP, {kind}",
            "better": "higher",
            "digits": 3,
            "tables": ["lesions"],
            "definition": "Average precision over the pooled pixels, of a U-Net that is trained and tested "
            "on the method's enhancement of degraded photographs.",
            "each": {"kind": ["hard_exudates", "haemorrhages"]},
        }
    },
}

KINDS: tuple[Lesion, ...] = ("hard_exudates", "haemorrhages")


class Settings(SegmenterSettings):
    samples: PositiveInt = 32_000
    batch_size: PositiveInt = 16
    width: PositiveInt = 32
    decay: bool = True
    crop: PositiveInt = 128


def evaluate(evaluation: Evaluation, settings: Settings) -> Scores:
    test, device, counts = evaluation.part("test"), torch.device(evaluation.device), {}
    for kind in KINDS:
        channel = LESIONS.index(kind)
        labels = evaluation.part("train")["lesions"][..., channel]
        examples = list(tiles(evaluation.outputs("train"), labels, settings.crop, evaluation.seed))
        name, state = f"{evaluation.name} ({kind})", evaluation.state / kind
        training = train_segmenter(name, examples, settings, evaluation.seed, device, state)
        maps = predict(training.learner.eval(), evaluation.outputs("test"), device)
        truths, fields = test["lesions"][..., channel] > 127, test["mask"] > 127
        images = [
            (each[field], truth[field]) for each, truth, field in zip(maps, truths, fields, strict=True)
        ]
        ranking = Ranking(level[lesion] for level, lesion in images)
        counts[f"ap_{kind}"] = np.array([ranking.counts(*image) for image in images])
    return pooled(
        [row["patient"] for row in test.rows],
        lambda chosen: {name: average_precision(each[chosen].sum(0)) for name, each in counts.items()},
    )


def tiles(images: Images, labels: Images, crop: int, seed: int) -> Iterator[tuple[Image, Image]]:
    """Lesions cover a hundredth of the retina, so half of the examples lie round one."""
    random, side = np.random.default_rng(seed), min(3 * crop // 2, images.shape[1])
    for image, label in zip(images, labels, strict=True):
        places = np.argwhere(label)
        for centre in random.choice(places, 8) if len(places) else []:
            top, left = (centre - side // 2).clip(0, len(image) - side)
            yield image[top : top + side, left : left + side], label[top : top + side, left : left + side]
        yield from [(image, label)] * 8
