"""The kinds of data set that a file in `data/` can describe. Planning uses this, so it imports no NumPy."""

from typing import Annotated

from pydantic import Field

from fundusbench.data.sources.inventory import Entry
from fundusbench.data.sources.pairs import Pairs
from fundusbench.data.sources.photographs import Photographs
from fundusbench.data.sources.vessels import Vessels

__all__ = ["DataSet", "Entry", "Pairs", "Photographs", "Vessels"]

DataSet = Annotated[Photographs | Pairs | Vessels, Field(discriminator="kind")]
