"""What fitting any kind of model gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from flowsieve.training.state import State

# Gets each epoch's record, and stops the training by returning True.
OnEpoch = Callable[[dict[str, float]], bool | None]


@dataclass(frozen=True)
class Fitted:
    # From raw features to one score a class.
    logits: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    # What the logits are biased by: the training rows of each class, and their weights.
    class_counts: NDArray[np.int64]
    class_weights: NDArray[np.float64]
    history: list[dict[str, float]] = field(default_factory=list)
    # Networks only.
    onnx: bytes | None = None
    n_parameters: int | None = None
    state: State | None = None
