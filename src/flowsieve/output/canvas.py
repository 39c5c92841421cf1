"""The look that the study's figures share. A sensor has no matplotlib, and draws with curves.py."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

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
    }
)


def canvas(
    width: float = 7, height: float = 4, columns: int = 1, rows: int = 1
) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns)


def png(figure: Figure, caption: str) -> bytes:
    """The caption names the data, so that a figure that travels alone still does."""
    lines = textwrap.fill(textwrap.shorten(caption, 400), int(figure.get_figwidth() * 17))
    figure.supxlabel(lines, fontsize=7.5, color="#555", x=0.01, ha="left")
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # missing glyphs
        figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()
