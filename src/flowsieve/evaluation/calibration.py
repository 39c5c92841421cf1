"""Turn a model's scores into honest probabilities and an alarm threshold, on validation rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from flowsieve.evaluation.metrics import log_loss
from flowsieve.evaluation.scores import Scores
from flowsieve.evaluation.verdicts import attack_probability, decide

_TEMPERATURES = (0.25, 8.0)
# In log-odds: keeps the threshold clear of float32 rounding in a benign flow's score.
_MARGIN = 0.01
_SUREST = 1e-6


@dataclass(frozen=True)
class Calibration:
    temperature: float
    # Added to the logits: takes the class weights out and moves to the true class shares.
    offsets: NDArray[np.float64]
    threshold: float = 0.5
    # Says why the threshold does not follow from the budget, if it does not.
    note: str | None = None

    def apply(self, scores: Scores) -> Scores:
        logits = scores.logits / self.temperature + self.offsets
        return replace(scores, logits=logits.astype(np.float32))

    def verdicts(self, scores: Scores) -> NDArray[np.int64]:
        return decide(self.apply(scores).probabilities, self.threshold)


def calibrate(
    validation: Scores, assumed_counts: Sequence[float], true_counts: Sequence[float], budget: float
) -> Calibration:
    offsets = np.log(np.maximum(true_counts, 1e-9)) - np.log(np.maximum(assumed_counts, 1e-9))
    offsets -= offsets[0]
    best = minimize_scalar(
        lambda temperature: log_loss(Calibration(temperature, offsets).apply(validation)),
        bounds=_TEMPERATURES,
    )
    scaled = Calibration(float(best.x), offsets)
    scores = attack_probability(scaled.apply(validation).probabilities)
    threshold, note = fit_threshold(scores[validation.y == 0], budget)
    return replace(scaled, threshold=threshold, note=note)


def fit_threshold(benign: NDArray[np.floating], budget: float) -> tuple[float, str | None]:
    """The lowest threshold at which new benign flows are expected to stay within the budget.

    A new flow exceeds the k-th highest of n scores with probability k / (n + 1).
    """
    rank = math.floor(budget * (len(benign) + 1) + 1e-9)
    highest_first = np.sort(benign)[::-1]

    def just_above(score: float) -> float:
        return float(expit(logit(np.clip(score, _SUREST, 1 - _SUREST)) + _MARGIN))

    if rank >= 1:
        return just_above(highest_first[rank - 1]), None
    note = (
        f"{len(benign):,} benign validation rows are too few to fit a false-alarm budget of "
        f"{budget * 100:g} % (that takes {math.ceil(1 / budget - 1):,}). The threshold is 0.5 or "
        "just above the highest benign score, whichever is higher."
    )
    return max([0.5, *map(just_above, highest_first[:1])]), note
