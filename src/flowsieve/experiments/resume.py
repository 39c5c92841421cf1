"""Work that is kept under a key, so that a long study goes on where it stopped."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from flowsieve import console, paths
from flowsieve.datasets.split import Split
from flowsieve.experiments.execute import run_logged
from flowsieve.models.specs import Spec
from flowsieve.tracking.runs import Run
from flowsieve.training.outcome import Outcome

# What the `train` stage lists in dvc.yaml. A test holds the two together.
TRAINING_CODE = (
    *("stages/train.py", "experiments/execute.py", "params.py", "runtime.py"),
    *("datasets/split.py", "datasets/partition.py", "flows", "models", "evaluation", "training"),
)
# Trains or loads an experiment; either way it becomes a child run.
Resume = Callable[[str, Spec, Split], Outcome]


@cache
def _training_code() -> bytes:
    files = paths.source_files(TRAINING_CODE)
    return b"".join(path.read_bytes().replace(b"\r", b"") for path in files)


def work_key(*parts: object) -> str:
    """A short hash of `parts` and of the code that trains models."""
    return hashlib.sha256(repr(parts).encode() + _training_code()).hexdigest()[:12]


@contextmanager
def resumable(title: str, parent: Run, n_runs: int) -> Iterator[Resume]:
    with console.series(title, n_runs) as tick:

        def resume(name: str, spec: Spec, split: Split) -> Outcome:
            folder = paths.STUDIES / work_key(spec, split.digest, split.about.seed)
            kept = [Outcome.load(folder)] if folder.exists() else []
            outcome = run_logged(name, spec, split, parent, kept)
            if not kept:
                outcome.save(folder)
            tick(is_free=bool(kept))
            return outcome

        yield resume
