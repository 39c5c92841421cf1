"""One experiment: a spec and a split in, a fitted model's scores out."""

import time

from flowsieve.datasets.split import Split
from flowsieve.evaluation.predictions import Scores
from flowsieve.models.specs import NetworkSpec, Spec, TreeSpec
from flowsieve.runtime import Runner
from flowsieve.training.outcome import Fitted, OnEpoch, Outcome, Record, State
from flowsieve.training.trees import always_benign, train_trees


def fit(
    spec: Spec, split: Split, on_epoch: OnEpoch = lambda record: None, start: State | None = None
) -> Fitted:
    visible = split.without_test()
    if isinstance(spec, NetworkSpec):
        # Imported here because TensorFlow takes seconds to load.
        from flowsieve.training.neural import train_network

        return train_network(spec, visible, on_epoch, start)
    if not isinstance(spec, TreeSpec):
        return always_benign(visible)
    if spec.on_network is None:
        return train_trees(spec, visible)
    return train_trees(spec, visible, Runner(fit(spec.on_network, visible).onnx or b"", "hidden"))


def run_experiment(
    spec: Spec, split: Split, on_epoch: OnEpoch = lambda record: None, start: State | None = None
) -> Outcome:
    started = time.monotonic()
    fitted = fit(spec, split, on_epoch, start)
    record = Record(
        spec=spec,
        about=split.about,
        data_hash=split.digest,
        sizes=split.sizes,
        test_twins=split.test_twins,
        class_counts=fitted.class_counts.tolist(),
        class_weights=fitted.class_weights.tolist(),
        history=fitted.history,
        n_parameters=fitted.n_parameters,
        seconds=time.monotonic() - started,
    )
    parts = {
        "validation": split.validation,
        "test": split.test,
        "unseen": split.unseen,
        "foreign": split.foreign,
    }
    scores = {
        part: Scores(rows.y, fitted.logits(rows.x), split.about.priors)
        for part, rows in parts.items()
        if rows
    }
    return Outcome(record, scores, fitted.onnx, fitted.state)
