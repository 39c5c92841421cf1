"""An Optuna study around STO that resumes where it was stopped."""

import shutil
from dataclasses import replace
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState

from flowsieve import console
from flowsieve.datasets.split import Split
from flowsieve.evaluation.metrics import log_loss, rank_key, selection_f1
from flowsieve.models.specs import NetworkSpec, changed
from flowsieve.params import Search
from flowsieve.studies.keys import work_key
from flowsieve.studies.logged import announce, train_in
from flowsieve.tracking.runs import Run, start_run
from flowsieve.training.outcome import outcome_folder

_ENDED = (TrialState.COMPLETE, TrialState.PRUNED)

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Trials:
    def __init__(self, folder: Path, base: NetworkSpec, split: Split, settings: Search):
        self._base, self._split, self._settings = base, split.without_test(), settings
        # The current study's trials, from which `flowsieve restore` logs them again.
        self._outcomes = folder / "trials"
        # More trials continue a study; any other change starts a new one.
        ranges = settings.weight_cap, settings.dropout
        self.name = f"sto-{work_key(base, ranges, self._split.digest, split.about.seed)}"
        folder.mkdir(parents=True, exist_ok=True)
        self._study = optuna.create_study(
            storage=f"sqlite:///{folder.as_posix()}/optuna.db",
            study_name=self.name,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=10),
            load_if_exists=True,
        )

    def _in_state(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=states)

    def run(self, parent: Run) -> None:
        """Work until the study has the trials asked for."""
        for killed in self._in_state(TrialState.RUNNING):
            self._study.tell(killed.number, state=TrialState.FAIL)
        wanted, ended = self._settings.trials, len(self._in_state(*_ENDED))
        if ended:
            console.say(f"Resuming the study {self.name} after {ended} trials.")
        else:
            shutil.rmtree(self._outcomes, ignore_errors=True)
            if not self._in_state(TrialState.WAITING):
                self._study.enqueue_trial(self._first)

        countdown = console.Countdown("Search", wanted - ended)
        for done in range(ended, wanted):
            # Seeded by progress, so that a resumed search tries what an unbroken one would have.
            seed = self._split.about.seed + done
            self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed)
            self._study.optimize(lambda trial: self._try(trial, parent), n_trials=1)
            countdown.tick()

    @property
    def _first(self) -> dict[str, float]:
        """STO's own values, or the nearest that the ranges allow."""
        (least_cap, most_cap), (least, most) = self._settings.weight_cap, self._settings.dropout
        return {
            "weight_cap": min(max(self._base.weight_cap or most_cap, least_cap), most_cap),
            "dropout": min(max(self._base.dropout, least), most),
        }

    def _try(self, trial: optuna.Trial, parent: Run) -> float:
        cap = trial.suggest_float("weight_cap", *self._settings.weight_cap, log=True)
        dropout = trial.suggest_float("dropout", *self._settings.dropout)
        name = f"trial {trial.number}: cap {cap:.3g}, dropout {dropout:.2f}"
        is_pruned = False

        def should_stop(record: dict[str, float]) -> bool:
            nonlocal is_pruned
            trial.report(record["val_selection_f1"], int(record["epoch"]))
            is_pruned = trial.should_prune()
            return is_pruned

        with start_run(name, parent) as run:
            spec = changed(self._base, weight_cap=cap, dropout=dropout)
            outcome = train_in(run, name, spec, self._split, should_stop)
            run.log(tags={"pruned": str(is_pruned).lower(), "study": self.name})
        folder = outcome_folder(self._outcomes / f"trial {trial.number}", self._split.about.seed)
        replace(outcome, onnx=None, state=None).save(folder)
        announce(name + (" (pruned)" if is_pruned else ""), outcome)
        if is_pruned:
            raise optuna.TrialPruned
        trial.set_user_attr("log_loss", log_loss(outcome.scores["validation"]))
        return selection_f1(outcome.scores["validation"])

    def winner(self) -> NetworkSpec:
        # Lowering `trials` gives what a shorter search would have found.
        counted = self._in_state(*_ENDED)[: self._settings.trials]
        best = max(
            (trial for trial in counted if trial.state == TrialState.COMPLETE),
            key=lambda trial: rank_key(trial.values[0], trial.user_attrs["log_loss"]),
        )
        return changed(self._base, **best.params)
