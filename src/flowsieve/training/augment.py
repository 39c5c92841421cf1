"""Vary training flows, anew for each epoch."""

from collections.abc import Callable

import numpy as np

from flowsieve.datasets.split import Rows, Split
from flowsieve.flows.exporters import CIC_2017
from flowsieve.models.specs import NetworkSpec
from flowsieve.training.metering import vary_metering

# A blend takes this share of its features from the benign flow.
_BENIGN_SHARE = 0.85


def _with_benign_blends(
    rows: Rows, benign: np.ndarray, share: float, rng: np.random.Generator
) -> Rows:
    """Add benign flows with a few features of other flows: one odd value is no attack."""
    count = round(share * len(rows))
    is_benign = rng.random((count, rows.x.shape[1])) < _BENIGN_SHARE
    blends = np.where(
        is_benign,
        benign[rng.integers(len(benign), size=count)],
        rows.x[rng.integers(len(rows), size=count)],
    )
    return rows + Rows(blends, np.zeros(count, np.int64))


def augmenter(
    spec: NetworkSpec, split: Split, rng: np.random.Generator
) -> Callable[[Rows], Rows] | None:
    varies_metering = spec.portable and split.about.source.exporter == CIC_2017.name
    if not spec.benign_blends and not varies_metering:
        return None
    benign = split.train.x[split.train.y == 0]

    def augment(rows: Rows) -> Rows:
        rows = _with_benign_blends(rows, benign, spec.benign_blends, rng)
        return Rows(vary_metering(rows.x, rng), rows.y) if varies_metering else rows

    return augment
