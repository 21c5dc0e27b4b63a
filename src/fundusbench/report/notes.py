"""The notes under a table. They speak only of its own methods, data sets and counts."""

from collections.abc import Iterator
from pathlib import Path

from fundusbench.data.degradation.kinds import CODES
from fundusbench.report.layout import PROBES, ImageSet, Layout, Measure, Row
from fundusbench.report.results import MOST_FAILED, Summary
from fundusbench.util.files import read_rows


class Notes:
    def __init__(self, results: Path, layout: Layout) -> None:
        self.results, self.layout = results, layout
        self.labels = {row.method: row.label for row in layout.rows}

    def count(self, images: ImageSet, part: str) -> str:
        if images.counts:
            return f"{images.counts.get(part, 0):,}"
        return f"{len(read_rows(self.results / images.folder / part / 'images.csv')):,}"

    def subject(self, row: Row) -> str:
        """A row of Table 2 is labelled with a number, and so goes by its method's name."""
        return row.label if row.value is None else self.labels.get(row.method, row.method)

    def about(self, rows: list[Row], measures: list[Measure]) -> str:
        """The preset, data and training length, so that a short run cannot pass for the paper's."""
        layout, training = self.layout, self.layout.training
        tested = [layout.test_sets[name] for name in dict.fromkeys(each.test_set for each in measures)]
        sentences = [f"Preset {layout.preset}."]
        if trained := any(row.trained for row in rows):
            inputs, targets = (self.count(training, part) for part in ("inputs", "targets"))
            sentences.append(
                f"Trained on {training.label} ({inputs} inputs, {targets} targets){how(training)}."
            )
        downstream = any(each.source.startswith("tasks/") for each in measures)
        if trained and any(images.kind == "lesions" and images.size != training.size for images in tested):
            sentences.append("Lesions are measured at another size than the methods trained at.")
        for images in tested:
            same = trained and how(images) == how(training)
            sentences += [
                f"{self.described(images, downstream)}{'' if same else how(images)}.",
                *images.remarks,
            ]
        lengths = dict.fromkeys(f"{self.subject(row)} {row.samples:,}" for row in rows if row.samples)
        if len(lengths) > 1 and len(common := {row.samples for row in rows if row.trained}) == 1:
            sentences.append(f"Training samples: {common.pop():,} for each.")
        elif lengths:
            sentences.append(f"Training samples: {'; '.join(lengths)}.")
        if any(images.drawn for images in [*tested, *[training] * trained]):
            sentences.append("Drawn retinas show the workflow, and rank nothing.")
        if short := ", ".join(dict.fromkeys(self.subject(row) for row in rows if row.shortened)):
            sentences.append(
                f"Width, training length or other settings are not those of a full run for {short}."
            )
        for origin in dict.fromkeys(row.packed.origin for row in rows if row.packed):
            names = dict.fromkeys(
                self.subject(row) for row in rows if row.packed and row.packed.origin == origin
            )
            sentences.append(f"§ From {origin}: {', '.join(names)}.")
        if any(row.packed and not row.has(each) for row in rows for each in measures if not row.is_reference):
            sentences.append("A row from a pack is blank where the pack has no score.")
        sentences += [remark for row in rows for remark in row.remarks]
        for row in rows:
            if any(each.test_set in row.lacks for each in measures) and not (row.is_reference or row.packed):
                sentences.append(f"{row.label} has no outputs for these photographs.")
        return " ".join(dict.fromkeys(sentences))

    def described(self, images: ImageSet, downstream: bool) -> str:
        if images.kind == PROBES:
            return f"Altered test photographs: {images.label} ({self.count(images, 'plain')})"
        if images.kind == "real":
            return f"Real poor photographs: {images.label} ({self.count(images, 'poor')})"
        tested = self.count(images, "test")
        if images.kind == "lesions":
            return (
                f"Lesions: {images.label} ({tested} for test; contrast is also measured on any for training)"
            )
        if images.part == "validation":
            return f"Validation photographs, on which the checkpoints were chosen: {images.label} ({tested})"
        if not (downstream and images.kind == "vessels"):
            return f"Test {'pairs' if images.kind == 'pairs' else 'photographs'}: {images.label} ({tested})"
        if not images.trained_on:
            return f"Vessels: {images.label} ({self.count(images, 'train')} for training, {tested} for test)"
        first = self.layout.test_sets[images.trained_on]
        learnt = f"{self.count(first, 'train')} of {first.label}"
        return f"Vessels: {images.label} ({tested} for test, after training on {learnt})"


def how(images: ImageSet) -> str:
    if not images.degradation:
        return f", at {images.size} px, with no simulated degradation"
    if images.degradation in CODES:
        return f", at {images.size} px, with cofe-Net's degradation type {images.degradation}"
    return f", at {images.size} px, with {images.degradation[:-1]} of severity {images.degradation[-1]}"


def legend(summary: Summary, measures: list[Measure]) -> Iterator[str]:
    """How to read the cells of these columns."""
    rows = summary.rows
    for measure in measures:
        compared, total = summary.coverage[measure.name]
        if total and not compared:
            yield f"{measure.label} is blank: no image has a value in every row."
        elif compared < total:
            yield f"{measure.label} rests on the {compared:,} of {total:,} images that all rows have."
    if counts := [
        f"{each.label} {summary.counts[each.name]:,}" for each in measures if each.name in summary.counts
    ]:
        yield f"Counts: {'; '.join(counts)}."
    if any(measure.share_of for measure in measures):
        yield "A share of the gap from no enhancement to clean is blank if that gap is not significant."
    if all(measure.better == "neither" for measure in measures):
        return

    reseeded = [row for row in rows if len(row.runs) > 1]
    repeats = min((summary.replicates[each.name] for each in measures if each.trains), default=0)
    if reseeded and not summary.one_seed:
        yield "± is a 95% interval over patients and seeds."
    elif repeats > 1:
        yield f"± is a 95% interval over patients and, downstream, over the segmenter's {repeats} seeds."
    else:
        yield "± is a 95% interval over patients."
    if summary.one_seed and reseeded:
        named = ", ".join(f"{row.label} ({len(row.runs)})" for row in reseeded)
        yield f"It also covers the training seeds of {named}."
    if repeats == 1:
        which = "some rows" if reseeded else "each row"
        yield f"The downstream segmenter was trained once for {which}, so its variation is not covered."
    if summary.one_seed and reseeded:
        yield "The other methods were trained with one seed, so their training variation is not covered"
        yield "and no winner is declared."
    elif summary.one_seed:
        yield "Each method was trained with one seed, so training variation is not covered"
        yield "and no winner is declared."
    elif any(summary.cell(row, each).best for row in rows for each in measures):
        yield "Bold marks the best, and all that tie with it (paired t tests, Holm's correction, 5%)."
    branches = [tuple(row.first_phases) for row in rows if row.first_phases]
    if reseeded and len(set(branches)) < len(branches):
        yield "Rows that share their trainings, or the first phase of them, are compared seed by seed."
    if summary.baseline:
        yield "† is worse than no enhancement (paired, Holm, 5%)."
    if any(summary.cell(row, each).failed for row in rows for each in measures):
        yield f"‡: {MOST_FAILED:.0%} or more of its segmentations failed, so it cannot lead."
    if any(row.external and not row.trained for row in rows):
        yield "An external row that was not trained here has no training variation in its interval."
