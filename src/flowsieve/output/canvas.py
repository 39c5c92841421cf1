"""The look that the study's figures share. A sensor has no matplotlib, and draws with curves.py."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from flowsieve.output.page import Picture

BLUE, ORANGE, GREEN, RED, GREY = "#2a6fb0", "#e08a1e", "#2e9160", "#c4423b", "#8a9099"
matplotlib.rcParams.update(
    {
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10.5,
        "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, "#7d5bb0", GREY]),
        "legend.frameon": False,
        # Class names are users' text, and may hold dollar signs.
        "text.parse_math": False,
        "axes.formatter.use_mathtext": False,
        # Publishers refuse the default, Type 3 fonts.
        "pdf.fonttype": 42,
    }
)


def canvas(width: float = 7, height: float = 4, columns: int = 1) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(1, columns)


def png(figure: Figure, caption: str) -> bytes:
    """The caption names the data, so that a figure that travels alone still does."""
    lines = textwrap.fill(textwrap.shorten(caption, 400), int(figure.get_figwidth() * 17))
    figure.supxlabel(lines, fontsize=7.5, color="#555", x=0.01, ha="left", parse_math=False)
    return _saved(figure, "png", {"Software": None})


def picture(title: str, figure: Figure, caption: str) -> Picture:
    image = png(figure, caption)
    return Picture(title, image, pdf=_saved(figure, "pdf", {"CreationDate": None}))


def _saved(figure: Figure, kind: str, metadata: dict[str, None]) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # missing glyphs
        figure.savefig(buffer, format=kind, dpi=110, metadata=metadata)
    return buffer.getvalue()
