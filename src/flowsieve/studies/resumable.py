"""Experiments for the long studies that are no DVC stage. Finished ones are kept, and not rerun."""

from flowsieve import console, paths
from flowsieve.datasets.split import Split
from flowsieve.models.specs import Spec
from flowsieve.studies.keys import work_key
from flowsieve.studies.logged import run_logged
from flowsieve.tracking.runs import Run
from flowsieve.training.outcome import Outcome


class Resumable:
    def __init__(self, title: str, parent: Run, n_runs: int):
        self._parent = parent
        self._countdown = console.Countdown(title, n_runs)

    def get(self, name: str, spec: Spec, split: Split) -> Outcome:
        """Train or load the experiment; either way it becomes a child run."""
        folder = paths.STUDIES / work_key(spec, split.digest, split.about.seed)
        is_kept = folder.exists()
        outcome = run_logged(
            name, spec, split, self._parent, [Outcome.load(folder)] if is_kept else []
        )
        if not is_kept:
            outcome.save(folder)
        self._countdown.tick(is_free=is_kept)
        return outcome
