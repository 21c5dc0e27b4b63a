"""The files of a method that comes with its weights."""

from collections.abc import Iterable
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.util.files import read_text
from fundusbench.util.paths import PACKAGE, search_path


def located(name: str) -> Path:
    """In the working folder, beside the methods, or in the library."""
    for folder in (Path(), *search_path("methods"), PACKAGE):
        if (path := folder / Path(name).expanduser()).is_file():
            return path
    raise BenchError(f"a method's META names the released file {name}, and there is none")


def refuse_seen(method: str, seen: str, patients: Iterable[str], test_set: str) -> None:
    """`seen` names a file of patients, one on each line or with spaces between them."""
    text = read_text(located(seen))
    known = {*text.split(), *(line.strip() for line in text.splitlines())}
    if both := sorted(known.intersection(patients)):
        way = (
            "Set `split: {unseen_by_shipped: true}`" if method == "shipped" else "Choose other test patients"
        )
        raise BenchError(
            f"the released weights of {method} have seen {len(both):,} of the patients in the test set "
            f"{test_set}, such as {both[0]}. {way}, or leave {method} out of `methods`."
        )
