import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from flowsieve.evaluation.calibration import calibrate, fit_threshold
from flowsieve.evaluation.confusion import per_class
from flowsieve.evaluation.intervals import over_rows, over_seeds, share
from flowsieve.evaluation.metrics import areas, figures, rank_key, selection_f1
from flowsieve.evaluation.scores import Scores
from flowsieve.evaluation.verdicts import decide


def sure_of(verdicts, n_classes=3):
    return np.eye(n_classes, dtype=np.float32)[verdicts]


@given(st.integers(0, 10_000), st.integers(5, 60), st.booleans())
def test_figures_agree_with_scikit_learn(seed, n_rows, weighted):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.integers(5, size=n_rows)]
    scores = Scores(
        y,
        rng.normal(size=(len(y), 6)).astype(np.float32),
        rng.uniform(1, 9, 6).tolist() if weighted else None,
    )
    ours, weights = figures(scores), scores.row_weights
    for average in ("macro", "weighted"):
        theirs = precision_recall_fscore_support(
            y,
            scores.logits.argmax(1),
            labels=np.unique(y),
            average=average,
            sample_weight=weights,
            zero_division=0,
        )
        assert [
            ours[f"{average}_{name}"] for name in ("precision", "recall", "f1")
        ] == pytest.approx(theirs[:3])
    assert areas(scores)[1][1] == pytest.approx(
        roc_auc_score(y == 1, scores.probabilities[:, 1], sample_weight=weights)
    )


def test_a_score_that_cannot_be_computed_is_absent():
    scores = Scores(np.array([0, 0, 0, 0]), sure_of([0, 0, 0, 1]))
    assert figures(scores)["false_alarm_rate"] == 0.25
    assert math.isnan(figures(scores)["detection_rate"])
    assert np.isnan(per_class(scores.confusion())["f1"][1:]).all()
    assert np.isnan(areas(scores)[1]).all()


def test_an_attack_under_another_attacks_name_counts_as_flagged():
    assert figures(Scores(np.array([0, 1, 1, 2]), sure_of([0, 2, 0, 2])))["detection_rate"] == 2 / 3


def test_choosing_ignores_tiny_classes_and_breaks_ties_by_log_loss():
    y = np.repeat([0, 1, 2], [5, 5, 4])
    assert selection_f1(Scores(y, sure_of(np.repeat([0, 1, 3], [5, 5, 4]), 4))) == 1
    assert rank_key(0.9, 5) > rank_key(0.8, 0.1) > rank_key(0.8, 0.2)


def test_an_alarm_gets_its_likeliest_attack_class_even_if_benign_is_likelier():
    assert decide(np.array([[0.6, 0.1, 0.3], [0.8, 0.1, 0.1]]), 0.3).tolist() == [2, 0]


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(size=(20_000, 3)) * 2 + [3, 0, -1]
    y = (softmax(true_logits, axis=1).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    weights = [0.4, 4.0, 10.0]
    biased = Scores(y, (2 * (true_logits + np.log(weights))).astype(np.float32))
    calibrated = calibrate(biased, weights, np.ones(3), 0.01).apply(biased).probabilities
    assert np.abs(calibrated - softmax(true_logits, axis=1)).max() < 0.04


@pytest.mark.parametrize("budget", [0.001, 0.01])
def test_the_threshold_keeps_new_benign_flows_near_the_budget(budget):
    rng = np.random.default_rng(0)
    logistic = [1 / (1 + np.exp(-rng.normal(-4, 2, 6000))) for _ in range(201)]
    rates = [(new > fit_threshold(old, budget)[0]).mean() for old, new in pairwise(logistic)]
    assert 0.8 * budget < np.mean(rates) < 1.05 * budget


def test_too_few_benign_rows_are_said_to_be_so():
    threshold, note = fit_threshold(np.r_[np.zeros(1000), 0.99], 0.001)
    assert threshold == 0.5
    assert "1,001 benign validation rows are too few" in note
    assert 0.9 < fit_threshold(np.r_[np.zeros(1000), [0.9] * 20], 0.001)[0] < 0.91


def test_intervals():
    assert over_seeds([1, 2, 3, math.nan]) == pytest.approx((2, -0.4841, 4.4841), abs=1e-4)
    assert math.isnan(over_seeds([1]).low)
    assert share(8, 10) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    hits = np.arange(400) % 2
    assert over_rows(np.zeros(400, int), lambda rows: hits[rows].mean()) == pytest.approx(
        (0.5, 0.451, 0.549), abs=0.01
    )
