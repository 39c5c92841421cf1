"""The study's figures that set runs side by side. Accuracies are in percent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from flowsieve.lab.evaluation.intervals import Estimate
from flowsieve.lab.studies import published
from flowsieve.lab.studies.means import Outcomes, by_argmax, mean_of
from flowsieve.lab.training.outcome import Record
from flowsieve.output.canvas import BLUE, GREEN, GREY, ORANGE, RED, canvas

# A model with no false alarm and at most this macro-F1 is taken to raise no alarm at all.
_SILENT_MACRO_F1 = 0.2


def _write_above(axes: Any, text: str, at: tuple[float, float], points: int, **style: Any) -> None:
    axes.annotate(text, at, (0, points), textcoords="offset points", ha="center", **style)


def _with_errors(estimates: Sequence[Estimate]) -> tuple[list[float], np.ndarray | None]:
    """The values, and their error bars if any has an interval."""
    errors = np.array([[e.value - e.low, e.high - e.value] for e in estimates]).T
    return [e.value for e in estimates], None if np.isnan(errors).all() else errors


def plot_levels(axes: Any, at: Sequence[float], levels: Sequence[Estimate], label: str) -> None:
    axes.errorbar(at, *_with_errors(levels), marker="o", capsize=3, label=label)


def waterfall_chart(
    bars: Sequence[tuple[str, float | None, float]], always_benign: float
) -> Figure:
    """Each bar is (name, start, end). One without a start is a level, not a change."""
    figure, axes = canvas()
    floor = max(min(always_benign, *(end for _, _, end in bars)) - 8, 0)
    for position, (_, start, end) in enumerate(bars):
        bottom = floor if start is None else start
        colour = BLUE if start is None else GREEN if end >= start else RED
        axes.bar(position, end - bottom, bottom=bottom, color=colour, width=0.6)
        text = f"{end:.2f}" if start is None else f"{end - start:+.2f}"
        _write_above(axes, text, (position, max(bottom, end)), 3)
    axes.axhline(
        always_benign, color=GREY, linestyle="--", label=f"always benign, {always_benign:.1f}"
    )
    axes.set_xticks(range(len(bars)), [name for name, _, _ in bars])
    axes.set(title="Where the accuracy comes from", ylabel="test accuracy, %", ylim=(floor, 102))
    figure.legend(loc="outside upper right")
    return figure


def learning_chart(record: Record) -> Figure:
    figure, (curves, gaps) = canvas(7.5, 3.4, columns=2)
    epochs = record.by_epoch("epoch")
    train, validation = record.by_epoch("accuracy") * 100, record.by_epoch("val_accuracy") * 100
    curves.plot(epochs, train, label="training (with dropout)")
    curves.plot(epochs, validation, label="validation")
    curves.set(title="Accuracy by epoch", xlabel="epoch", ylabel="%")
    gaps.axhspan(-3, 3, color=GREY, alpha=0.15, label="within 3 points")
    gaps.bar(epochs, train - validation, color=BLUE)
    mean = np.mean(train - validation)
    gaps.set(title=f"Training − validation, mean {mean:+.2f}", xlabel="epoch", ylabel="points")
    for axes in (curves, gaps):
        axes.legend()
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def gains_chart(ours: Mapping[str, Estimate], study: Mapping[str, float]) -> Figure:
    figure, axes = canvas(7, 3.4)
    rows = np.arange(len(ours))
    values, errors = _with_errors(list(ours.values()))
    for bars in (
        axes.barh(rows - 0.2, values, 0.38, xerr=errors, color=BLUE, label="ours"),
        axes.barh(rows + 0.2, [study[name] for name in ours], 0.38, color=GREY, label="the study"),
    ):
        axes.bar_label(bars, fmt="%+.2f", padding=3)
    axes.set_yticks(rows, list(ours))
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set(title="Shares of the gain", xlabel="points of test accuracy")
    axes.legend(loc="lower right")
    return figure


def ablation_chart(ablation: Outcomes) -> Figure:
    figure, (left, right) = canvas(7.5, 3.8, columns=2)
    steps, results = range(len(ablation)), [by_argmax(own) for own in ablation.values()]
    for axes, metric, factor, digits in ((left, "accuracy", 100, 1), (right, "macro_f1", 1, 3)):
        levels = [mean_of(values, metric).times(factor) for values in results]
        plot_levels(axes, steps, levels, "ours")
        for step, level in enumerate(levels):
            top = float(np.fmax(level.value, level.high))
            _write_above(axes, f"{level.value:.{digits}f}", (step, top), 7, fontsize=8)
        axes.set_xticks(steps, list(ablation), rotation=30, ha="right")
        axes.margins(0.1, 0.15)
    if len(steps) == len(published.ABLATION):
        left.plot(steps, published.ABLATION, "s--", color=GREY, label="the study")
    left.set(title="Ablation: test accuracy, %")
    left.legend(loc="lower right")
    has_unseen = "unseen" in next(iter(ablation.values()))[0].scores
    right.set(title="Macro-F1 on test and unseen rows" if has_unseen else "Test macro-F1")
    return figure


def search_chart(trials: Sequence[Mapping[str, Any]]) -> Figure:
    """`trials` are as `Trials.summary` gives them."""
    figure, (history, ranges, curves) = canvas(9, 3.4, columns=3)
    styles = {"pruned": (GREY, "x"), "complete": (BLUE, "o"), "best": (ORANGE, "D")}
    for state, (colour, marker) in styles.items():
        if not (own := [trial for trial in trials if trial["state"] == state]):
            continue
        # A pruned trial has no score, so its best epoch stands in.
        scores = [trial["macro_f1"] or max(trial["by_epoch"], default=0) for trial in own]
        look = {"color": colour, "marker": marker, "linestyle": ""}
        history.plot([trial["number"] for trial in own], scores, label=state, **look)
        ranges.plot(*([trial[key] for trial in own] for key in ("weight_cap", "dropout")), **look)
        for values in (trial["by_epoch"] for trial in own):
            curves.plot(range(1, len(values) + 1), values, color=colour, linewidth=1)
    history.set(title="Validation macro-F1", xlabel="trial")
    ranges.set(title="Settings tried", xlabel="weight cap", ylabel="dropout", xscale="log")
    ranges.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    ranges.xaxis.set_minor_locator(NullLocator())
    curves.set(title="Validation macro-F1 by epoch", xlabel="epoch")
    for axes in (history, curves):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper right", ncols=len(styles))
    return figure


def ranking_chart(models: Iterable[str], level: Callable[[str, str], Estimate]) -> Figure:
    """`level` gives a model's metric. One that raises no alarm would flatten the scale: it is left out."""
    f1 = {name: level(name, "macro_f1") for name in models}
    alarms = {name: level(name, "false_alarm_rate") for name in f1}
    names = [name for name in f1 if f1[name].value > _SILENT_MACRO_F1 or alarms[name].value > 0]
    figure, both = canvas(7.5, 1.4 + 0.32 * len(names), columns=2)
    columns = {
        "Macro-F1": [f1[name] for name in names],
        "False alarms, %": [Estimate(*np.maximum(alarms[name], 0) * 100) for name in names],
    }
    for axes, (title, estimates) in zip(both, columns.items(), strict=True):
        values, errors = _with_errors(estimates)
        axes.errorbar(values, range(len(names)), xerr=errors, fmt="o", capsize=3)
        axes.set_yticks(range(len(names)), names)
        axes.set(title=title, ylim=(len(names) - 0.5, -0.5))
        axes.grid(alpha=0.3)
    both[1].tick_params(labelleft=False)
    return figure
