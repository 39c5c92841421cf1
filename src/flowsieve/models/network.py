"""Every network of the project, from its spec: an encoding, a tokenizer, blocks and a head.

A new part is an extension, or a row in one of the tables at the end. docs/extend.md has an example.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.models.backend import keras, tf
from flowsieve.models.encodings import Encoder, forest_splits, label_splits, quantile_splits
from flowsieve.models.extensions import load_extension
from flowsieve.models.specs import NetworkSpec
from flowsieve.models.to_onnx import Value
from flowsieve.models.token_layers import SelfAttention, TokenDropout

# A feature joins the first group whose pattern its name matches.
_GROUPS = {
    "protocol": r"port|proto|service|state|win|header|min_seg|ttl",
    "flags": r"flag|flgs",
    "bulk": r"bulk|subflow",
    "activity": r"active|idle",
    "rates": r"/s|rate|load",
    "timing": r"dur|iat|jit|inpkt|rtt",
    "sizes": r"length|size|bytes|mean",
    "counts": r"",
}
layers = keras.layers


def feature_groups(names: Sequence[str]) -> list[str]:
    return [
        next(group for group, pattern in _GROUPS.items() if re.search(pattern, name.lower()))
        for name in names
    ]


class Positions(keras.layers.Layer):
    """Adds a learned vector to each token."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.vectors = self.add_weight(shape=shape[1:], initializer="uniform")

    def call(self, tokens: Any) -> Any:
        return tokens + self.vectors

    def to_onnx(self, tokens: Value) -> Value:
        return tokens.op("Add", self.vectors)


class OwnTokens(keras.layers.Layer):
    """Makes each token from its own inputs, with its own weights."""

    def __init__(self, token_of_input: NDArray[np.int64], d_embedding: int):
        super().__init__()
        self.n_tokens, self.d_embedding = int(token_of_input.max()) + 1, d_embedding
        self.membership = np.eye(self.n_tokens, dtype=np.float32)[token_of_input, :, None]
        self.add_weights(token_of_input)

    def add_weights(self, token_of_input: NDArray[np.int64]) -> None:
        n_inputs, bound = len(token_of_input), self.d_embedding**-0.5
        uniform = keras.initializers.RandomUniform
        self.vectors = self.add_weight((n_inputs, 1, self.d_embedding), uniform(-bound, bound))
        self.bias = self.add_weight((self.n_tokens, self.d_embedding), uniform(-bound, bound))

    def input_vectors(self) -> Any:  # (inputs, 1, d_embedding)
        return self.vectors

    @property
    def kernel(self) -> Any:  # (inputs, tokens * d_embedding), zero between unrelated pairs
        spread = self.input_vectors() * self.membership
        return keras.ops.reshape(spread, (len(self.membership), -1))

    def call(self, x: Any) -> Any:
        shape = (-1, self.n_tokens, self.d_embedding)
        return keras.ops.reshape(keras.ops.matmul(x, self.kernel), shape) + self.bias

    def to_onnx(self, x: Value) -> Value:
        bias = np.broadcast_to(self.bias, (self.n_tokens, self.d_embedding))
        flat = x.then(self.kernel, bias.ravel())
        return flat.op("Reshape", [0, self.n_tokens, self.d_embedding])


class SharedTokens(OwnTokens):
    """Lone inputs share one vector. Where a token has several, such as categories, each has its own."""

    def add_weights(self, token_of_input: NDArray[np.int64]) -> None:
        is_lone = np.bincount(token_of_input)[token_of_input] == 1
        keys = np.where(is_lone, -1, np.arange(len(is_lone)))
        self.choice = (keys[:, None] == np.unique(keys)).astype(np.float32)
        # Each vector starts like that of a dense layer with one input.
        bound = math.sqrt(6 / (1 + self.d_embedding))
        start = keras.initializers.RandomUniform(-bound, bound)
        self.table = self.add_weight((self.choice.shape[1], self.d_embedding), start)
        self.bias = self.add_weight((1, self.d_embedding), "zeros")

    def input_vectors(self) -> Any:
        return keras.ops.matmul(self.choice, self.table)[:, None]


def part(spec: NetworkSpec, key: str) -> Any:
    """The encoder, tokenizer, block or loss that a spec names under `key`."""
    name = getattr(spec, key)
    return TABLES[key].get(name) or load_extension(name)


