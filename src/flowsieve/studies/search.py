"""The `search` stage: tune STO on validation rows, then test the winner once."""

import os

from flowsieve import paths
from flowsieve.datasets.split import Split, read_split
from flowsieve.params import TUNED, Params
from flowsieve.studies.logged import run_logged
from flowsieve.studies.outputs import save_model_outputs
from flowsieve.studies.trials import Trials
from flowsieve.tracking.logbook import data_tags
from flowsieve.tracking.runs import start_run
from flowsieve.training.outcome import load_outcomes

STORAGE_VARIABLE = "FLOWSIEVE_OPTUNA_STORAGE"


def work(params: Params, url: str) -> tuple[Trials, Split]:
    """Run trials until the study is complete. Only the first seed's split is searched."""
    split = read_split(paths.MAIN_SAMPLE, params.seeds[0])
    trials = Trials(url, params.network("sto"), split, params.search)
    with start_run("search") as parent:
        parent.log(
            params=params.search.model_dump() | {"study": trials.name}, tags=data_tags(split.about)
        )
        trials.run(parent)
        winner = trials.winner()
        parent.log({"best_weight_cap": winner.weight_cap or 0, "best_dropout": winner.dropout})
    return trials, split


def run(params: Params) -> None:
    folder = paths.RUNS / "search"
    folder.mkdir(parents=True, exist_ok=True)
    own_storage = f"sqlite:///{folder.as_posix()}/optuna.db"
    trials, split = work(params, os.environ.get(STORAGE_VARIABLE) or own_storage)
    # Training repeats exactly, so this is the winning trial's model.
    known = load_outcomes(paths.RUNS / "sto", params.seeds[:1])
    save_model_outputs(TUNED, [run_logged(TUNED, trials.winner(), split, known=known)])
