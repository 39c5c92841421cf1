"""Write an encoding and a Keras network as one ONNX graph from raw features to logits.

Linear steps in a row (centring, batch norm, one token's two attention projections and their
residual) are multiplied out into a single matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from flowsieve.errors import FlowsieveError
from flowsieve.models.backend import keras
from flowsieve.models.encodings import FULL_BYTE, Encoding
from flowsieve.models.graph import Graph
from flowsieve.models.network import OwnTokens, Positions, SelfAttention
from flowsieve.runtime import Floats

layers = keras.layers

# Seven bits: with eight, older processors saturate their sums and give other results.
_LARGEST_INT8_WEIGHT = 63
# In probability, as a mean over rows. Rounding alone stays a hundred times below the first.
_TOLERANCE, _INT8_TOLERANCE = 1e-4, 0.02
_ROWS_CHECKED = 512


@dataclass
class _Value:
    """`base @ kernel + bias`, not yet written to the graph. A 1-D kernel is a diagonal."""

    graph: Graph
    base: str
    kernel: np.ndarray | None = None
    bias: np.ndarray | None = None

    def then(self, kernel: np.ndarray, bias: np.ndarray) -> "_Value":
        if self.kernel is None or self.bias is None:
            return _Value(self.graph, self.base, kernel, bias)
        return _Value(
            self.graph,
            self.base,
            _times(self.kernel, kernel),
            _times(self.bias[None], kernel)[0] + bias,
        )

    def name(self) -> str:
        """Write what is pending, once, and return the result's name."""
        if self.kernel is not None:
            product = self.graph.op(
                "MatMul" if self.kernel.ndim == 2 else "Mul", self.base, self.kernel
            )
            self.base, self.kernel, self.bias = self.graph.op("Add", product, self.bias), None, None
        return self.base

    def op(self, kind: str, *others: Any, **attributes: Any) -> "_Value":
        return _Value(self.graph, self.graph.op(kind, self.name(), *others, **attributes))


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if right.ndim == 1:
        return np.asarray(left * right)
    return np.asarray(left @ right if left.ndim == 2 else left[:, None] * right)


def _array(weight: Any) -> np.ndarray:
    return np.asarray(weight.numpy(), np.float64)


def _activated(layer: Any, x: _Value) -> _Value:
    if layer.activation is keras.activations.linear:
        return x
    if layer.activation is not keras.activations.relu:
        raise FlowsieveError(
            f"cannot export the activation {layer.activation.__name__} of the layer {layer.name}."
        )
    return x.op("Relu")


def _dense(layer: Any, x: _Value) -> _Value:
    return _activated(layer, x.then(_array(layer.kernel), _array(layer.bias)))


def _int8_dense(layer: Any, x: _Value) -> _Value:
    """`x` is an encoding as bytes. All that is pending is its centring, which joins the bias."""
    kernel = _array(layer.kernel)
    scales = np.maximum(np.abs(kernel).max(axis=0), 1e-12) / _LARGEST_INT8_WEIGHT
    steps = np.round(kernel / scales).astype(np.int8)
    product = _Value(x.graph, x.base).op("MatMulInteger", steps).op("Cast", to=1)
    bias = x.bias @ (steps * scales) + _array(layer.bias)
    return _activated(layer, product.then(scales / FULL_BYTE, bias))


def _batch_norm(layer: Any, x: _Value) -> _Value:
    scale = _array(layer.gamma) / np.sqrt(_array(layer.moving_variance) + layer.epsilon)
    return x.then(scale, _array(layer.beta) - _array(layer.moving_mean) * scale)


def _add(layer: Any, x: _Value, change: _Value) -> _Value:
    if x.base != change.base or change.kernel is None or change.bias is None:
        return x.op("Add", change.name())
    if x.kernel is None or x.bias is None:
        return _Value(x.graph, x.base, change.kernel + np.eye(len(change.kernel)), change.bias)
    kernel = np.diag(x.kernel) if x.kernel.ndim == 1 else x.kernel
    return _Value(x.graph, x.base, change.kernel + kernel, change.bias + x.bias)


