"""The look that all plots share, and their way into a page as inline SVG.

A plot's legend is HTML, so names of any length and script wrap and print well, and never pass through Matplotlib.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a4c93", "#555555")
INK, FAINT = "#1c2430", "#8792a2"
#: The size of a plot that spans both columns of a page.
WIDE = (10.0, 3.4)

_DASHES = {"-": "none", "--": "6 3", ":": "1.5 3", "-.": "7 2 1.5 2", "": ""}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "samevoice",
    "font.size": 9.5,
    "font.family": "sans-serif",
    "text.usetex": False,
    "text.parse_math": False,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e8ee",
    "xtick.color": "#566173",
    "ytick.color": "#566173",
    "lines.linewidth": 1.7,
}


class Key(NamedTuple):
    """One entry of a legend: a line with an SVG dash pattern, or a diamond if there is no pattern."""

    label: str
    colour: str
    dashes: str


@dataclass(frozen=True)
class Plot:
    """What the `plot` macro of `templates/parts.html` shows."""

    svg: Markup
    legend: list[Key]


class Canvas:
    """Axes to draw on, and the legend that goes with them."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self._legend: list[Key] = []

    def key(self, label: str, colour: str, style: str = "-") -> dict[str, Any]:
        """Add a legend entry, and return the arguments that draw its line: `axes.plot(x, y, **canvas.key(...))`."""
        self._legend.append(Key(label, colour, _DASHES[style]))
        return {"color": colour, "linestyle": style}

    def finish(self) -> Plot:
        text, drawing = io.StringIO(), self.axes.get_figure(root=True)
        assert drawing is not None
        drawing.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        svg = text.getvalue()
        # Every plot numbers its groups alike, and ids must be unique within a page.
        return Plot(Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])), self._legend)


@contextmanager
def canvas(x_label: str, y_label: str, *, size: tuple[float, float] = (4.8, 3.8)) -> Iterator[Canvas]:
    """A canvas of `size` inches in the shared style. Call its `finish` inside the block."""
    with mpl.rc_context(_STYLE):
        yield Canvas(Figure(figsize=size, layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label))


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]
