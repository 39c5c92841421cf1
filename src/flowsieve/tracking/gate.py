"""Decide whether a new detector may replace the champion."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.datasets.split import About, Rows
from flowsieve.detector.engine import Engine
from flowsieve.evaluation.metrics import MIN_ROWS_TO_CHOOSE, figures, selection_f1
from flowsieve.evaluation.scores import Scores
from flowsieve.evaluation.verdicts import decide
from flowsieve.flows import exporters
from flowsieve.flows.fingerprints import fingerprints
from flowsieve.flows.labels import label_key

# The logit of a class that a model does not know.
_IMPOSSIBLE = -50.0


@dataclass(frozen=True)
class Standing:
    macro_f1: float
    false_alarm_rate: float


def standing(engine: Engine, rows: Rows, about: About) -> Standing:
    """A detector's figures on labelled rows whose classes may differ from its own."""
    keys = [label_key(label) for label in about.classes]
    own = [keys[0], *map(label_key, engine.manifest.classes[1:])]
    keys += [key for key in own if key not in keys]
    exporter = exporters.named(about.source.exporter) if about.source.exporter else None
    # A user's table may list the same features in another order.
    given = [name.lower() for name in about.source.table.features]
    order = [given.index(name.lower()) for name in engine.manifest.table.features]

    logits = np.full((len(rows), len(keys)), _IMPOSSIBLE, np.float32)
    known = engine.logits(rows.x[:, order], exporter)
    logits[:, [keys.index(key) for key in own]] = known - known.max(axis=1, keepdims=True)
    priors = about.priors and about.priors + [1.0] * (len(keys) - len(about.priors))
    scores = Scores(rows.y, logits, priors)
    verdicts = decide(scores.probabilities, engine.manifest.threshold)
    return Standing(selection_f1(scores, verdicts), figures(scores, verdicts)["false_alarm_rate"])


def judge(
    candidate: Engine, champion: Engine, rows: Rows, about: About, trained_on: NDArray[np.uint64]
) -> tuple[bool, str]:
    """Whether the candidate wins, and why. `trained_on` holds both models' training flows."""
    simulated = (candidate.manifest.trained_on.simulated, champion.manifest.trained_on.simulated)
    if simulated == (True, False):
        return False, "a model from simulated flows never displaces one from real flows"
    if simulated == (False, True):
        return True, "a model from real flows always displaces one from simulated flows"

    fair = rows[~np.isin(fingerprints(rows.x), trained_on)]
    if np.count_nonzero(fair.y == 0) < MIN_ROWS_TO_CHOOSE:
        return False, (
            f"only {len(fair):,} of {len(rows):,} validation rows are new to both models, "
            "with too few benign ones to compare on"
        )
    new, old = standing(candidate, fair, about), standing(champion, fair, about)
    reason = (
        f"macro-F1 {new.macro_f1:.4f} against {old.macro_f1:.4f} and false alarms "
        f"{new.false_alarm_rate:.3%} against {old.false_alarm_rate:.3%}, on {len(fair):,} "
        "validation rows that neither model trained on"
    )
    is_no_worse = (
        new.macro_f1 >= old.macro_f1 - 1e-9 and new.false_alarm_rate <= old.false_alarm_rate + 1e-12
    )
    return is_no_worse, reason
