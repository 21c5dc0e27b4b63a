"""What `fundusbench check` says about one data set."""

from pathlib import Path

from fundusbench.data.sources.catalogue import DataSet
from fundusbench.data.sources.manifest import read_entry
from fundusbench.errors import BenchError

SAMPLED = 20  # photographs of each data set that are decoded


def check_data(description: DataSet) -> tuple[bool, str]:
    """Whether the data will do, and an account of its files and rows. Only a run looks for copies."""
    inventory = description.inventory()
    found, *findings = inventory.summary()
    good = [entry for entry in inventory.entries if entry.quality == "good"]
    sample, unreadable = good[:: -(-len(good) // SAMPLED) or 1], []
    for entry in sample:
        try:
            read_entry(Path(description.folder), vars(entry))
        except BenchError as error:
            unreadable.append(str(error))
    name = description.label or description.folder
    text = f"{name}: {found}; of {len(sample)} tried, {len(unreadable)} failed"
    # A run leaves out the odd unreadable photograph, but pairs and vessel sets must be whole.
    allowed = len(sample) // 10 if description.kind == "photographs" else 0
    return bool(good) and len(unreadable) <= allowed, "\n      ".join([text, *unreadable, *findings])
