"""Decide whether a new detector may replace the champion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.datasets.split import About, Rows
from flowsieve.detector.behaviour import AnyEngine
from flowsieve.errors import some
from flowsieve.evaluation.metrics import Loss, figures, lost_classes
from flowsieve.evaluation.predictions import Scores
from flowsieve.flows import exporters
from flowsieve.flows.fingerprints import fingerprints
from flowsieve.flows.labels import label_key
from flowsieve.runtime import decide

# The logit of a class that a model does not know.
_IMPOSSIBLE = -50.0
_MIN_BENIGN_ROWS = 5


@dataclass(frozen=True)
class Exam:
    """What the gate judges on. No test row is ever part of it."""

    about: About
    # The two models are compared on those of these rows that neither trained on.
    rows: Rows
    # More attacks, none of whose classes may be lost. Each set is judged alone, so that rows which
    # a model has learnt by heart cannot hide a loss among new ones.
    attacks: Sequence[Rows]


def _judged(engine: AnyEngine, rows: Rows, about: About) -> tuple[Scores, NDArray[np.int64]]:
    """A detector's scores and verdicts on labelled rows whose classes may differ from its own."""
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
    return scores, decide(scores.probabilities, engine.manifest.threshold)


def standing(engine: AnyEngine, rows: Rows, about: About) -> dict[str, float]:
    return figures(*_judged(engine, rows, about))


def _blind_spots(
    candidate: AnyEngine, champion: AnyEngine, sets: Sequence[Rows], about: About
) -> str:
    """Why the candidate may be blind where the champion is not, or nothing."""
    at_hand = {label_key(about.classes[label]) for rows in sets for label in np.unique(rows.y)}
    if untried := [
        name for name in champion.manifest.classes[1:] if label_key(name) not in at_hand
    ]:
        return f"no flow of {some(untried)} is at hand to show that it still finds them"
    losses: dict[str, Loss] = {}
    for rows in reversed(sets):
        before, after = (_judged(engine, rows, about)[1] > 0 for engine in (champion, candidate))
        losses |= {loss.label: loss for loss in lost_classes(rows.y, before, after, about.classes)}
    return f"it loses {some([str(loss) for loss in losses.values()])}" if losses else ""


def judge(
    candidate: AnyEngine, champion: AnyEngine, exam: Exam, trained_on: NDArray[np.uint64]
) -> tuple[bool, str]:
    """Whether the candidate wins, and why. `trained_on` holds both models' training flows."""
    simulated = (candidate.manifest.trained_on.simulated, champion.manifest.trained_on.simulated)
    if simulated == (True, False):
        return False, "a model from simulated flows never displaces one from real flows"
    if simulated == (False, True):
        return True, "a model from real flows always displaces one from simulated flows"

    sets = [exam.rows, *exam.attacks]
    if blind := _blind_spots(candidate, champion, sets, exam.about):
        return False, blind
    fair = exam.rows[~np.isin(fingerprints(exam.rows.x), trained_on)]
    if np.count_nonzero(fair.y == 0) < _MIN_BENIGN_ROWS:
        return False, (
            f"only {len(fair):,} of {len(exam.rows):,} validation rows are new to both models, "
            "with too few benign ones to compare on"
        )
    new, old = (standing(engine, fair, exam.about) for engine in (candidate, champion))
    reason = (
        f"macro-F1 {new['macro_f1']:.4f} against {old['macro_f1']:.4f} and false alarms "
        f"{new['false_alarm_rate']:.3%} against {old['false_alarm_rate']:.3%}, on {len(fair):,} "
        "validation rows that neither model trained on; no class is lost among "
        f"{sum(np.count_nonzero(rows.y) for rows in sets):,} attack "
        f"{exam.about.source.table.rows_are}"
    )
    is_no_worse = (
        new["macro_f1"] >= old["macro_f1"] - 1e-9
        and new["false_alarm_rate"] <= old["false_alarm_rate"] + 1e-12
    )
    return is_no_worse, reason
