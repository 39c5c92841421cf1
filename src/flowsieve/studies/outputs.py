"""Write a model's outcomes where DVC and later stages look for them."""

import math
from collections.abc import Sequence

import pandas as pd

from flowsieve import paths
from flowsieve.evaluation.intervals import over_seeds
from flowsieve.evaluation.metrics import figures
from flowsieve.evaluation.wording import STYLES
from flowsieve.files import replacing, write_json, write_text
from flowsieve.training.outcome import Outcome, outcome_folder


def save_model_outputs(name: str, outcomes: Sequence[Outcome]) -> None:
    """The outcomes, their mean test figures for `dvc metrics`, and a history for `dvc plots`."""
    with replacing(paths.RUNS / name) as draft:
        for outcome in outcomes:
            outcome.save(outcome_folder(draft, outcome.record.about.seed))

    first = outcomes[0].record
    each = [figures(outcome.scores["test"]) for outcome in outcomes]
    means = {metric: over_seeds([values[metric] for values in each]).value for metric in STYLES}
    write_json(
        paths.REPORTS / "metrics" / f"{name}.json",
        {metric: round(value, 5) for metric, value in means.items() if not math.isnan(value)}
        | {
            "flows": first.n_flows,
            "data": "simulated" if first.about.source.simulated else "files",
        },
    )
    history = pd.DataFrame(first.history or [{}], columns=["epoch", "val_accuracy", "val_loss"])
    write_text(paths.REPORTS / "plots" / f"{name}.csv", history.round(5).to_csv(index=False))
