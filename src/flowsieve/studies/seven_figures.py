"""The study's seven figures, from our runs."""

from collections.abc import Mapping, Sequence

from flowsieve.evaluation.intervals import Estimate
from flowsieve.output.canvas import png
from flowsieve.output.page import Picture
from flowsieve.params import RESIZED
from flowsieve.studies import plots, published
from flowsieve.studies.means import argmax_figures, describe_data, mean_of, paired
from flowsieve.tracking import charts
from flowsieve.training.outcome import Outcome

Outcomes = Mapping[str, Sequence[Outcome]]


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

    sto = models["sto"][0]
    test, classes = sto.scores["test"], sto.record.about.classes
    every_seed, first_seed = (
        f"{describe_data(shown)}; dvc repro" for shown in (models["sto"], [sto])
    )
    drawn = [
        (
            "From FTT to STO with more data",
            plots.waterfall_chart(bars, always_benign * 100),
            every_seed,
        ),
        ("STO's training", plots.learning_chart(sto.record.history), first_seed),
        ("STO's confusion matrix", charts.confusion_chart(test, classes), first_seed),
        ("STO's ROC by class", charts.class_roc_chart(test, classes), first_seed),
        ("STO's micro and macro ROC", charts.mean_roc_chart(test), first_seed),
        ("Shares of the gain", plots.gains_chart(gains, published.GAINS), every_seed),
        ("Ablation", ablation_chart, every_seed),
    ]
    return [
        Picture(f"Figure {number}. {title}", png(figure, caption))
        for number, (title, figure, caption) in enumerate(drawn, 1)
    ]
