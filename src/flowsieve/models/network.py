"""Every network of the project, from its spec."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from flowsieve.models.attention import SelfAttention
from flowsieve.models.backend import keras
from flowsieve.models.specs import NetworkSpec
from flowsieve.models.tokens import OwnTokens, Positions, feature_groups

layers = keras.layers


def build_network(spec: NetworkSpec, input_features: Sequence[str], n_classes: int) -> keras.Model:
    """A model from encoded features to logits. `input_features` names each input's raw feature."""
    inputs = keras.Input((len(input_features),))  # (batch, n_inputs)
    x = _embed(spec, inputs, input_features)  # (batch, width) or (batch, n_tokens, width)
    if spec.batch_norm:
        x = layers.BatchNormalization()(x)

    for _ in range(spec.n_blocks):
        x = _add_and_norm(x, attend(x, spec.n_heads), spec.dropout)
        x = _add_and_norm(x, _feed_forward(x, spec.feed_forward), spec.dropout)

    if spec.tokens != "flow":
        x = layers.GlobalAveragePooling1D()(x)  # (batch, width)
    for width in spec.head:
        x = layers.Dense(width, "relu")(x)
        if spec.batch_norm:
            x = layers.BatchNormalization()(x)
        x = layers.Dropout(spec.dropout)(x)
    network = keras.Model(inputs, layers.Dense(n_classes)(x))  # (batch, n_classes)
    if spec.l1:
        network.trainable_weights[0].regularizer = keras.regularizers.L1(spec.l1)
    return network


def _embed(spec: NetworkSpec, x: Any, input_features: Sequence[str]) -> Any:
    if spec.d_embedding is None:
        return x
    if spec.tokens == "flow":
        # The one token has no axis of its own: pooling over it changes nothing.
        return layers.Dense(spec.d_embedding, "relu")(x)
    if spec.tokens == "feature":
        x = layers.Reshape((len(input_features), 1))(x)
        return Positions()(layers.Dense(spec.d_embedding)(x))
    owners = feature_groups(input_features) if spec.tokens == "group" else input_features
    return OwnTokens(np.unique(owners, return_inverse=True)[1], spec.d_embedding)(x)


def attend(x: Any, n_heads: int) -> Any:
    width = x.shape[-1]
    d_head = math.ceil(width / n_heads)
    if len(x.shape) == 3:
        return SelfAttention(n_heads, d_head)(x)
    # Over one token the softmax is 1, which leaves the value and output projections.
    return layers.Dense(width)(layers.Dense(n_heads * d_head)(x))


def _feed_forward(x: Any, widths: Sequence[int]) -> Any:
    """ReLU layers, then a projection back. A last width equal to the residual's is that projection."""
    residual_width = x.shape[-1]
    for width in widths[:-1] if widths and widths[-1] == residual_width else widths:
        x = layers.Dense(width, "relu")(x)
    return layers.Dense(residual_width)(x)


def _add_and_norm(x: Any, change: Any, dropout: float) -> Any:
    return layers.LayerNormalization()(layers.Add()([x, layers.Dropout(dropout)(change)]))
