"""Naming rows where they stand outside their tables."""

from collections import Counter

from fundusbench.report.layout import Row
from fundusbench.report.tables import Tables


def every_row(tables: Tables) -> list[Row]:
    """Of all tables, each once, with a label that no other has."""
    rows = tables.layout.all_rows
    labels = [*map(tables.full_label, rows)]
    counts = Counter(labels)
    return [
        row.model_copy(update={"label": label if counts[label] == 1 else f"{label} ({row.name})"})
        for row, label in zip(rows, labels, strict=True)
    ]
