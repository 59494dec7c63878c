"""What all figures share. They are drawn at the size at which a paper prints them, so that their type stays legible."""

import io
import math
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLUMN_IN = 3.5  # the width of one column of an IEEE paper
PAGE_IN = 7.16  # and of both
LINE_IN = 0.135  # the height of a line of text
LETTER_IN = 0.066  # the width of an average letter, with some to spare

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")  # Okabe and Ito's
_DASHES = ("-", "--", "-.", ":", "-")
_MARKERS = "osD^vP*"
_HANDLE_IN = 0.45  # of a legend's entry, beside its text
_DPI = 160

rcParams.update({"text.parse_math": False, "pdf.fonttype": 42, "font.size": 8, "axes.titlesize": 8})
rcParams["font.family"] = "serif"  # as a paper has; it is also embedded in a quarter of the time of the sans-serif font
rcParams.update({"svg.hashsalt": "nprim", "svg.fonttype": "none", "axes.titley": 1.0, "legend.frameon": False})
rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "axes.formatter.useoffset": False})
warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the tables have the name in full


class Style(NamedTuple):
    color: str
    linestyle: str
    marker: str


def styles_of(names: Iterable[str]) -> dict[str, Style]:
    """Give each name a colour, dashes and a marker, so that a planner looks the same in every figure."""
    return {
        name: Style(*(choices[index % len(choices)] for choices in (_COLOURS, _DASHES, _MARKERS)))
        for index, name in enumerate(dict.fromkeys(names))
    }


class Sheet:
    """A figure that is filled from the top, in inches. A layout engine would take longer than all the drawing."""

    def __init__(self, width_in: float) -> None:
        self.width_in, self._height_in = width_in, 0.05
        self._figure, self._places = Figure(), list[tuple[Axes, tuple[float, ...]]]()

    def row(
        self, count: int, height_in: float, left_in: float = 0.5, above_in: float = 0.05, below_in: float = 0.4
    ) -> list[Axes]:
        """Add panels side by side. The margins are for their labels, and only the first has any on its left."""
        gap_in, top_in = 0.18, self._height_in + above_in
        pitch_in = (self.width_in - left_in + gap_in - 0.14) / count
        panels = [self._figure.add_axes((0, 0, 1, 1)) for _ in range(count)]
        for index, axes in enumerate(panels):
            self._places.append((axes, (left_in + index * pitch_in, top_in, pitch_in - gap_in, height_in)))
            if index:
                axes.set_yticks([])
        self._height_in = top_in + height_in + below_in
        return panels

    def finished(self, legend: Mapping[str, Any] | None = None) -> Figure:
        """Return the figure, with a legend of these handles under it."""
        if legend:
            labels = [wrapped(label, self.width_in - 2 * _HANDLE_IN) for label in legend]
            entry_in = _HANDLE_IN + LETTER_IN * max(len(line) for label in labels for line in label.split("\n"))
            columns = max(1, min(len(labels), int(self.width_in / entry_in)))
            lines = math.ceil(len(labels) / columns) + sum(label.count("\n") for label in labels)
            self._height_in += LINE_IN * lines + 0.1
            spacing = {"borderaxespad": 0, "labelspacing": 0.2, "columnspacing": 1.2, "handletextpad": 0.5}
            self._figure.legend(legend.values(), labels, loc="lower center", ncols=columns, **spacing)
        self._figure.set_size_inches(width_in := self.width_in, total_in := self._height_in)
        for axes, (left, top, width, height) in self._places:
            axes.set_position((left / width_in, 1 - (top + height) / total_in, width / width_in, height / total_in))
        return self._figure


def wrapped(text: str, width_in: float) -> str:
    return textwrap.fill(text, int(width_in / LETTER_IN))


def encoded(figure: Figure, kind: str) -> bytes:
    """Return a figure as a file of this kind, without a date, so that it is the same each time."""
    buffer, undated = io.BytesIO(), {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    figure.savefig(buffer, format=kind, dpi=_DPI * (2 if kind == "pdf" else 1), metadata=undated.get(kind))
    return buffer.getvalue()


def data_url(figure: Figure, kind: str = "svg") -> str:
    return f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{b64encode(encoded(figure, kind)).decode()}"
