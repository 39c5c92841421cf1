"""What fitting any kind of model gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# Gets each epoch's record, and stops the training by returning True.
OnEpoch = Callable[[dict[str, float]], bool | None]


@dataclass(frozen=True)
class Fitted:
    # From raw features to one score a class.
    logits: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    # The class shares that the logits assume: the training counts times the class weights.
    assumed_counts: NDArray[np.float64]
    history: list[dict[str, float]] = field(default_factory=list)
    # Networks only.
    onnx: bytes | None = None
    n_parameters: int | None = None
