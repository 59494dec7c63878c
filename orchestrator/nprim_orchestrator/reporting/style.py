"""What all figures share."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterable
from typing import NamedTuple

from matplotlib import rcParams
from matplotlib.figure import Figure

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")  # Okabe and Ito's
_DASHES = ("-", "--", "-.", ":", "-")
_MARKERS = "osD^vP*"

rcParams.update({"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9, "svg.hashsalt": "nprim"})
rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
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


def encoded(figure: Figure, kind: str) -> bytes:
    """Return a figure as a file of this kind, without a date, so that it is the same each time."""
    buffer, undated = io.BytesIO(), {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    figure.savefig(buffer, format=kind, dpi=110, metadata=undated.get(kind))
    return buffer.getvalue()


def data_url(figure: Figure, kind: str = "svg") -> str:
    return f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{b64encode(encoded(figure, kind)).decode()}"
