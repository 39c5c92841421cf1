"""Small charts as SVG. matplotlib would add a fifth to a sensor's install."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import leather
import numpy as np

_COLOURS = ("#8a9099", "#2a6fb0")
_LEVELS = np.linspace(0, 100, 201)
_LINEAR_UP_TO = 100
_MAX_TICKS = 5
_TIME_STEPS = (0.01, 0.05, 0.2, 1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400)
_TIME_STYLES = ((86_400, "%Y-%m-%d"), (21_600, "%b %d %H:%M"), (60, "%H:%M"), (0, "%H:%M:%S"))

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
    grid = leather.Grid()
    grid.add_many([_chart(title, samples) for title, samples in features.items()])
    return _svg(grid, 1050, 540)


def _svg(chart: leather.Chart | leather.Grid, width: int, height: int) -> bytes:
    svg = io.StringIO()
    chart.to_svg(svg, width=width, height=height)
    return svg.getvalue().encode()


def _over_time(first: float, last: float) -> tuple[leather.Chart, float]:
    """For seconds since 1970. Its axis counts from the second value, as leather fails on large ones."""
    step = next(
        (step for step in _TIME_STEPS if last - first <= step * _MAX_TICKS),
        (last - first) // (_MAX_TICKS * 86_400) * 86_400 + 86_400,
    )
    origin = first // step * step
    ticks = [at * step for at in range(int((last - origin) // step) + 2)]
    style = next(style for least, style in _TIME_STYLES if step >= least)

    def label(tick: float, *_: int) -> str:
        moment = datetime.fromtimestamp(round(origin + tick, 2), UTC)
        return f"{moment:{style}}" + f".{round(moment.microsecond / 1e4):02}" * (step < 1)

    chart = leather.Chart()
    chart.add_x_scale(0, ticks[-1])
    chart.add_x_axis(ticks, label)
    return chart, origin


def growth(times: np.ndarray, counts: np.ndarray) -> bytes:
    (chart, origin), most = _over_time(float(times[0]), float(times[-1])), round(counts[-1])
    chart.add_y_scale(0, most)
    chart.add_y_axis(sorted({0, most // 2, most}), lambda tick, *_: f"{tick:,}")
    points = zip((times - origin).tolist(), counts.tolist(), strict=True)
    chart.add_line([(float(times[0] - origin), 0), *points], stroke_color=_COLOURS[1])
    return _svg(chart, 760, 200)


def timeline(spans: Sequence[tuple[float, float, str]], colours: Mapping[str, str]) -> bytes:
    """A row for each start, end and name of a colour, numbered from the top."""
    first, last = min(span[0] for span in spans), max(span[1] for span in spans)
    (chart, origin), shortest = _over_time(first, last), max(last - first, 0.01) / 150
    chart.add_y_scale(-len(spans) - 1, 0)
    chart.add_y_axis([-row for row in range(1, len(spans) + 1)], lambda tick, *_: str(-tick))
    lines: dict[str, list[tuple[float, int | None]]] = defaultdict(list)
    for row, (start, end, name) in enumerate(spans, 1):
        ends = start - origin, max(end, start + shortest) - origin
        # A point without a value breaks the line.
        lines[name] += [(ends[0], -row), (ends[1], -row), (ends[1], None)]
    for name, points in lines.items():
        chart.add_line(points, name=name, stroke_color=colours[name], width=10)
    return _svg(chart, 1050, 180 + 22 * len(spans))
