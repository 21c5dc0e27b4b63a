"""One table, as Markdown and as LaTeX. Whatever a label holds, it stays text."""

import re
import unicodedata
from dataclasses import dataclass, field
from itertools import groupby

CONTROLS = [chr(code) for code in (*range(32), *range(127, 160))]  # line breaks among them
LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # or \\ would take them as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "–": "--",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    **dict.fromkeys(CONTROLS, " "),
    "λ": r"$\lambda$",
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"},
    "Λ": r"$\Lambda$",
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
}


@dataclass(frozen=True)
class Printed:
    text: str
    margin: str = ""  # set small, after the text
    bold: bool = False
    mark: str = ""


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    header: list[str]
    rows: list[tuple[str, list[Printed]]]  # each with the name of its group
    notes: list[str] = field(default_factory=list)
    label: str = ""  # for LaTeX's \ref, in place of tab:NAME

    @property
    def groups(self) -> list[tuple[str, list[list[Printed]]]]:
        return [
            (name, [entries for _, entries in rows]) for name, rows in groupby(self.rows, lambda row: row[0])
        ]


def markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

    def cell(entry: Printed) -> str:
        text = f"**{escaped(entry.text)}**" if entry.bold else escaped(entry.text)
        return text + entry.mark + (f" <sub>±{entry.margin}</sub>" if entry.margin else "")

    lines = [[*map(escaped, table.header)], [":--", *["--:"] * (len(table.header) - 1)]]
    for name, rows in table.groups:
        if len(table.groups) > 1:
            lines.append([f"*{escaped(name)}*", *[""] * (len(table.header) - 1)])
        lines += [[*map(cell, entries)] for entries in rows]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"**{escaped(table.title)}**", body, *map(escaped, table.notes)]) + "\n"


def latex(table: Table) -> str:
    """Needs booktabs and graphicx."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def cell(entry: Printed) -> str:
        text = rf"\textbf{{{escaped(entry.text)}}}" if entry.bold else escaped(entry.text)
        mark = rf"\textsuperscript{{{escaped(entry.mark)}}}" if entry.mark else ""
        return text + mark + (rf"{{\scriptsize\,$\pm${entry.margin}}}" if entry.margin else "")

    width = len(table.header)
    lines = [r"\toprule", " & ".join(map(escaped, table.header)) + r" \\"]
    for name, rows in table.groups:
        lines.append(r"\midrule")
        if len(table.groups) > 1:
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textit{{{escaped(name)}}}}} \\")
        lines += [" & ".join(map(cell, entries)) + r" \\" for entries in rows]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{escaped(re.sub(r'^Table [0-9]+[.] ', '', table.title))}}}",
            rf"\label{{{table.label or 'tab:' + re.sub(r'[^A-Za-z0-9_]', '-', table.name)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escaped(' '.join(table.notes))}}}",
            r"\end{table*}",
            "",
        ]
    )


def inert(text: str) -> str:
    """`text` as a CSV cell that no spreadsheet takes for a formula."""
    line = text.translate(dict.fromkeys(map(ord, CONTROLS), " "))
    return "'" + line if line.lstrip().startswith(("=", "+", "-", "@")) else line
