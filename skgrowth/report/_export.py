"""The report's tables in a file for a manuscript: for a word processor, for LaTeX or for a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgrowth._utils.files import write_atomically
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted
from skgrowth.report._cells import is_number, numeric_columns

LINE = 150  # characters of a table's type that fit across a landscape page
PADDING = 3  # characters, between columns
TWIPS = 90  # of one character in RTF
UNBROKEN = 25  # rows of a table that is kept on one page


class Captioned(NamedTuple):
    """A table as the report shows it."""

    label: str  # such as "Table 3"
    caption: str
    cells: pd.DataFrame

    @property
    def rows(self) -> list[list[str]]:
        """The head, and then the body."""
        return [[_one_line(text) for text in row] for row in (self.cells.columns, *self.cells.to_numpy())]

    @property
    def lengths(self) -> Floats:
        """Of each column's longest cell, in characters."""
        return np.array([[_length(text) for text in row] for row in self.rows]).max(axis=0).astype(float)

    @property
    def widths(self) -> Floats:
        """In characters. If the page is too narrow, the widest columns wrap, but never within a word or a number."""
        head, *body = self.rows
        words = [[text if is_number(text) else max(text.split(), key=len, default="") for text in row] for row in body]
        words.append([max(text.split(), key=len, default="") for text in head])
        least = np.array([[_length(word) for word in row] for row in words]).max(axis=0)
        for most in range(LINE, 0, -1):
            widths = self.lengths.clip(None, np.maximum(least, most))
            if (widths + PADDING).sum() <= LINE:
                break
        return widths


def read_paths(given: Any, report: Path) -> list[Path]:
    """Those that the user gave as ``tables=``, checked."""
    given = [given] if isinstance(given, str | PathLike) else [] if given is None else given
    if not isinstance(given, Iterable) or not all(isinstance(each, str | PathLike) for each in given):
        raise TypeError(f"tables must be a path or a list of paths, not {given!r}.")
    paths = [Path(each) for each in given]
    for path in paths:
        if path.suffix.lower() not in FORMATS:
            raise ValueError(f"tables names '{path}', but must end in one of {quoted(FORMATS)}. Word opens '.rtf'.")
        if path.resolve() == report.resolve():
            raise ValueError(f"tables names '{path}', which is the report's own file.")
    return paths


def write_tables(tables: Sequence[Captioned], path: Path) -> None:
    text, encoding = FORMATS[path.suffix.lower()]
    write_atomically(path, text(tables), encoding)


def _length(text: str) -> float:
    """Symbols and other scripts are wider than digits."""
    return len(text) + sum(not mark.isascii() for mark in text) / 2


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()


def _as_csv(tables: Sequence[Captioned]) -> str:
    """One under another."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for table in tables:
        writer.writerow([f"{table.label}. {_one_line(table.caption)}"])
        writer.writerows([map(_no_formula, row) for row in table.rows])
        writer.writerow([])
    return text.getvalue()


def _no_formula(text: str) -> str:
    """A spreadsheet would compute what begins with a sign, unless it is a plain number. A space keeps it text."""
    is_plain = re.fullmatch(r"-[\d.,]+(e[-+]\d+)?%?", text)
    return f" {text}" if text.startswith(("=", "+", "-", "@")) and not is_plain else text


def _as_rtf(tables: Sequence[Captioned]) -> str:
    """On landscape pages, with rules above and below the head and at the foot."""
    lines = [r"{\rtf1\ansi\uc1{\fonttbl{\f0 Times New Roman;}}"]
    lines.append(r"\landscape\paperw16838\paperh11906\margl1134\margr1134\margt1134\margb1134")
    for table in tables:
        lines.append(rf"\pard\keepn\sb360\sa120\fs20{{\b {table.label}.}} {_rtf(_one_line(table.caption))}\par")
        edges, rows = ((table.widths + PADDING) * TWIPS).cumsum().astype(int), table.rows
        alignments = [r"\qr" if numeric else r"\ql" for numeric in numeric_columns(table.cells)]
        for at, row in enumerate(rows):
            rules = r"\clbrdrt\brdrs\brdrw10" * (at == 0) + r"\clbrdrb\brdrs\brdrw10" * (at in (0, len(rows) - 1))
            lines.append(r"\trowd\trgaph80" + r"\trhdr" * (at == 0) + "".join(rf"{rules}\cellx{x}" for x in edges))
            keep = r"\keepn" * (at + 1 < len(rows) <= UNBROKEN)
            cells = (
                rf"\pard\intbl{keep}{side}\fs18 {_rtf(text)}\cell" for side, text in zip(alignments, row, strict=True)
            )
            lines.append("".join(cells) + r"\row")
    return "\n".join([*lines, r"\pard\par}", ""])


def _rtf(text: str) -> str:
    """Whatever is not plain ASCII goes as signed 16-bit units."""
    units = np.frombuffer(text.encode("utf-16-le", "replace"), "<i2").tolist()
    return "".join(chr(unit) if 0 < unit < 127 and chr(unit) not in "\\{}" else rf"\u{unit}\'3f" for unit in units)


#: What LaTeX would take for markup, and the report's own symbols, which pdflatex lacks.
_LATEX = str.maketrans(
    {
        **{mark: rf"\{mark}" for mark in "#$%&_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # at the start of a row, they would belong to the line break
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "Δ": r"$\Delta$",
        "χ": r"$\chi$",
        "∞": r"$\infty$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "\N{MINUS SIGN}": "$-$",
        "●": r"$\bullet$",
        "○": r"$\circ$",
    }
)


def _as_latex(tables: Sequence[Captioned]) -> str:
    """A document that compiles as it is, and whose tables can be copied into another."""
    lines = [r"\documentclass{article}", r"\usepackage[a4paper,landscape,margin=2cm]{geometry}"]
    lines += [r"\usepackage{array,booktabs,longtable}", r"\setlength{\LTcapwidth}{\textwidth}", r"\begin{document}"]
    for table in tables:
        end = r" \\" + "*" * (len(table.rows) <= UNBROKEN)
        head, *body = (" & ".join(map(_latex, row)) + end for row in table.rows)
        columns = map(_latex_column, numeric_columns(table.cells), table.lengths, table.widths)
        lines += ["", rf"\setcounter{{table}}{{{int(table.label.split()[-1]) - 1}}}"]
        lines += [rf"{{\small\begin{{longtable}}{{{''.join(columns)}}}"]
        lines += [rf"\caption{{{_latex(_one_line(table.caption))}}} \\", r"\toprule", head, r"\midrule\endfirsthead"]
        lines += [r"\toprule", head, r"\midrule\endhead", *body, r"\bottomrule", r"\end{longtable}}"]
    return "\n".join([*lines, "", r"\end{document}", ""])


def _latex(text: str) -> str:
    escaped = text.translate(_LATEX)
    return re.sub(r"(?<!e)-", "$-$", escaped) if is_number(text) else escaped


def _latex_column(numeric: bool, length: float, width: float) -> str:
    if length <= width:
        return "r" if numeric else "l"
    return rf">{{\ragged{'left' if numeric else 'right'}\arraybackslash}}p{{{0.5 * width:g}em}}"


#: By suffix: what makes the text, and its encoding. Excel takes a file for UTF-8 only if it begins with a mark.
FORMATS: dict[str, tuple[Callable[[Sequence[Captioned]], str], str]] = {
    ".rtf": (_as_rtf, "ascii"),
    ".tex": (_as_latex, "utf-8"),
    ".csv": (_as_csv, "utf-8-sig"),
}
