"""A TIFF's pages, and its samples where they have more than 8 bits."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from fundusbench.data.formats.stored import Stored, check_pages, check_size, upright
from fundusbench.errors import BenchError

CHANNELS = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


@contextmanager
def only_page(path: Path) -> Iterator[TiffPage]:
    """Pages that the file marks as a smaller copy, or as transparency, do not count."""
    with TiffFile(path) as file:
        if not (every := [page.aspage() for page in file.pages]):
            raise BenchError("cannot be read: damaged or cut off (the TIFF has no page)")
        pages = [page for page in every if not (page.is_reduced or page.is_mask)] or every
        check_pages([(page.imagewidth, page.imagelength) for page in pages for _ in range(page.imagedepth)])
        page = pages[0]
        check_size(page.imagewidth, page.imagelength)
        if page.samplesperpixel > CHANNELS.get(PHOTOMETRIC(page.photometric), 3) + 1:  # one may be alpha
            raise BenchError(
                f"holds {page.samplesperpixel} channels that are not marked as RGB: save it as RGB"
            )
        yield page


def whole_samples(page: TiffPage) -> NDArray:
    """tifffile fills what is missing from a strip with black, and at most logs an error."""
    errors, log, reader = BufferingHandler(sys.maxsize), logging.getLogger("tifffile"), threading.get_ident()
    errors.addFilter(lambda record: record.thread == reader and record.levelno >= logging.ERROR)
    log.addHandler(errors)
    try:
        samples = page.asarray(maxworkers=1)
    finally:
        log.removeHandler(errors)
    if errors.buffer or np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise BenchError("cannot be read: damaged or cut off (some of its pixels are missing)")
    return samples


def read_deep(page: TiffPage) -> Stored:
    if (colours := PHOTOMETRIC(page.photometric)) not in CHANNELS:
        raise BenchError(f"a {page.bitspersample}-bit TIFF in {colours.name} cannot be read: save it as RGB")
    samples = whole_samples(page)
    samples = np.moveaxis(samples, page.axes.index("S"), 2) if "S" in page.axes else samples[..., None]
    samples = upright(samples[..., : CHANNELS[colours]], page.tags.valueof("Orientation"))
    white = 1 if samples.dtype.kind == "f" else 2 ** min(int(np.max(page.bitspersample)), 16) - 1
    # Some programs give the depth in this tag, and others merely the brightest pixel.
    if (declared := np.max(page.tags.valueof("MaxSampleValue", 0))) in (1023, 4095, 16383):
        white = int(declared) if samples.max() <= declared < white else white
    return Stored(white - samples if colours == PHOTOMETRIC.MINISWHITE else samples, white, page.iccprofile)
