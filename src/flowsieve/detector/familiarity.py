"""Count the flows that lie outside the training data, and say when there are too many."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# In standard deviations of a feature's signed log, outside the range of the nearest cluster.
UNFAMILIAR = 0.3
# A file has drifted when its share of unfamiliar flows is surely this far above the usual one.
TOLERANCE = 0.2
_MIN_FLOWS = 10


@dataclass
class Familiarity:
    # The share among the detector's own validation rows.
    usual_share: float
    flows: int = 0
    unfamiliar: int = 0

    def add(self, distance: NDArray[np.floating]) -> None:
        self.flows += len(distance)
        self.unfamiliar += int(np.count_nonzero(distance > UNFAMILIAR))

    @property
    def share(self) -> float:
        return self.unfamiliar / max(self.flows, 1)

    @property
    def has_drifted(self) -> bool:
        limit = min(self.usual_share + TOLERANCE, 1)
        chance = 2 * math.sqrt(limit * (1 - limit) / max(self.flows, 1))
        return self.flows >= _MIN_FLOWS and self.share > limit + chance

    def __str__(self) -> str:
        return (
            f"{self.share:.0%} of {self.flows:,} flows are unlike the training data "
            f"(usual: {self.usual_share:.0%})"
        )
