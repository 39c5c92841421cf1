"""The figures that runs report, and the one that chooses between models."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.metrics import auc, roc_curve

from flowsieve.evaluation.confusion import Labels, per_class, reweighted, summary
from flowsieve.evaluation.scores import Scores

MIN_ROWS_TO_CHOOSE = 5
Curve = tuple[NDArray[np.float64], NDArray[np.float64]]


def figures(scores: Scores, verdicts: Labels | None = None) -> dict[str, float]:
    return summary(reweighted(scores.confusion(verdicts), scores.priors))


def log_loss(scores: Scores) -> float:
    losses = -log_softmax(scores.logits.astype(float), axis=1)[np.arange(len(scores.y)), scores.y]
    return float(np.average(losses, weights=scores.row_weights))


def selection_f1(scores: Scores, verdicts: Labels | None = None) -> float:
    """Macro-F1 over the classes with enough rows to judge, or over all if none has."""
    f1 = per_class(reweighted(scores.confusion(verdicts), scores.priors))["f1"]
    has_enough = scores.counts >= MIN_ROWS_TO_CHOOSE
    return float(f1[has_enough if has_enough.any() else scores.counts > 0].mean())


def rank_key(macro_f1: float, loss: float) -> tuple[float, float]:
    """Higher is better: macro-F1, with ties broken by log-loss."""
    return round(macro_f1, 9), -loss


def class_curves(scores: Scores) -> dict[int, Curve]:
    """One-against-rest ROC curves of the classes that have both kinds of row."""
    probabilities, weights = scores.probabilities, scores.row_weights
    return {
        label: roc_curve(scores.y == label, probabilities[:, label], sample_weight=weights)[:2]
        for label, count in enumerate(scores.counts)
        if 0 < count < len(scores.y)
    }


def micro_curve(scores: Scores) -> Curve:
    is_true = np.eye(scores.n_classes, dtype=bool)[scores.y].ravel()
    weights = np.repeat(scores.row_weights, scores.n_classes)
    false_rate, true_rate, _ = roc_curve(
        is_true, scores.probabilities.ravel(), sample_weight=weights
    )
    return false_rate, true_rate


def areas(scores: Scores) -> tuple[dict[str, float], NDArray[np.float64]]:
    """Micro and macro AUC, and each class's."""
    by_class = np.full(scores.n_classes, np.nan)
    curves = class_curves(scores)
    for label, curve in curves.items():
        by_class[label] = auc(*curve)
    macro = float(np.nanmean(by_class)) if curves else np.nan
    return {"micro_auc": float(auc(*micro_curve(scores))), "macro_auc": macro}, by_class
