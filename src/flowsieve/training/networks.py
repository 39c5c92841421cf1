"""Fit the network of a spec on a split's training and validation rows."""

import gc

import numpy as np

from flowsieve.datasets.split import Split
from flowsieve.evaluation.metrics import figures, log_loss, selection_f1
from flowsieve.evaluation.scores import Scores
from flowsieve.models.backend import keras
from flowsieve.models.encodings import fit_encoding
from flowsieve.models.export import export
from flowsieve.runtime import Runner
from flowsieve.models.network import build_network
from flowsieve.models.specs import NetworkSpec, Training
from flowsieve.training.fit import Examples, Floats, fit_network
from flowsieve.training.fitted import Fitted, OnEpoch
from flowsieve.training.weights import class_weights


def train_network(spec: NetworkSpec, split: Split, on_epoch: OnEpoch) -> Fitted:
    about, train = split.about, split.train
    keras.backend.clear_session()
    gc.collect()
    keras.utils.set_random_seed(about.seed)
    rng = np.random.default_rng(about.seed)

    counts = np.bincount(train.y, minlength=len(about.classes))
    weights = class_weights(spec, counts)
    encoding = fit_encoding(spec, split.schema, train.x, train.y)
    inputs = [split.schema.features[at] for at in encoding.sources]
    network = build_network(spec, inputs, len(about.classes))
    examples = Examples(
        encoding.apply(train.x),
        np.eye(len(counts), dtype=np.float32)[train.y],
        weights[train.y].astype(np.float32),
    )

    def judge(logits: Floats) -> dict[str, float]:
        scores = Scores(split.validation.y, logits, about.priors)
        return {
            "val_loss": log_loss(scores),
            "val_accuracy": figures(scores)["accuracy"],
            "val_selection_f1": selection_f1(scores),
        }

    history = fit_network(
        network,
        spec.training or Training(),
        lambda: examples,
        encoding.apply(split.validation.x),
        judge,
        on_epoch,
        rng,
    )
    # Reported scores come from the exported graph, which is what people deploy.
    onnx = export(encoding, network)
    return Fitted(Runner(onnx, "logits"), counts * weights, history, onnx, network.count_params())
