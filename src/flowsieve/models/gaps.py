"""What every kind of model does first: hide some features, and fill the gaps in the others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError, some
from flowsieve.flows.columns import column_key
from flowsieve.flows.schemas import Schema

Floats = NDArray[np.float32]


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
