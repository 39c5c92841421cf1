"""Figures as text."""

import math

# A value with the low and the high end of its interval.
Interval = tuple[float, float, float]
ABSENT = "n/a"
# Metric to its title, its factor and its decimals.
STYLES = {
    "accuracy": ("accuracy %", 100, 2),
    "macro_f1": ("macro-F1", 1, 3),
    "false_alarm_rate": ("false alarms %", 100, 3),
    "detection_rate": ("attacks flagged %", 100, 2),
}


class Measured(str):
    """A figure as text, which keeps its numbers for the exports."""

    numbers: Interval


def measured(text: str, estimate: Interval, factor: float = 1) -> Measured:
    cell, (value, low, high) = Measured(text), estimate
    cell.numbers = value * factor, low * factor, high * factor
    return cell


def number(value: float, factor: float = 1, decimals: int = 3, sign: str = "") -> str:
    return ABSENT if math.isnan(value) else f"{value * factor:{sign}.{decimals}f}"


def plus_minus(estimate: Interval, factor: float = 1, decimals: int = 3, sign: str = "") -> str:
    """For a symmetric interval."""
    value, _, high = estimate
    text, half = number(value, factor, decimals, sign), high - value
    text += "" if math.isnan(half) else f" ± {number(half, factor, decimals)}"
    return measured(text, estimate, factor)


def with_range(estimate: Interval, factor: float = 1, decimals: int = 3, sign: str = "") -> str:
    value, low, high = (number(part, factor, decimals, sign) for part in estimate)
    text = value if math.isnan(estimate[1]) else f"{value} ({low} to {high})"
    return measured(text, estimate, factor)
