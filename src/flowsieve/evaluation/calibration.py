"""Turn a model's scores into honest probabilities and an alarm threshold, on validation rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import binom

from flowsieve.evaluation.metrics import log_loss
from flowsieve.evaluation.scores import Scores
from flowsieve.evaluation.verdicts import attack_probability, decide

_TEMPERATURES = (0.25, 8.0)
# In log-odds: keeps the threshold clear of float32 rounding in a benign flow's score.
_MARGIN = 0.01
_SUREST = 1e-6
# A threshold that rests on fewer false alarms than this is mostly chance.
_MIN_ALARMS_TO_FIT = 5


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
    validation: Scores,
    class_weights: Sequence[float],
    prior_shift: NDArray[np.float64],
    budget: float,
) -> Calibration:
    """`prior_shift` is each class's true count over its training count.

    A model that fits its training rows closely takes up only a part of its class weights' bias,
    so how much to take out is fitted along with the temperature.
    """

    def candidate(values: NDArray[np.float64]) -> Calibration:
        temperature, bias = values
        offsets = np.log(np.maximum(prior_shift, 1e-9)) - bias * np.log(class_weights)
        return Calibration(float(temperature), offsets - offsets[0])

    best = minimize(
        lambda values: log_loss(candidate(values).apply(validation)),
        x0=[1.0, 1.0],
        method="Nelder-Mead",
        bounds=[_TEMPERATURES, (0, 1.5)],
        options={"xatol": 0.01},
    )
    scaled = candidate(best.x)
    scores = attack_probability(scaled.apply(validation).probabilities)
    threshold, note = fit_threshold(scores[validation.y == 0], budget)
    return replace(scaled, threshold=threshold, note=note)


def fit_threshold(benign: NDArray[np.floating], budget: float) -> tuple[float, str | None]:
    """The lowest threshold at which new benign flows are expected to stay within the budget.

    A new flow exceeds the k-th highest of n scores with probability k / (n + 1).
    """
    count, highest_first = len(benign), np.sort(benign)[::-1]

    def just_above(rank: int) -> float:
        return float(expit(logit(np.clip(highest_first[rank - 1], _SUREST, 1 - _SUREST)) + _MARGIN))

    needed = math.ceil(_MIN_ALARMS_TO_FIT / budget)
    if count >= needed:
        return just_above(math.floor(budget * (count + 1) + 1e-9)), None

    # One or two benign flows that look like a scan must not blind the detector to all scans.
    is_over_budget = np.count_nonzero(benign > 0.5) > binom.ppf(0.95, count, budget)
    threshold = just_above(math.floor(budget * count) + 1) if is_over_budget else 0.5
    how = "was raised because 0.5 clearly exceeds it" if is_over_budget else "stays at 0.5"
    return threshold, (
        f"{count:,} benign validation rows are too few to fit a false-alarm budget of "
        f"{budget * 100:g} % (that takes {needed:,}). The threshold {how}, and the budget is not assured."
    )