def _attention(layer: Any, x: _Value) -> _Value:
    width, n_heads, d_head = layer.query_dense.kernel.shape
    x.name()

    def project(dense: Any, axes: list[int], scale: float = 1.0) -> _Value:
        flat = x.then(
            _array(dense.kernel).reshape(width, -1) * scale, _array(dense.bias).ravel() * scale
        )
        return flat.op("Reshape", [0, 0, n_heads, d_head]).op("Transpose", perm=axes)

    queries = project(
        layer.query_dense, [0, 2, 1, 3], d_head**-0.5
    )  # (batch, heads, tokens, d_head)
    weights = queries.op("MatMul", project(layer.key_dense, [0, 2, 3, 1]).name()).op("Softmax")
    mixed = weights.op("MatMul", project(layer.value_dense, [0, 2, 1, 3]).name())
    joined = mixed.op("Transpose", perm=[0, 2, 1, 3]).op("Reshape", [0, 0, n_heads * d_head])
    return joined.then(
        _array(layer.output_dense.kernel).reshape(-1, width), _array(layer.output_dense.bias)
    )


def _own_tokens(layer: Any, x: _Value) -> _Value:
    flat = x.then(_array(layer.kernel), _array(layer.bias).ravel())
    return flat.op("Reshape", [0, layer.n_tokens, layer.d_embedding])


_WRITERS: dict[type, Callable[..., _Value]] = {
    layers.Dense: _dense,
    layers.BatchNormalization: _batch_norm,
    layers.Add: _add,
    SelfAttention: _attention,
    OwnTokens: _own_tokens,
    Positions: lambda layer, x: x.op("Add", _array(layer.vectors)),
    layers.Dropout: lambda layer, x: x,
    layers.Reshape: lambda layer, x: x.op("Reshape", [0, *layer.target_shape]),
    layers.GlobalAveragePooling1D: lambda layer, x: x.op("ReduceMean", axes=[1], keepdims=0),
    layers.LayerNormalization: lambda layer, x: x.op(
        "LayerNormalization", _array(layer.gamma), _array(layer.beta), epsilon=layer.epsilon
    ),
}


def export(encoding: Encoding, network: keras.Model, int8: bool = False) -> bytes:
    """Outputs: `logits`, and `hidden`, the input of the last layer."""
    graph = Graph(len(encoding.medians))
    encoded = _Value(graph, encoding.add_to(graph, as_bytes=int8))
    if encoding.centres is not None:
        encoded = encoded.then(np.ones(len(encoding.centres)), -encoding.centres.astype(float))
    values = {network.input.name: encoded}
    for layer in network.layers[1:]:
        inputs = [values[tensor.name] for tensor in keras.tree.flatten(layer.input)]
        if type(layer) not in _WRITERS:
            raise FlowsieveError(f"cannot export the layer {layer.name} ({type(layer).__name__}).")
        is_first = layer is network.layers[1]
        write = _int8_dense if int8 and is_first else _WRITERS[type(layer)]
        values[layer.output.name] = write(layer, *inputs)
    last = network.layers[-1]
    return graph.finish(
        logits=values[last.output.name].name(), hidden=values[last.input.name].name()
    )


def check_export(
    logits: Callable[[Floats], Floats],
    network: keras.Model,
    encoding: Encoding,
    x: Floats,
    int8: bool,
) -> None:
    """Fail unless the exported graph gives the trained network's probabilities on raw rows `x`."""
    x = x[:: -(-len(x) // _ROWS_CHECKED)]
    ours, trained = softmax(logits(x), axis=1), softmax(network(encoding.apply(x)).numpy(), axis=1)
    difference = np.abs(ours - trained).max(axis=1).mean()
    if not difference <= (_INT8_TOLERANCE if int8 else _TOLERANCE):
        raise FlowsieveError(
            f"the exported graph differs from the trained network: on {len(x):,} validation rows, "
            f"probabilities are {difference:.2g} apart on average. A layer's ONNX export is wrong."
        )
