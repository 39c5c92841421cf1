"""Write an encoding and a Keras network as one ONNX graph from raw features to logits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from flowsieve.models.backend import keras
from flowsieve.models.encodings import Encoding
from flowsieve.models.graph import Graph
from flowsieve.models.tokens import OwnTokens, Positions

layers = keras.layers


def _value(weight: Any) -> np.ndarray:
    return np.asarray(weight.numpy())


def _affine(graph: Graph, x: str, kernel: np.ndarray, bias: np.ndarray) -> str:
    return graph.op("Add", graph.op("MatMul", x, kernel), bias)


def _dense(graph: Graph, layer: Any, x: str) -> str:
    x = _affine(graph, x, _value(layer.kernel), _value(layer.bias))
    return graph.op("Relu", x) if layer.activation is keras.activations.relu else x


def _batch_norm(graph: Graph, layer: Any, x: str) -> str:
    scale = _value(layer.gamma) / np.sqrt(_value(layer.moving_variance) + layer.epsilon)
    shift = _value(layer.beta) - _value(layer.moving_mean) * scale
    return graph.op("Add", graph.op("Mul", x, scale), shift)


def _layer_norm(graph: Graph, layer: Any, x: str) -> str:
    weights = _value(layer.gamma), _value(layer.beta)
    return graph.op("LayerNormalization", x, *weights, epsilon=layer.epsilon)


def _attention(graph: Graph, layer: Any, x: str, _: str) -> str:
    width, n_heads, d_head = layer.query_dense.kernel.shape

    def project(dense: Any, axes: list[int], scale: float = 1.0) -> str:
        kernel, bias = _value(dense.kernel).reshape(width, -1), _value(dense.bias).ravel()
        heads = graph.op("Reshape", _affine(graph, x, kernel * scale, bias * scale), [0, 0, n_heads, d_head])
        return graph.op("Transpose", heads, perm=axes)

    queries = project(layer.query_dense, [0, 2, 1, 3], d_head**-0.5)  # (batch, heads, tokens, d_head)
    weights = graph.op("Softmax", graph.op("MatMul", queries, project(layer.key_dense, [0, 2, 3, 1])))
    mixed = graph.op("MatMul", weights, project(layer.value_dense, [0, 2, 1, 3]))
    joined = graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, n_heads * d_head])
    output = layer.output_dense
    return _affine(graph, joined, _value(output.kernel).reshape(-1, width), _value(output.bias))


def _own_tokens(graph: Graph, layer: Any, x: str) -> str:
    flat = _affine(graph, x, _value(layer.kernel), _value(layer.bias).ravel())
    return graph.op("Reshape", flat, [0, layer.n_tokens, layer.d_embedding])


_WRITERS: dict[type, Callable[..., str]] = {
    layers.Dense: _dense,
    layers.BatchNormalization: _batch_norm,
    layers.LayerNormalization: _layer_norm,
    layers.MultiHeadAttention: _attention,
    OwnTokens: _own_tokens,
    Positions: lambda graph, layer, x: graph.op("Add", x, _value(layer.vectors)),
    layers.Add: lambda graph, layer, a, b: graph.op("Add", a, b),
    layers.Dropout: lambda graph, layer, x: x,
    layers.Reshape: lambda graph, layer, x: graph.op("Reshape", x, [0, *layer.target_shape]),
    layers.GlobalAveragePooling1D: lambda graph, layer, x: graph.op("ReduceMean", x, axes=[1], keepdims=0),
}


def export(encoding: Encoding, network: keras.Model) -> bytes:
    """Outputs: `logits`, and `hidden`, the input of the last layer."""
    graph = Graph(len(encoding.medians))
    names = {network.input.name: encoding.add_to(graph)}
    for layer in network.layers[1:]:
        inputs = [names[tensor.name] for tensor in keras.tree.flatten(layer.input)]
        names[layer.output.name] = _WRITERS[type(layer)](graph, layer, *inputs)
    last = network.layers[-1]
    return graph.finish(logits=names[last.output.name], hidden=names[last.input.name])
