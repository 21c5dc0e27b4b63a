"""What the descriptions of all kinds of data set have in common."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path

from pydantic import ConfigDict

from fundusbench.data.listing import walk
from fundusbench.data.sources.inventory import Entry, Finding, Inventory
from fundusbench.errors import BenchError
from fundusbench.settings import Strict


class Description(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str = ""
    folder: str
    patient: re.Pattern[str] | None = None  # its first group finds the patient in a file's name
    help: str = ""  # how to obtain the data

    @abstractmethod
    def inventory(self) -> Inventory:
        """The photographs, and an account of every other file and row. No image is opened."""

    def entries(self) -> list[Entry]:
        return self.inventory().entries

    def all_files(self) -> list[str]:
        """And, so that they too are accounted for, the folders whose files are unknown."""
        errors: list[OSError] = []
        files = walk(Path(self.folder), ("",), errors.append)
        return files + [f"{error.filename} (a folder that cannot be listed)" for error in errors]

    def patient_of(self, image: str) -> str:
        if not self.patient:
            return image
        match = self.patient.search(image.rpartition("/")[2])
        if match and (patient := match.group(min(1, self.patient.groups))):
            return patient
        raise BenchError(f"the `patient` pattern {self.patient.pattern} finds nothing in the name {image}")


def left_over(kind: str, files: Iterable[str], entries: list[Entry]) -> list[Finding]:
    """The files that belong to none of `entries`."""
    used = {file for entry in entries for file in entry.files}
    return [Finding(kind, file) for file in files if file not in used]
