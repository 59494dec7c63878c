"""Tables for a paper. They need the booktabs package, and no other."""

from collections.abc import Mapping, Sequence

from nprim_orchestrator.reporting.tables import Cells

_COMMANDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless", ">": "textgreater"}
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"\\{command}{{}}" for sign, command in (_COMMANDS | {"|": "textbar"}).items()}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}  # after a line's end or a letter, these would mean something else
    | {'"': r"\texttt{\char34}", "±": r"$\pm$", "²": "$^2$", "⁵": "$^5$", "\n": " ", "\r": " "}
)


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def to_latex(tables: Mapping[str, Sequence[Cells]], headings: Sequence[str] = (), legend: str = "") -> str:
    """One table under each caption, with these columns or with all. The legend follows each caption."""
    lines = []
    for caption, rows in tables.items():
        title, shown = f"{caption}. {legend}" if legend else caption, headings or list(rows[0])
        head, *body = (
            " & ".join(map(escaped, row)) + r" \\" for row in [shown, *(map(one.__getitem__, shown) for one in rows)]
        )
        lines += [r"\begin{table*}\centering\scriptsize\setlength{\tabcolsep}{3pt}", rf"\caption{{{escaped(title)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(shown) - 1)}}}", r"\toprule", head, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join(lines)
