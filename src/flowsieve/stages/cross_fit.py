"""The `cross_fit` stages: the evidence on which a candidate is calibrated and chosen."""

from flowsieve import console, paths
from flowsieve.datasets.split import read_split
from flowsieve.params import Params
from flowsieve.training.folds import FOLDS, cross_fit
from flowsieve.training.outcome import Outcome, load_outcomes


def run(params: Params, name: str) -> None:
    [outcome] = load_outcomes(paths.RUNS / name, params.seeds[:1])
    split = read_split(paths.MAIN_SAMPLE, params.seeds[0])
    with console.progress(f"Cross-fitting {name}", FOLDS) as update:
        scores = cross_fit(
            outcome.record.spec, split, lambda done: update(done, f"fold {done}/{FOLDS}")
        )
    Outcome(outcome.record, {"folds": scores}, None, None).save(paths.FOLDS / name)
