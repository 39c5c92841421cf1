"""Turn raw features into a network's input.

An encoding is fitted on training rows and exists only as ONNX operators, so training and the
deployed model cannot differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from flowsieve.errors import FlowsieveError, some
from flowsieve.flows.columns import column_key
from flowsieve.flows.schemas import Schema
from flowsieve.models.graph import Graph
from flowsieve.runtime import INPUT, Runner
from flowsieve.models.specs import NetworkSpec

MAX_CATEGORIES = 32
# Far beyond any training row, and low enough that no layer overflows.
_FARTHEST_DEVIATION = 1e6
_MAX_ROWS_FOR_BINS = 200_000

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Encoding:
    """Output i is clip((value[columns[i]] - offsets[i]) * scales[i]); one-hot outputs follow."""

    medians: Floats
    signed_log: bool
    columns: Indices
    offsets: Floats
    scales: Floats
    limits: tuple[float, float]
    category_columns: Indices
    category_codes: Floats

    @property
    def sources(self) -> Indices:
        """The raw feature behind each output."""
        return np.concatenate([self.columns, self.category_columns])

    def add_to(self, graph: Graph) -> str:
        # NaN fails every comparison, so one test finds both kinds of gap.
        is_finite = graph.op("Less", graph.op("Abs", INPUT), np.inf)
        raw = value = graph.op("Where", is_finite, INPUT, self.medians)
        if self.signed_log:
            magnitude = graph.op("Log", graph.op("Add", graph.op("Abs", raw), 1.0))
            value = graph.op("Mul", graph.op("Sign", raw), magnitude)
        value = graph.op("Gather", value, self.columns, axis=1)
        value = graph.op("Mul", graph.op("Sub", value, self.offsets), self.scales)
        value = graph.op("Clip", value, *self.limits)
        if not len(self.category_columns):
            return value
        codes = graph.op("Gather", raw, self.category_columns, axis=1)
        one_hot = graph.op("Cast", graph.op("Equal", codes, self.category_codes), to=1)
        return graph.op("Concat", value, one_hot, axis=1)

    @cached_property
    def apply(self) -> Runner:
        graph = Graph(len(self.medians))
        return Runner(graph.finish(encoded=self.add_to(graph)), "encoded")


def visible_columns(schema: Schema, without: Sequence[str]) -> list[int]:
    keys = [column_key(name) for name in schema.features]
    if unknown := [name for name in without if column_key(name) not in keys]:
        raise FlowsieveError(f"params.yaml: `without` names {some(unknown)}, which the data lacks.")
    hidden = set(map(column_key, without))
    return [position for position, key in enumerate(keys) if key not in hidden]


def training_medians(x: Floats) -> Floats:
    finite = (column[np.isfinite(column)] for column in x.T)
    return np.array([np.median(column) if len(column) else 0 for column in finite], np.float32)


def fill_gaps(x: Floats, medians: Floats) -> Floats:
    return np.where(np.isfinite(x), x, medians)


def signed_log(x: Floats) -> Floats:
    return np.asarray(np.sign(x) * np.log1p(np.abs(x)))


def _bin_edges(spec: NetworkSpec, values: Floats, y: Indices) -> Floats:
    if spec.encoding == "quantile_bins":
        inner = np.quantile(values, np.linspace(0, 1, spec.bins + 1))
    else:
        tree = DecisionTreeClassifier(max_leaf_nodes=spec.bins, random_state=0)
        nodes = tree.fit(values[:_MAX_ROWS_FOR_BINS, None], y[:_MAX_ROWS_FOR_BINS]).tree_
        inner = nodes.threshold[nodes.feature >= 0]
    # A constant column has one edge, hence no bin.
    return np.unique(np.array([values.min(), *inner, values.max()], np.float32))


def fit_encoding(spec: NetworkSpec, schema: Schema, x: Floats, y: Indices) -> Encoding:
    visible = visible_columns(schema, spec.without)
    numeric = [at for at in visible if schema.features[at] not in schema.categorical]
    medians = training_medians(x)
    values = fill_gaps(x, medians)
    values = values if spec.encoding == "standard" else signed_log(values)

    if spec.encoding in ("standard", "signed_log"):
        columns = np.array(numeric, np.int64)
        offsets = values[:, columns].mean(axis=0, dtype=np.float64)
        widths = values[:, columns].std(axis=0, dtype=np.float64)
        limits = (-_FARTHEST_DEVIATION, _FARTHEST_DEVIATION)
    else:
        edges = [_bin_edges(spec, values[:, at], y) for at in numeric]
        columns = np.repeat(numeric, [len(own) - 1 for own in edges]).astype(np.int64)
        offsets = np.array([edge for own in edges for edge in own[:-1]])
        widths = np.array([width for own in edges for width in np.diff(own)])
        limits = (0.0, 1.0)

    categories = []
    for at in sorted(set(visible) - set(numeric)):
        codes, counts = np.unique(x[:, at], return_counts=True)
        categories += [(at, code) for code in codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]]]
    if not len(columns) + len(categories):
        raise FlowsieveError("no feature is left that varies among the training rows.")
    return Encoding(
        medians,
        spec.encoding != "standard",
        columns,
        offsets.astype(np.float32),
        (1 / np.where(widths > 1e-12, widths, 1)).astype(np.float32),
        limits,
        np.array([at for at, _ in categories], np.int64),
        np.array([code for _, code in categories], np.float32),
    )
