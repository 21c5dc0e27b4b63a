"""The topology loss, reading and degrading, each beside its peers."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import PIL.Image
import torch

from benchmarks.material import SIZE, real_batch
from benchmarks.peers import degradation as literal
from benchmarks.peers.topology import by_cofaces, by_cripser
from benchmarks.timing import Work, compare, heading, measure
from fundusbench.data.degradation import cofenet
from fundusbench.data.field import read_cropped
from fundusbench.topology import TopologyLoss
from fundusbench.training.vessels import load_segmenter

PAIRS, TILE, CPU = 16, 65, torch.device("cpu")


def vessel_maps(material: Path) -> list[torch.Tensor]:
    batch, segment = real_batch(material, PAIRS, SIZE, CPU), load_segmenter(material, CPU)
    return [torch.cat([segment(image[None]) for image in images]) for images in (batch.clean, batch.low)]


def topology_loss(material: Path, first_epoch: bool = False) -> Work:
    """As TPOT calls it on a GPU, where the inputs' maps are needed only until their diagrams are known."""
    (prediction, target), loss, names = vessel_maps(material), TopologyLoss(TILE), range(PAIRS)
    if first_epoch:
        loss.room = 0
    return lambda: loss.begin(
        prediction.requires_grad_(), None if loss.knows(names) else target, names
    )().backward()


def persistence(route: Callable[[np.ndarray], object], material: Path) -> Work:
    maps = 1 - torch.cat(vessel_maps(material))[:, 0].double().numpy()
    corners = product(maps, range(0, SIZE, TILE), range(0, SIZE, TILE))
    tiles = [each[top : top + TILE, left : left + TILE].copy() for each, top, left in corners]
    return partial(for_each, route, tiles)


def for_each(work: Callable[..., object], items: list) -> None:
    for item in items:
        work(item)


def reading(read: Callable[[Path], object], files: list[Path]) -> Work:
    return partial(for_each, read, files)


def decode(path: Path) -> None:
    with PIL.Image.open(path) as picture:
        picture.load()


def degrading(render: Callable[..., object], material: Path) -> Work:
    images = np.load(material / "images.npy")[:PAIRS]
    cases = [(x[..., 3:6].copy(), x[..., 6].copy(), cofenet.draw(1, str(i))) for i, x in enumerate(images)]
    return partial(for_each, lambda case: render(*case), cases)


def run(material: Path, camera: list[Path]) -> None:
    heading("Work", "Ours", "Peer", "Its time", "Ratio")
    ours, first = (measure(partial(topology_loss, material, first_epoch)) for first_epoch in (False, True))
    for peer, route in (("`gudhi.CubicalComplex`", by_cofaces), ("cripser", by_cripser)):
        theirs = measure(partial(persistence, route, material))
        compare("Topology loss, 16 pairs", ours, f"{peer}, persistence alone", theirs)
        compare("The same in the first epoch", first, f"{peer}, persistence alone", theirs)
    compare("The same on two cores", measure(partial(topology_loss, material), threads=2), "one core", ours)

    ours, theirs = (
        measure(partial(reading, read, camera), items=len(camera)) for read in (read_cropped, decode)
    )
    compare("Read, crop and resize a camera JPEG", ours, "Pillow, decoding alone", theirs)

    renderers = cofenet.render, literal.render
    ours, theirs = (measure(partial(degrading, render, material), items=PAIRS) for render in renderers)
    compare("Degrade one image, type 111", ours, "the model written literally", theirs)
