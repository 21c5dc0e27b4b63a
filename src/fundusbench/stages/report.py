"""Write the paper's figures, and one page that holds everything and opens offline."""

import io
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import PIL.Image
import seaborn as sns
import torch
from matplotlib.figure import Figure

from fundusbench.data.images import Image
from fundusbench.report import plots, reality
from fundusbench.report.album import data_url
from fundusbench.report.curves import Curve, training_curves
from fundusbench.report.figure1c import figure1c
from fundusbench.report.figure2 import Figure2
from fundusbench.report.gallery import Gallery
from fundusbench.report.layout import DEGRADATIONS, PROBES
from fundusbench.report.page import Plate, page
from fundusbench.report.pictures import Pictures
from fundusbench.report.rows import every_row
from fundusbench.report.tables import Tables
from fundusbench.runtime.account import Account
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import HISTORY, read_provenance
from fundusbench.scoring.fidelity import Mask
from fundusbench.stages.requests import Report
from fundusbench.stages.tables import with_declarations
from fundusbench.training.checkpoint import read_state
from fundusbench.training.vessels import load_segmenter, predict

DPI = 130  # in the page


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure
    sharpness: int = 1  # its PNG file has so many times the page's resolution


def run(job: Job, request: Report) -> None:
    layout = with_declarations(job.results, request)
    tables, pictures = Tables(job.results, layout), Pictures(job.results, layout)
    sns.set_theme("paper", "whitegrid", rc=plots.THEME)

    drawings = chain(
        score_plots(tables), simulator(job, tables), curves(job, tables), figures(job, request, tables)
    )
    plates = [save(each, job.output) for each in drawings]
    gallery = Gallery(tables, pictures, judge(job.results) if PROBES in layout.test_sets else None)
    text = page(tables, gallery.contents(), plates, Account(job.results, layout).record(every_row(tables)))
    job.output.with_name("report.html").write_text(text, encoding="utf-8")


def save(drawing: Drawing, folder: Path) -> Plate:
    """As PDF and PNG, and for the page."""
    name, title, caption, figure, sharpness = drawing
    figure.savefig(folder / f"{name}.pdf")
    figure.savefig(folder / f"{name}.png", dpi=DPI * sharpness)
    with PIL.Image.open(folder / f"{name}.png") as picture:
        picture.convert("RGB").reduce(sharpness).save(embedded := io.BytesIO(), "PNG")
    return Plate(name, title, caption, data_url(embedded.getvalue(), "image/png"))


def score_plots(tables: Tables) -> Iterator[Drawing]:
    layout, first = tables.layout, tables.sources["table1"].measures
    if scored := [each for each in first if each.source == "scores"]:
        caption = "Each test photograph's score, averaged over seeds."
        yield Drawing("per_image", "Scores per image", caption, plots.per_image(tables, scored))
    if tables.methods.gains and (headline := [each for each in first if "table2" in each.tables]):
        caption = (
            "Each method minus no enhancement. The 95% intervals are not corrected for many comparisons."
        )
        yield Drawing("differences", "Paired differences", caption, plots.differences(tables, headline))
    headline = list({each.name: each for each in layout.by_degradation if "table1" in each.tables}.values())
    if headline and len(frame := tables.by_degradation):
        caption = (
            "The same trained models on cofe-Net's seven types, whose digits switch blur, spots and "
            "illumination, and on four faults that no method trained on, from severity 1 to 3. "
            "tables/degradations.csv has the intervals."
        )
        figure = plots.by_degradation(frame, headline, tables.notes.labels)
        yield Drawing(DEGRADATIONS, "Each degradation", caption, figure)


def simulator(job: Job, tables: Tables) -> Iterator[Drawing]:
    if found := reality.relations(tables):
        reality.frame(found).to_csv(job.output / "reality.csv", index=False, float_format="%.8g")
        figure = reality.draw(found, tables.layout.rows)
        yield Drawing("reality", "Does the simulator predict reality?", reality.CAPTION, figure)


def curves(job: Job, tables: Tables) -> Iterator[Drawing]:
    rows = []
    for row in every_row(tables):
        seeds = (curve(job.results / row.folder(run, "model")) for run in row.runs)
        if row.trained and not row.external and (found := [each for each in seeds if each]):
            rows.append((row.label, found))
    if rows:
        caption = (
            "Above, a line for each seed, with a dot at the checkpoint that was scored. Below, the first "
            "seed's losses. A method with two phases, such as TPOT, chooses among the checkpoints of the "
            "second, which is shaded."
        )
        yield Drawing("curves", "Training", caption, training_curves(rows))


def curve(folder: Path) -> Curve | None:
    """A pack has no weights, and the record of an older model has no `kept_step`."""
    if not ((folder / HISTORY).exists() and (record := read_provenance(folder))):
        return None
    history = pd.read_csv(folder / HISTORY)
    if history.empty or not {"step", "validation"} <= {*history}:
        return None
    kept, weights = getattr(record, "kept_step", None), folder / "weights.safetensors"
    if kept is None and weights.exists():
        kept = read_state(weights)["step"]
    start = float(str(record.settings.get("start", 0)))
    return Curve(history, kept, int(start * history["step"].max()))


def figures(job: Job, request: Report, tables: Tables) -> Iterator[Drawing]:
    """Those of the paper."""
    layout = tables.layout
    pictures, rows = Pictures(job.results, layout), every_row(tables)
    figure2 = Figure2(pictures, rows, request.figure)
    # At the page's own resolution, thin vessels break.
    yield Drawing("figure2", "Figure 2", figure2.caption(), figure2.draw(), sharpness=2)

    varied = [row for row in rows if layout.ablation and row.method == layout.ablation[0].method]
    if "segmenter" in job.inputs and varied and varied[0].has_pictures(layout.photographs):
        caption = "Persistence diagrams of one tile, and the matching of least cost."
        yield Drawing(
            "figure1c", "Figure 1C", caption, figure1c(pictures, varied[0], job.inputs["segmenter"])
        )


def judge(results: Path) -> Callable[[Image], Mask]:
    """The audit's segmenter. Its photographs are an input of this job, and were made with it."""
    device = torch.device("cpu")
    segmenter = load_segmenter(results / "segmenters/judge", device)
    return lambda image: predict(segmenter, [image], device)[0] > 0.5
