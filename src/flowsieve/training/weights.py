"""Class weights for the loss."""

import numpy as np
from numpy.typing import NDArray

from flowsieve.models.specs import Spec


def class_weights(spec: Spec, counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """`balanced` is scikit-learn's rule: every class present weighs the same in total."""
    balanced = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    weights = balanced ** {"none": 0.0, "sqrt": 0.5, "balanced": 1.0}[spec.class_weights]
    return np.asarray(np.minimum(weights, spec.weight_cap or np.inf))
