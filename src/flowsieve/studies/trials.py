"""An Optuna study around STO, which one worker or several can run and resume."""

import shutil
import time
import warnings
from contextlib import suppress
from dataclasses import replace

import optuna
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from flowsieve import console, paths
from flowsieve.datasets.split import Split
from flowsieve.errors import FlowsieveError
from flowsieve.evaluation.metrics import log_loss, rank_key, selection_f1
from flowsieve.models.specs import NetworkSpec, changed
from flowsieve.params import Search
from flowsieve.studies.keys import work_key
from flowsieve.studies.logged import announce, train_in
from flowsieve.tracking.runs import Run, start_run
from flowsieve.tracking.store import connect, without_password
from flowsieve.training.outcome import outcome_folder

HEARTBEAT_SECONDS = 5
# A worker that has been silent for this long counts as dead.
GRACE_SECONDS = 30
# The current study's trials, from which `flowsieve restore` logs them again.
_TRIALS = paths.RUNS / "search" / "trials"
_ENDED = (TrialState.COMPLETE, TrialState.PRUNED)

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def _end_runs(study: optuna.Study, trial: FrozenTrial) -> None:
    """Mark the MLflow runs that a dead worker left open."""
    client = connect()
    for run_id in trial.user_attrs.get("runs", []):
        with suppress(Exception):  # The tracking database may have been deleted since.
            if client.get_run(run_id).info.status == "RUNNING":
                client.set_terminated(run_id, "KILLED")


class Trials:
    def __init__(self, url: str, base: NetworkSpec, split: Split, settings: Search):
        self._base, self._split, self._settings = base, split.without_test(), settings
        self._is_shared = not url.startswith("sqlite")
        # More trials continue a study; any other change starts a new one.
        ranges = settings.weight_cap, settings.dropout
        self.name = f"sto-{work_key(base, ranges, self._split.digest, split.about.seed)}"
        try:
            storage = optuna.storages.RDBStorage(
                url,
                heartbeat_interval=HEARTBEAT_SECONDS if self._is_shared else None,
                grace_period=GRACE_SECONDS if self._is_shared else None,
                heartbeat_stale_trial_callback=_end_runs,
            )
        except (SQLAlchemyError, ImportError) as error:
            cause = str(error).splitlines()[0]
            raise FlowsieveError(
                f"{without_password(url)}: cannot open the study: {cause}"
            ) from None
        self._study = optuna.create_study(
            storage=storage,
            study_name=self.name,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=10),
            load_if_exists=True,
        )

    def _in_state(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=states)

    def run(self, parent: Run) -> None:
        """Work until the study has the trials asked for, whoever ran them."""
        if not self._is_shared:
            for trial in self._in_state(TrialState.RUNNING):
                self._study.tell(trial.number, state=TrialState.FAIL)
                _end_runs(self._study, trial)
        wanted, ended = self._settings.trials, len(self._in_state(*_ENDED))
        if ended:
            console.say(f"Resuming the study {self.name} after {ended} trials.")
        elif not self._is_shared:
            shutil.rmtree(_TRIALS, ignore_errors=True)
        countdown = console.Countdown("Search", wanted - ended)

        while (ended := len(self._in_state(*_ENDED))) < wanted:
            if not any(
                trial.params == self._first for trial in self._in_state(*_ENDED, TrialState.RUNNING)
            ):
                self._enqueue_first()
            # Seeded by progress, so that a resumed search tries what an unbroken one would have.
            seed = None if self._is_shared else (self._split.about.seed + ended) % 2**32
            self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed)
            self._study.optimize(lambda trial: self._try(trial, parent), n_trials=1)
            countdown.tick()
        while self._in_state(TrialState.RUNNING):
            time.sleep(1)
            optuna.storages.fail_stale_trials(self._study)

    @property
    def _first(self) -> dict[str, float]:
        """STO's own values, or the nearest that the ranges allow."""
        (least_cap, most_cap), (least, most) = self._settings.weight_cap, self._settings.dropout
        return {
            "weight_cap": min(max(self._base.weight_cap or most_cap, least_cap), most_cap),
            "dropout": min(max(self._base.dropout, least), most),
        }

    def _enqueue_first(self) -> None:
        if not self._in_state(TrialState.WAITING):
            self._study.enqueue_trial(self._first)

    def _try(self, trial: optuna.Trial, parent: Run) -> float:
        cap = trial.suggest_float("weight_cap", *self._settings.weight_cap, log=True)
        dropout = trial.suggest_float("dropout", *self._settings.dropout)
        name = f"trial {trial.number}: cap {cap:.3g}, dropout {dropout:.2f}"
        is_pruned = False

        def should_stop(record: dict[str, float]) -> bool:
            nonlocal is_pruned
            trial.report(record["val_selection_f1"], int(record["epoch"]))
            # STO itself always finishes: the others are measured against it.
            is_pruned = trial.params != self._first and trial.should_prune()
            return is_pruned

        with start_run(name, parent) as run:
            trial.set_user_attr("runs", [run.id, parent.id])
            spec = changed(self._base, weight_cap=cap, dropout=dropout)
            outcome = train_in(run, name, spec, self._split, should_stop)
            run.log(tags={"pruned": str(is_pruned).lower(), "study": self.name})
        if not self._is_shared:
            replace(outcome, onnx=None, state=None).save(
                outcome_folder(_TRIALS / f"trial {trial.number}", outcome.record.about.seed)
            )
        announce(name + (" (pruned)" if is_pruned else ""), outcome)
        if is_pruned:
            raise optuna.TrialPruned
        trial.set_user_attr("log_loss", log_loss(outcome.scores["validation"]))
        return selection_f1(outcome.scores["validation"])

    def winner(self) -> NetworkSpec:
        ended = self._in_state(*_ENDED)
        # Lowering `trials` gives what a shorter search would have found.
        counted = ended if self._is_shared else ended[: self._settings.trials]
        best = max(
            (trial for trial in counted if trial.state == TrialState.COMPLETE),
            key=lambda trial: rank_key(trial.values[0], trial.user_attrs["log_loss"]),
        )
        return changed(self._base, **best.params)
