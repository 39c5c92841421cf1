"""Choose where a piecewise-linear encoding bends. Values come in as signed logs."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from flowsieve.models.specs import NetworkSpec

_FOREST_TREES = 16
_MAX_ROWS = 200_000

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]


def softened_weights(y: Labels) -> NDArray[np.float64]:
    """Row weights that let rare classes be heard without drowning the common ones."""
    return np.asarray(np.bincount(y)[y] ** -0.5)


def bin_edges(spec: NetworkSpec, values: Floats, y: Labels, seed: int) -> list[Floats]:
    """Each column's edges. A constant column has one edge, hence no bin."""
    rows = np.random.default_rng(seed).permutation(len(y))[:_MAX_ROWS]
    if spec.encoding == "quantile_bins":
        inner = list(np.quantile(values, np.linspace(0, 1, spec.bins + 1), axis=0).T)
    elif spec.encoding == "label_bins":
        inner = [_tree_splits(column, y[rows], spec.bins) for column in values[rows].T]
    else:
        inner = _forest_splits(values[rows], y[rows], spec.bins, seed)
    return [
        np.unique(np.array([column.min(), *own, column.max()], np.float32))
        for column, own in zip(values.T, inner, strict=True)
    ]


def _tree_splits(column: Floats, y: Labels, bins: int) -> Floats:
    nodes = (
        DecisionTreeClassifier(max_leaf_nodes=bins, random_state=0).fit(column[:, None], y).tree_
    )
    return np.asarray(nodes.threshold[nodes.feature >= 0])


def _forest_splits(values: Floats, y: Labels, bins: int, seed: int) -> list[Floats]:
    """Share the edges among the columns by how much a small forest gains from each.

    A forest splits one feature given the others, so it finds edges that matter only in one
    corner of the data, which a tree on a single feature cannot see.
    """
    forest = RandomForestClassifier(
        _FOREST_TREES,
        criterion="entropy",
        max_features=0.2,
        bootstrap=False,
        random_state=seed,
        n_jobs=-1,
    ).fit(values, y, softened_weights(y))
    splits = []
    for nodes in (tree.tree_ for tree in forest.estimators_):
        mess = nodes.impurity * nodes.weighted_n_node_samples
        gain = np.maximum(mess - mess[nodes.children_left] - mess[nodes.children_right], 0)
        # The fourth root keeps the few huge gains near the root from taking every edge.
        splits.append(np.stack([nodes.feature, nodes.threshold, gain**0.25])[:, nodes.feature >= 0])
    features, thresholds, worth = np.concatenate(splits, axis=1)

    budget = bins * np.count_nonzero(np.ptp(values, axis=0))
    edges = []
    for column in range(values.shape[1]):
        own = features == column
        count = round(budget * worth[own].sum() / max(worth.sum(), 1e-12))
        levels = (np.arange(count) + 0.5) / max(count, 1)
        edges.append(
            np.quantile(thresholds[own], levels, weights=worth[own], method="inverted_cdf")
            if count
            else levels
        )
    return edges
