"""The `search` stage: tune STO on validation rows, then test the winner once."""

from flowsieve import paths
from flowsieve.datasets.split import read_split
from flowsieve.params import TUNED, Params
from flowsieve.studies.logged import run_logged
from flowsieve.studies.outputs import save_model_outputs
from flowsieve.studies.trials import Trials
from flowsieve.tracking.logbook import data_tags
from flowsieve.tracking.runs import start_run
from flowsieve.training.outcome import load_outcomes


def run(params: Params) -> None:
    # Only the first seed: its validation rows are test rows of the others.
    split = read_split(paths.MAIN_SAMPLE, params.seeds[0])
    trials = Trials(paths.RUNS / "search", params.network("sto"), split, params.search)
    with start_run("search") as parent:
        parent.log(
            params=params.search.model_dump() | {"study": trials.name}, tags=data_tags(split.about)
        )
        trials.run(parent)
        winner = trials.winner()
        parent.log({"best_weight_cap": winner.weight_cap or 0, "best_dropout": winner.dropout})
    # Training repeats exactly, so this is the winning trial's model.
    known = load_outcomes(paths.RUNS / "sto", params.seeds[:1])
    save_model_outputs(TUNED, [run_logged(TUNED, winner, split, known=known)])
