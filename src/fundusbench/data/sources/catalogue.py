"""The kinds of data set that a file in `data/` can describe. Planning uses this, so it imports no NumPy."""

from typing import Annotated

from pydantic import Field

from fundusbench.data.sources.annotated import Lesions, Vessels
from fundusbench.data.sources.inventory import Entry
from fundusbench.data.sources.pairs import Pairs
from fundusbench.data.sources.photographs import Photographs
from fundusbench.data.sources.real import Real

__all__ = ["DataSet", "Entry", "Lesions", "Pairs", "Photographs", "Real", "Vessels"]

DataSet = Annotated[Photographs | Pairs | Vessels | Real | Lesions, Field(discriminator="kind")]
