"""Turn raw features into a network's input.

An encoding is fitted on training rows and exists only as ONNX operators, so training and the
deployed model cannot differ.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError
from flowsieve.flows.schemas import Schema
from flowsieve.models.bins import bin_edges, softened_weights
from flowsieve.models.gaps import fill_gaps, training_medians, visible_columns
from flowsieve.models.graph import Graph
from flowsieve.models.specs import NetworkSpec
from flowsieve.runtime import INPUT, Runner

MAX_CATEGORIES = 32
FULL_BYTE = 255
# Numbers that name something: port 22 is no nearer to port 21 than to port 443.
_NAMING_FEATURES = re.compile(r"port$|win", re.IGNORECASE)
# Far beyond any training row, and low enough that no layer overflows.
_FARTHEST_DEVIATION = 1e6

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Encoding:
    """Output i is clip((value[columns[i]] - offsets[i]) * scales[i]); indicators follow."""

    medians: Floats
    signed_log: bool
    columns: Indices
    offsets: Floats
    scales: Floats
    limits: tuple[float, float]
    indicator_columns: Indices
    indicator_values: Floats
    # Subtracted from the outputs.
    centres: Floats | None = None

    @property
    def sources(self) -> Indices:
        """The raw feature behind each output."""
        return np.concatenate([self.columns, self.indicator_columns])

    def add_to(self, graph: Graph, as_bytes: bool = False) -> str:
        """Add the operators up to, but without, the centring.

        Binned outputs lie between 0 and 1, so they can be given `as_bytes`, from 0 to 255.
        """
        raw = add_gap_filling(graph, self.medians)
        # With one feature a row, gathering copies whole rows: twice as fast.
        value = graph.op("Transpose", add_signed_log(graph, raw) if self.signed_log else raw)
        value = graph.op("Sub", graph.op("Gather", value, self.columns), self.offsets[:, None])
        if as_bytes:
            value = graph.op("QuantizeLinear", value, 1 / (self.scales * FULL_BYTE), axis=0)
        else:
            value = graph.op("Clip", graph.op("Mul", value, self.scales[:, None]), *self.limits)
        if len(self.indicator_columns):
            named = graph.op("Gather", graph.op("Transpose", raw), self.indicator_columns)
            is_equal = graph.op("Equal", named, self.indicator_values[:, None])
            ones = graph.op("Cast", is_equal, to=1)
            ones = graph.op("QuantizeLinear", ones, 1 / FULL_BYTE) if as_bytes else ones
            value = graph.op("Concat", value, ones, axis=0)
        return graph.op("Transpose", value)

    @cached_property
    def apply(self) -> Runner:
        graph = Graph(len(self.medians))
        encoded = self.add_to(graph)
        if self.centres is not None:
            encoded = graph.op("Sub", encoded, self.centres)
        return Runner(graph.finish(encoded=encoded), "encoded")


def add_gap_filling(graph: Graph, medians: Floats) -> str:
    # NaN fails every comparison, so one test finds both kinds of gap.
    return graph.op("Where", graph.op("Less", graph.op("Abs", INPUT), np.inf), INPUT, medians)


def add_signed_log(graph: Graph, value: str) -> str:
    magnitude = graph.op("Log", graph.op("Add", graph.op("Abs", value), 1.0))
    # Faster than Sign, and different only where the magnitude is 0.
    sign = graph.op("Clip", graph.op("Mul", value, 1e30), -1.0, 1.0)
    return graph.op("Mul", sign, magnitude)


def signed_log(x: Floats) -> Floats:
    return np.asarray(np.sign(x) * np.log1p(np.abs(x)))


def _commonest(column: Floats, weights: NDArray[np.float64], count: int) -> Floats:
    values, which = np.unique(column, return_inverse=True)
    return values[np.argsort(-np.bincount(which, weights), kind="stable")[:count]]


def fit_encoding(spec: NetworkSpec, schema: Schema, x: Floats, y: Indices, seed: int) -> Encoding:
    visible = visible_columns(schema, spec.without)
    numeric = [at for at in visible if schema.features[at] not in schema.categorical]
    medians = training_medians(x)
    raw = fill_gaps(x, medians)
    values = (raw if spec.encoding == "standard" else signed_log(raw))[:, numeric]

    if spec.is_binned:
        edges = bin_edges(spec, values, y, seed) if numeric else []
        columns = np.repeat(numeric, [len(own) - 1 for own in edges])
        offsets = np.array([edge for own in edges for edge in own[:-1]])
        widths = np.array([width for own in edges for width in np.diff(own)])
    else:
        columns = np.array(numeric)
        offsets, widths = (
            values.mean(axis=0, dtype=np.float64),
            values.std(axis=0, dtype=np.float64),
        )

    indicators, weights = [], softened_weights(y)
    for at in visible:
        if at not in numeric or _NAMING_FEATURES.search(schema.features[at]):
            count = spec.common_values if at in numeric else MAX_CATEGORIES
            indicators += [(at, value) for value in _commonest(raw[:, at], weights, count)]
    if not len(columns) + len(indicators):
        raise FlowsieveError("no feature is left that varies among the training rows.")

    encoding = Encoding(
        medians,
        spec.encoding != "standard",
        columns.astype(np.int64),
        offsets.astype(np.float32),
        (1 / np.where(widths > 1e-12, widths, 1)).astype(np.float32),
        (0.0, 1.0) if spec.is_binned else (-_FARTHEST_DEVIATION, _FARTHEST_DEVIATION),
        np.array([at for at, _ in indicators], np.int64),
        np.array([value for _, value in indicators], np.float32),
    )
    if spec.is_binned:
        return replace(encoding, centres=encoding.apply(x).mean(axis=0))
    return encoding
