"""Fit the network of a spec on a split's training and validation rows."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import softmax

from flowsieve.datasets.split import Rows, Split
from flowsieve.evaluation.metrics import figures, log_loss
from flowsieve.evaluation.predictions import Scores
from flowsieve.models.backend import keras
from flowsieve.models.encodings import Encoding, fit_encoding
from flowsieve.models.network import ENCODINGS, build_network
from flowsieve.models.specs import NetworkSpec, Training
from flowsieve.models.to_onnx import check_export, export
from flowsieve.runtime import Floats, Runner
from flowsieve.training.augment import augmenter
from flowsieve.training.loop import Examples, fit_network
from flowsieve.training.outcome import Fitted, OnEpoch, State, class_weights

# Of each epoch's examples.
_REHEARSED_SHARE = 0.5


def _epochs(
    spec: NetworkSpec,
    train: Rows,
    weights: np.ndarray,
    augment: Callable[[Rows], Rows] | None,
    rng: np.random.Generator,
) -> Callable[[], Examples]:
    """A function that gives each epoch's examples, not yet encoded."""
    one_hot = np.eye(len(weights), dtype=np.float32)
    loss_weights = (np.ones_like(weights) if spec.resample else weights).astype(np.float32)
    chances = weights[train.y] / weights[train.y].sum()

    def fresh() -> Examples:
        rows = train[rng.choice(len(train), len(train), p=chances)] if spec.resample else train
        rows = augment(rows) if augment else rows
        return Examples(rows.x, one_hot[rows.y], loss_weights[rows.y])

    return fresh


def train_network(
    spec: NetworkSpec, split: Split, on_epoch: OnEpoch, start: State | None = None
) -> Fitted:
    """Given a `start`, keep its encoding and go on from its weights; further classes begin at zero."""
    about, train = split.about, split.train
    keras.backend.clear_session()
    gc.collect()
    keras.utils.set_random_seed(about.seed)
    rng = np.random.default_rng(about.seed)

    counts = np.bincount(train.y, minlength=len(about.classes))
    weights = class_weights(spec, counts)
    augment = augmenter(spec, split, rng)
    seen = augment(train) if augment and spec.portable else train
    encoding = (
        start.encoding
        if start
        else fit_encoding(spec, ENCODINGS[spec.encoding], split.schema, seen.x, seen.y, about.seed)
    )
    inputs = [split.schema.features[at] for at in encoding.sources]
    network = build_network(spec, inputs, len(about.classes))
    if start:
        *hidden, kernel, bias = start.weights
        added = len(about.classes) - len(bias)
        network.set_weights(
            [*hidden, np.pad(kernel, ((0, 0), (0, added))), np.pad(bias, (0, added))]
        )

    def judge(logits: Floats) -> dict[str, float]:
        scores = Scores(split.validation.y, logits, about.priors)
        measured = figures(scores)
        return {
            "val_loss": log_loss(scores),
            "val_accuracy": measured["accuracy"],
            "val_selection_f1": measured["macro_f1"],
        }

    raw = _epochs(spec, train, weights, augment, rng)
    if start:
        raw = with_rehearsal(raw, network, encoding, train, len(start.weights[-1]), rng)

    def examples() -> Examples:
        epoch = raw()
        return replace(epoch, x=encoding.apply(epoch.x))

    history = fit_network(
        network,
        spec.training or Training(),
        examples if start or spec.resample or augment else cache(examples),
        encoding.apply(split.validation.x),
        judge,
        on_epoch,
        rng,
        about.source.simulated,
    )
    # Reported scores come from the exported graph, which is what people deploy.
    onnx = export(encoding, network, spec.int8)
    logits = Runner(onnx, "logits")
    check_export(logits, network, encoding, split.validation.x, spec.int8)
    return Fitted(
        logits,
        counts,
        weights,
        history,
        onnx,
        network.count_params(),
        State(encoding, network.get_weights()),
    )


def with_rehearsal(
    examples: Callable[[], Examples],
    network: keras.Model,
    encoding: Encoding,
    train: Rows,
    n_old_classes: int,
    rng: np.random.Generator,
) -> Callable[[], Examples]:
    """Add blends of old attack flows, labelled by the network as it is now.

    Replay alone does not hold a rare class: its few rows stay right while the border moves.
    """
    teacher = Runner(export(encoding, network), "logits")
    attacks = train[(train.y > 0) & (train.y < n_old_classes)]
    chances = 1 / np.bincount(attacks.y)[attacks.y]
    count = round(len(train) * _REHEARSED_SHARE)

    def rehearsing() -> Examples:
        own = examples()
        first, second = (
            attacks.x[rng.choice(len(attacks), count, p=chances / chances.sum())] for _ in range(2)
        )
        # Most features come from the first flow, so that blends lie near real ones.
        blends = np.where(rng.random(first.shape) < rng.uniform(0, 0.4, (count, 1)), second, first)
        targets = np.zeros((count, own.targets.shape[1]), np.float32)
        targets[:, :n_old_classes] = softmax(teacher(blends)[:, :n_old_classes], axis=1)
        return Examples(
            np.concatenate([own.x, blends]),
            np.concatenate([own.targets, targets]),
            np.concatenate([own.weights, np.ones(count, np.float32)]),
        )

    return rehearsing if len(attacks) else examples
