"""Distributions side by side, as SVG. matplotlib would add a fifth to a sensor's install."""

import io
import re
from collections.abc import Mapping

import leather
import numpy as np

_COLOURS = ("#8a9099", "#2a6fb0")
_LEVELS = np.linspace(0, 100, 201)
_LINEAR_UP_TO = 100
_MAX_TICKS = 5

leather.theme.background_color = "white"
leather.theme.label_color = "#555"
for _part in ("title", "legend", "tick"):
    setattr(leather.theme, f"{_part}_font_family", "sans-serif")
    setattr(leather.theme, f"{_part}_font_size", 14 if _part == "title" else 12)


def _decades(values: np.ndarray) -> np.ndarray:
    """0 stays 0, 1 stays 1, 10 becomes 2, and so on, with the sign kept."""
    size = np.abs(values)
    return np.asarray(np.sign(values) * np.where(size > 1, np.log10(np.maximum(size, 1)) + 1, size))


def _chart(title: str, samples: Mapping[str, np.ndarray]) -> leather.Chart:
    finite = {name: values[np.isfinite(values)].astype(float) for name, values in samples.items()}
    curves = {
        name: np.percentile(values, _LEVELS, method="nearest")
        for name, values in finite.items()
        if len(values)
    }
    is_wide = max(np.abs(curve).max() for curve in curves.values()) > _LINEAR_UP_TO
    curves = {name: _decades(curve) if is_wide else curve for name, curve in curves.items()}
    low = int(np.floor(min(curve[0] for curve in curves.values())))
    high = max(int(np.ceil(max(curve[-1] for curve in curves.values()))), low + 1)
    step = -(-(high - low) // _MAX_TICKS)
    ticks = list(range(low // step * step, high + step, step))

    def label(tick: int, *_: int) -> str:
        return f"{np.sign(tick) * 10.0 ** (abs(tick) - 1) if is_wide else tick:g}"

    # XML cannot hold control characters, which a user's column name may have.
    chart = leather.Chart(re.sub(r"[\x00-\x1f]", " ", title))
    chart.add_x_scale(ticks[0], ticks[-1])
    chart.add_x_axis(ticks, label)
    chart.add_y_scale(0, 100)
    for (name, curve), colour in zip(curves.items(), _COLOURS, strict=False):
        points = list(zip(curve.tolist(), _LEVELS.tolist(), strict=True))
        chart.add_line(points, name=name, stroke_color=colour)
    return chart


def cumulative_curves(features: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    """One chart for each feature, with a curve for each of up to two named samples."""
    grid, svg = leather.Grid(), io.StringIO()
    grid.add_many([_chart(title, samples) for title, samples in features.items()])
    grid.to_svg(svg, width=1050, height=540)
    return svg.getvalue().encode()