def build_network(spec: NetworkSpec, input_features: Sequence[str], n_classes: int) -> keras.Model:
    """A model from encoded features to logits. `input_features` names each input's raw feature."""
    inputs = keras.Input((len(input_features),))  # (batch, n_inputs)
    make_layer = part(spec, "encoding").layer
    x = make_layer()(inputs) if make_layer else inputs
    features = np.repeat(input_features, x.shape[1] // len(input_features)).tolist()
    x = part(spec, "tokens")(spec, x, features)  # (batch, width) or (batch, n_tokens, width)
    if spec.batch_norm:
        x = layers.BatchNormalization()(x)

    for _ in range(spec.n_blocks):
        x = part(spec, "block")(spec, x)

    if len(x.shape) == 3:
        x = layers.GlobalAveragePooling1D()(x)  # (batch, width)
    for width in spec.head:
        x = layers.Dense(width, spec.activation)(x)
        if spec.batch_norm:
            x = layers.BatchNormalization()(x)
        x = layers.Dropout(spec.dropout)(x)
    network = keras.Model(inputs, layers.Dense(n_classes)(x))  # (batch, n_classes)
    if spec.l1:
        network.trainable_weights[0].regularizer = keras.regularizers.L1(spec.l1)
    return network


def _one_token(spec: NetworkSpec, x: Any, features: Sequence[str]) -> Any:
    # The token has no axis of its own: pooling over it changes nothing.
    return layers.Dense(spec.d_embedding, spec.activation)(x) if spec.d_embedding else x


def _each_input(spec: NetworkSpec, x: Any, features: Sequence[str]) -> Any:
    return layers.Dense(spec.d_embedding)(layers.Reshape((len(features), 1))(x))


def _shared_embedding(spec: NetworkSpec, x: Any, features: Sequence[str]) -> Any:
    if len(set(features)) == len(features):
        return _each_input(spec, x, features)
    return SharedTokens(np.unique(features, return_inverse=True)[1], spec.d_embedding or 0)(x)


def _own_embeddings(spec: NetworkSpec, x: Any, owners: Sequence[str]) -> Any:
    return OwnTokens(np.unique(owners, return_inverse=True)[1], spec.d_embedding or 0)(x)


def attend(x: Any, n_heads: int) -> Any:
    width = x.shape[-1]
    d_head = math.ceil(width / n_heads)
    if len(x.shape) == 3:
        return SelfAttention(n_heads, d_head)(x)
    # Over one token the softmax is 1, which leaves the value and output projections.
    return layers.Dense(width)(layers.Dense(n_heads * d_head)(x))


def _feed_forward(spec: NetworkSpec, x: Any) -> Any:
    """Layers, then a projection back. A last width equal to the residual's is that projection."""
    widths, residual_width = spec.feed_forward, x.shape[-1]
    for width in widths[:-1] if widths and widths[-1] == residual_width else widths:
        x = layers.Dense(width, spec.activation)(x)
    return layers.Dense(residual_width)(x)


def _add_and_norm(x: Any, change: Any, dropout: float) -> Any:
    drop = TokenDropout if len(x.shape) == 3 else layers.Dropout
    return layers.LayerNormalization()(layers.Add()([x, drop(dropout)(change)]))


def _transformer(spec: NetworkSpec, x: Any) -> Any:
    x = _add_and_norm(x, attend(x, spec.n_heads), spec.dropout)
    return _add_and_norm(x, _feed_forward(spec, x), spec.dropout)


ENCODINGS = {
    "standard": Encoder(signed_log=False),
    "unscaled": Encoder(signed_log=False, standardize=False),
    "signed_log": Encoder(),
    "quantile_bins": Encoder(splits=quantile_splits),
    "label_bins": Encoder(splits=label_splits),
    "forest_bins": Encoder(splits=forest_splits),
}
# From a spec, the encoded inputs and the raw feature behind each, to one token or several.
TOKENIZERS: dict[str, Callable[[NetworkSpec, Any, Sequence[str]], Any]] = {
    "flow": _one_token,
    "feature": lambda *given: Positions()(_shared_embedding(*given)),
    "feature_fixed_positions": lambda *given: Positions(trainable=False)(_shared_embedding(*given)),
    "feature_no_positions": _shared_embedding,
    "input": lambda *given: Positions()(_each_input(*given)),
    "feature_own": _own_embeddings,
    "group": lambda spec, x, features: _own_embeddings(spec, x, feature_groups(features)),
    "first_word": lambda spec, x, features: _own_embeddings(
        spec, x, [name.partition(" ")[0] for name in features]
    ),
}
BLOCKS: dict[str, Callable[[NetworkSpec, Any], Any]] = {"transformer": _transformer}
# From the targets and the logits, both (batch, n_classes), to one loss a row.
LOSSES = {"cross_entropy": tf.nn.softmax_cross_entropy_with_logits}
TABLES: Any = {"encoding": ENCODINGS, "tokens": TOKENIZERS, "block": BLOCKS, "loss": LOSSES}
