"""Entries of references.bib. They are fields and not BibTeX, so that whatever they hold stays text."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import ConfigDict, Field

from fundusbench.report.formats import LATEX
from fundusbench.settings import Strict

Verbatim = Annotated[str, Field(pattern=r"^[^\s{}\\^]*$")]  # LaTeX reads these fields as they are
HEADER = (
    "% The methods, data sets and measures of a run{}.\n"
    "% An entry has only the fields that were checked, so complete it from its source before you cite it.\n"
)
# BibTeX counts escaped braces too.
ESCAPES = str.maketrans(LATEX | {"{": r"\textbraceleft{}", "}": r"\textbraceright{}"})


class Reference(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    author: str = ""  # as BibTeX has it: A and B and others
    organisation: str = ""  # in place of `author`
    title: str = ""
    booktitle: str = ""
    journal: str = ""
    volume: str = ""
    pages: str = ""
    year: str = ""
    doi: Verbatim = ""
    arxiv: Verbatim = ""
    url: Verbatim = ""
    note: str = ""

    def bibtex(self, key: str) -> str:
        kind = "article" if self.journal else "inproceedings" if self.booktitle else "misc"
        fields = {
            name: text if name in ("doi", "arxiv", "url") else text.translate(ESCAPES)
            for name, text in self.model_dump(exclude_defaults=True).items()
        }
        if self.organisation:
            fields["author"] = f"{{{fields.pop('organisation')}}}"
        if self.title:
            fields["title"] = f"{{{fields['title']}}}"  # keeps its capitals
        if self.arxiv:
            fields |= {"eprint": fields.pop("arxiv"), "archiveprefix": "arXiv"}
        key = re.sub(r"\W", "_", key, flags=re.ASCII)
        lines = (
            f"  {name} = {{{text}}},\n"
            for name, text in (fields | ({} if "author" in fields else {"key": key})).items()
        )
        return f"@{kind}{{{key},\n{''.join(lines)}}}\n"


def bibliography(references: Mapping[str, Reference], preset: str) -> str:
    # BibTeX has no comments, and starts an entry at any @.
    header = HEADER.format(f" (preset {preset.replace('@', ' ')})")
    return "\n".join([header, *(each.bibtex(key) for key, each in references.items())])
