"""The study's seven figures, from our runs."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from flowsieve.evaluation.intervals import Estimate
from flowsieve.output.canvas import png
from flowsieve.output.page import Picture
from flowsieve.params import RESIZED
from flowsieve.studies import plots, published
from flowsieve.studies.means import argmax_figures, describe_data, mean_of, paired
from flowsieve.tracking import charts
from flowsieve.training.outcome import Outcome

Outcomes = Mapping[str, Sequence[Outcome]]
# A title, a figure and its caption.
Drawn = tuple[str, Figure, str]


def _points(estimate: Estimate) -> Estimate:
    return Estimate(*(part * 100 for part in estimate))


def seven_figures(models: Outcomes, ablation: Outcomes, always_benign: float) -> list[Picture]:
    results = {name: argmax_figures(outcomes) for name, outcomes in models.items()}
    level = {name: mean_of(values, "accuracy").value * 100 for name, values in results.items()}
    rows = {name: models[name][0].record.sizes["train"] for name in ("sto", RESIZED)}
    fewer, more = sorted(rows, key=rows.__getitem__)
    changes = {
        "tokenization": ("ftt", "stb"),
        "architecture": ("stb", "sto"),
        "more data": (fewer, more),
    }
    changes = {name: pair for name, pair in changes.items() if pair[0] in models}

    first = "ftt" if "ftt" in models else "stb"
    details = {name: f"{old.upper()} → {new.upper()}" for name, (old, new) in changes.items()}
    details["more data"] = f"{rows[fewer]:,} → {rows[more]:,} rows"
    bars: list[tuple[str, float | None, float]] = [(first.upper(), None, level[first])]
    bars += [
        (f"{name}\n{details[name]}", level[old], level[new]) for name, (old, new) in changes.items()
    ]
    bars.append((f"STO\n{rows[more]:,} rows", None, level[more]))
    gains = {
        name: _points(paired(results[new], results[old], "accuracy"))
        for name, (old, new) in changes.items()
    }

    steps = {name: argmax_figures(outcomes) for name, outcomes in ablation.items()}
    ablation_chart = plots.ablation_chart(
        {name: _points(mean_of(values, "accuracy")) for name, values in steps.items()},
        [mean_of(values, "macro_f1") for values in steps.values()],
        published.ABLATION if len(steps) == len(published.ABLATION) else None,
    )

    caption = f"{describe_data(models['sto'])}; dvc repro"
    waterfall = plots.waterfall_chart(bars, always_benign * 100)
    return numbered(
        [
            ("From FTT to STO with more data", waterfall, caption),
            *one_models_figures("STO", models["sto"][0]),
            ("Shares of the gain", plots.gains_chart(gains, published.GAINS), caption),
            ("Ablation", ablation_chart, caption),
        ]
    )


def one_models_figures(name: str, outcome: Outcome) -> list[Drawn]:
    test, classes = outcome.scores["test"], outcome.record.about.classes
    figures = {
        "training": plots.learning_chart(outcome.record.history),
        "confusion matrix": charts.confusion_chart(test, classes),
        "ROC by class": charts.class_roc_chart(test, classes),
        "micro and macro ROC": charts.mean_roc_chart(test),
    }
    caption = f"{describe_data([outcome])}; dvc repro"
    return [(f"{name}'s {title}", figure, caption) for title, figure in figures.items()]


def numbered(drawn: Sequence[Drawn]) -> list[Picture]:
    return [
        Picture(f"Figure {number}. {title}", png(figure, caption))
        for number, (title, figure, caption) in enumerate(drawn, 1)
    ]
