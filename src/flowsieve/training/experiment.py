"""One experiment: a spec and a split in, a fitted model's scores out."""

import time

from flowsieve.datasets.split import Split
from flowsieve.evaluation.scores import Scores
from flowsieve.models.specs import NetworkSpec, Spec, TreeSpec
from flowsieve.training.fitted import Fitted, OnEpoch
from flowsieve.training.outcome import Outcome, Record
from flowsieve.training.rivals import always_benign, train_trees


def fit(spec: Spec, split: Split, on_epoch: OnEpoch = lambda record: None) -> Fitted:
    visible = split.without_test()
    if isinstance(spec, NetworkSpec):
        # Imported here because TensorFlow takes seconds to load.
        from flowsieve.training.networks import train_network

        return train_network(spec, visible, on_epoch)
    return train_trees(spec, visible) if isinstance(spec, TreeSpec) else always_benign(visible)


def run_experiment(spec: Spec, split: Split, on_epoch: OnEpoch = lambda record: None) -> Outcome:
    started = time.monotonic()
    fitted = fit(spec, split, on_epoch)
    return outcome_of(spec, split, fitted, time.monotonic() - started)


def outcome_of(spec: Spec, split: Split, fitted: Fitted, seconds: float) -> Outcome:
    record = Record(
        spec=spec,
        about=split.about,
        data_hash=split.digest,
        sizes=split.sizes,
        test_twins=split.test_twins,
        assumed_counts=fitted.assumed_counts.tolist(),
        history=fitted.history,
        n_parameters=fitted.n_parameters,
        seconds=seconds,
    )
    parts = {"validation": split.validation, "test": split.test, "unseen": split.unseen}
    scores = {
        part: Scores(rows.y, fitted.logits(rows.x), split.about.priors)
        for part, rows in parts.items()
        if len(rows)
    }
    return Outcome(record, scores, fitted.onnx)
