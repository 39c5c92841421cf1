"""Fit the network of a spec on a split's training and validation rows."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import softmax

from flowsieve.base import console
from flowsieve.base.errors import FlowsieveError
from flowsieve.detector.runtime import Floats, Runner
from flowsieve.lab.datasets.split import Rows, Split
from flowsieve.lab.evaluation.metrics import figures, log_loss
from flowsieve.lab.evaluation.predictions import Scores
from flowsieve.lab.training.augment import augmenter
from flowsieve.lab.training.loop import Examples, fit_network
from flowsieve.lab.training.outcome import Fitted, OnEpoch, State, class_weights
from flowsieve.models.backend import keras
from flowsieve.models.encodings import Encoding, fit_encoding
from flowsieve.models.graph import checked_logits
from flowsieve.models.network import build_network, part
from flowsieve.models.specs import NetworkSpec, Training, changed
from flowsieve.models.to_onnx import NoOnnx, export

# In probability, as a mean over rows: how far an exported graph may be from its network.
# Rounding alone stays a hundred times below the first.
_TOLERANCE, _INT8_TOLERANCE = 1e-4, 0.02
_ROWS_A_PREDICTION = 1024
# Blends that fine-tuning rehearses in each epoch, as a share of the training rows.
_REHEARSED_SHARE = 0.5
# A blend takes at most this share of its features from its second flow, so it lies near real ones.
_MAX_BLENDED_SHARE = 0.4


def _epoch_sampler(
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

    weights = class_weights(spec, split.class_counts)
    augment = augmenter(spec, split, rng)
    seen = augment(train) if augment and spec.portable else train
    if start:
        encoding = start.encoding
    else:
        encoder = part(spec, "encoding")
        encoding = fit_encoding(spec, encoder, split.schema, seen.x, seen.y, about.seed)
    inputs = [split.schema.features[at] for at in encoding.sources]
    network = build_network(spec, inputs, len(about.classes))
    if start:
        # Stored detectors of release 0a608f3 and earlier have a token for each category or bin.
        if spec.tokens == "feature" and not _has_layers_of(start, network):
            network = build_network(changed(spec, tokens="input"), inputs, len(about.classes))
        _continue_from(start, network)

    def validate(logits: Floats) -> dict[str, float]:
        scores = Scores(split.validation.y, logits, about.priors)
        measured = figures(scores)
        return {
            "val_loss": log_loss(scores),
            "val_accuracy": measured["accuracy"],
            "val_selection_f1": measured["macro_f1"],
        }

    raw = _epoch_sampler(spec, train, weights, augment, rng)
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
        validate,
        on_epoch,
        rng,
        about.source.simulated,
        part(spec, "loss"),
    )
    onnx, logits = _exported(spec, encoding, network, split.validation.x)
    state = State(encoding, network.get_weights())
    return Fitted(logits, weights, history, onnx, network.count_params(), state)


def _has_layers_of(start: State, network: keras.Model) -> bool:
    """Apart from the last, which may have more classes."""
    shapes = [tuple(own.shape) for own in network.weights[:-2]]
    return [array.shape for array in start.weights[:-2]] == shapes


def _continue_from(start: State, network: keras.Model) -> None:
    *hidden, kernel, bias = start.weights
    if not _has_layers_of(start, network):
        raise FlowsieveError("the model's layers have been edited since it was trained.")
    added = network.output_shape[1] - len(bias)
    network.set_weights([*hidden, np.pad(kernel, ((0, 0), (0, added))), np.pad(bias, (0, added))])


def _exported(
    spec: NetworkSpec, encoding: Encoding, network: keras.Model, rows: Floats
) -> tuple[bytes | None, Callable[[Floats], Floats]]:
    """The graph and the logits to report. They are the graph's if it has one, as that is deployed."""

    def by_keras(x: Floats) -> Floats:
        pieces = np.array_split(x, len(x) // _ROWS_A_PREDICTION + 1)
        return np.concatenate([network(encoding.apply(piece)).numpy() for piece in pieces])

    try:
        onnx = export(encoding, network, spec.int8)
    except NoOnnx as cause:
        console.say(f"The scores come from Keras, and the model cannot be registered yet: {cause}")
        return None, by_keras
    tolerance = _INT8_TOLERANCE if spec.int8 else _TOLERANCE
    return onnx, checked_logits(onnx, lambda x: softmax(by_keras(x), axis=1), rows, tolerance)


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
        first, second = attacks.x[rng.choice(len(attacks), (2, count), p=chances / chances.sum())]
        is_second = rng.random(first.shape) < rng.uniform(0, _MAX_BLENDED_SHARE, (count, 1))
        blends = np.where(is_second, second, first)
        targets = np.zeros((count, own.targets.shape[1]), np.float32)
        targets[:, :n_old_classes] = softmax(teacher(blends)[:, :n_old_classes], axis=1)
        return Examples(
            np.concatenate([own.x, blends]),
            np.concatenate([own.targets, targets]),
            np.concatenate([own.weights, np.ones(count, np.float32)]),
        )

    return rehearsing if len(attacks) else examples
