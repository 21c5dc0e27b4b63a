"""The topology of the vessels that a segmenter finds in enhanced images, against the labels'.

Shrinking a label breaks its vessels apart, so outputs are enlarged to the photographs' own size and
the segmenter is trained there. Vessels are 8-connected, and the background 4-connected.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from pydantic import PositiveInt
from skimage.morphology import skeletonize

from fundusbench.data.enlarged import Enlarged, training_examples
from fundusbench.data.images import Image, read_mask
from fundusbench.data.sources.manifest import Manifest, read_labelled, unpacking
from fundusbench.scoring.fidelity import Mask
from fundusbench.scoring.segmentation import has_failed
from fundusbench.settings import SegmenterSettings
from fundusbench.task import Evaluation, Scores
from fundusbench.training.vessels import Segmenter, predict_in_tiles, train_segmenter

META = {
    "images": "vessels",
    "trains": True,
    "columns": {
        "cldice": {
            "label": "clDice",
            "better": "higher",
            "tables": ["vessels", "table2"],
            "definition": "The harmonic mean of the shares of each centreline, found and labelled, that lie "
            "in the other map. A second U-Net finds the vessels, at the labels' own size.",
        },
        "betti0_error": {
            "label": "Betti-0 error",
            "better": "lower",
            "digits": 1,
            "tables": ["vessels", "table2"],
            "definition": "The absolute error in the number of connected vessel pieces, per image. A map "
            "with few vessels does well here, so read it beside clDice.",
        },
        "betti1_error": {
            "label": "Betti-1 error",
            "better": "lower",
            "digits": 1,
            "tables": ["vessels", "table2"],
            "definition": "The absolute error in the number of vessel loops, per image.",
        },
    },
}


class Settings(SegmenterSettings):
    crop: PositiveInt | None = 256


def evaluate(evaluation: Evaluation, settings: Settings) -> Scores:
    device = torch.device(evaluation.device)
    manifests = {part: Manifest(folder) for part, folder in evaluation.manifests.items()}

    def labelled(part: str) -> Iterator[tuple[Image, Image, Image]]:
        """Each output, with its label and mask at their own size."""
        for output, files in zip(evaluation.outputs(part), manifests[part].part(part), strict=True):
            yield output, *read_labelled(manifests[part].source, files)[1:]

    examples = training_examples((output, label) for output, label, _ in labelled("train"))
    segmenter = train_segmenter(
        evaluation.name, examples, settings, evaluation.seed, device, evaluation.state
    ).learner.eval()
    assert isinstance(segmenter, Segmenter)
    rows, manifest = [], manifests["test"]
    tested = zip(evaluation.part("test").rows, manifest.part("test"), labelled("test"), strict=True)
    for row, files, (output, label, mask) in tested:
        likelihood = predict_in_tiles(segmenter, Enlarged(output, len(label))[:, :], device)
        found, truth = (likelihood > 0.5) & (mask > 0), label > 0
        components, loops = np.abs(np.subtract(betti(found), label_betti(manifest.source / files["label"])))
        scores = {"cldice": cldice(found, truth), "betti0_error": components, "betti1_error": loops}
        rows.append(row | scores | {"failed": has_failed(found, truth)})
    return rows


def betti(vessels: Mask) -> tuple[int, int]:
    """The numbers of components and of loops."""
    framed = np.pad(vessels, 1).astype(np.uint8)
    components, _ = cv2.connectedComponents(framed, connectivity=8)
    regions, _ = cv2.connectedComponents(1 - framed, connectivity=4)
    return components - 1, regions - 2  # OpenCV counts the zeros too, and the outside is no loop


def label_betti(path: Path) -> tuple[int, int]:
    """Of the label as distributed, since cropping to the field of view can cut pieces off."""
    return betti(unpacking(read_mask, path) > 0)


def cldice(found: Mask, truth: Mask) -> float:
    """Shit et al., CVPR 2021: the harmonic mean of the shares of each centreline in the other map."""
    if not (found.any() and truth.any()):
        return float(found.any() == truth.any())
    precision, recall = truth[skeletonize(found)].mean(), found[skeletonize(truth)].mean()
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0
