"""The detector's rule. Column 0 of the probabilities is the benign class."""

import numpy as np
from numpy.typing import NDArray


def attack_probability(probabilities: NDArray[np.floating]) -> NDArray[np.floating]:
    return 1 - probabilities[:, 0]


def decide(probabilities: NDArray[np.floating], threshold: float) -> NDArray[np.int64]:
    """A flow over the threshold gets its likeliest attack class, any other class 0."""
    alarms = np.flatnonzero(attack_probability(probabilities) > threshold)
    verdicts = np.zeros(len(probabilities), np.int64)
    verdicts[alarms] = probabilities[alarms, 1:].argmax(axis=1) + 1
    return verdicts
