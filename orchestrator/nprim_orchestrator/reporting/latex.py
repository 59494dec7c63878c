"""Tables for a paper. They need the booktabs package, and no other."""

import re
import textwrap
from collections.abc import Mapping, Sequence

from nprim_orchestrator.reporting.tables import Cells

Bold = Mapping[str, set[tuple[int, str]]]  # by caption: the row and the heading of each bold cell

_HEADING_LETTERS = 7  # in a line of a heading
_NAME_LETTERS = 22  # and of a name
_COMMANDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless", ">": "textgreater"}
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"\\{command}{{}}" for sign, command in (_COMMANDS | {"|": "textbar"}).items()}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}  # after a line's end or a letter, these would mean something else
    | {'"': r"\texttt{\char34}", "±": r"$\pm$", "²": "$^2$", "⁵": "$^5$", "‡": r"$^\ddagger$", "\n": " ", "\r": " "}
    | {"\N{NO-BREAK SPACE}": "~"}
)


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def to_latex(tables: Mapping[str, Sequence[Cells]], label: str, legend: str = "", bold: Bold | None = None) -> str:
    """Return a two-column table under each caption and the legend, labelled `tab:LABEL-1` and so on."""
    lines = []
    for number, (caption, rows) in enumerate(tables.items(), 1):
        title, best = f"{caption}. {legend}" if legend else caption, (bold or {}).get(caption, set())
        head = " & ".join(_stacked(heading) for heading in rows[0])
        body = [
            " & ".join(_cell(text, (index, heading) in best) for heading, text in row.items()) + r" \\"
            for index, row in enumerate(rows)
        ]
        columns = "".join(
            "r" if all(map(_is_figure, column)) else "l" for column in zip(*map(dict.values, rows), strict=True)
        )
        lines += [r"\begin{table*}\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
        lines += [rf"\caption{{{escaped(title)}}}\label{{tab:{label}-{number}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head + r" \\", r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join(lines)


def _is_figure(text: str) -> bool:
    return text[:1] in "-0123456789"


def _cell(text: str, is_bold: bool) -> str:
    written = _stacked(text, _NAME_LETTERS, "t", "l") if not _is_figure(text) else escaped(text)
    written = f"$-${written[1:]}" if re.match(r"-\d", written) else written
    return rf"\textbf{{{written}}}" if is_bold else written


def _stacked(text: str, letters: int = _HEADING_LETTERS, baseline: str = "b", side: str = "c") -> str:
    """Break a long text into lines, so that the table fits the page."""
    if len(parts := textwrap.wrap(text, letters, break_long_words=False, break_on_hyphens=False)) < 2:
        return escaped(text)
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{side}@{{}}}}" + r"\\".join(map(escaped, parts)) + r"\end{tabular}"
