"""Layers that make several tokens of one flow."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.models.backend import keras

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


class OwnTokens(keras.layers.Layer):
    """Makes each token from its own inputs, with its own weights."""

    def __init__(self, token_of_input: NDArray[np.int64], d_embedding: int):
        super().__init__()
        self.n_tokens, self.d_embedding = int(token_of_input.max()) + 1, d_embedding
        self.membership = np.eye(self.n_tokens, dtype=np.float32)[token_of_input, :, None]
        limit = d_embedding**-0.5
        self.vectors, self.bias = (
            self.add_weight(
                shape=shape, initializer=keras.initializers.RandomUniform(-limit, limit)
            )
            for shape in ((len(token_of_input), 1, d_embedding), (self.n_tokens, d_embedding))
        )

    @property
    def kernel(self) -> Any:  # (inputs, tokens * d_embedding), zero between unrelated pairs
        return keras.ops.reshape(self.vectors * self.membership, (len(self.membership), -1))

    def call(self, x: Any) -> Any:
        shape = (-1, self.n_tokens, self.d_embedding)
        return keras.ops.reshape(keras.ops.matmul(x, self.kernel), shape) + self.bias
