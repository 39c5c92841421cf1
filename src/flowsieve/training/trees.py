"""Fit the models that are no networks: trees, and calling everything benign."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from flowsieve.datasets.split import Split
from flowsieve.models.encodings import fill_gaps, training_medians, visible_columns
from flowsieve.models.specs import TreeSpec
from flowsieve.runtime import Floats
from flowsieve.training.outcome import Fitted, class_weights


def build_trees(spec: TreeSpec, seed: int) -> Any:
    """An unfitted classifier with scikit-learn's interface."""
    common = {"n_estimators": spec.n_trees, "random_state": seed, "n_jobs": -1}
    if spec.kind == "forest":
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            criterion="entropy",
            max_depth=spec.max_depth,
            max_features=spec.feature_share,
            min_samples_leaf=spec.min_leaf_rows,
            **common,
        )
    boosting: dict[str, Any] = common | {
        "n_jobs": None,
        "learning_rate": spec.learning_rate,
        "colsample_bytree": spec.feature_share,
        "reg_lambda": spec.l2,
        "min_child_weight": spec.min_leaf_weight,
    }
    if spec.kind == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(max_depth=spec.max_depth or 0, **boosting)
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        max_depth=spec.max_depth or -1,
        min_child_samples=spec.min_leaf_rows,
        deterministic=True,
        force_col_wise=True,
        verbosity=-1,
        **boosting,
    )


def train_trees(
    spec: TreeSpec, split: Split, embed: Callable[[Floats], Floats] | None = None
) -> Fitted:
    train, schema = split.train, split.schema
    counts = np.bincount(train.y, minlength=len(split.about.classes))
    weights = class_weights(spec, counts)
    medians = training_medians(train.x)
    visible = visible_columns(schema, spec.without)
    # Trees get every category as a column of its own.
    categories = {
        at: np.unique(train.x[:, at]) for at in visible if schema.features[at] in schema.categorical
    }
    numeric = [at for at in visible if at not in categories]

    def inputs(x: Floats) -> Floats:
        if embed:
            return embed(x)
        one_hot = (x[:, [at]] == codes for at, codes in categories.items())
        return np.hstack([fill_gaps(x, medians)[:, numeric], *one_hot])

    present, y = np.unique(train.y, return_inverse=True)
    model = build_trees(spec, split.about.seed).fit(
        inputs(train.x), y, sample_weight=weights[train.y]
    )
    # A forest's vote of zero means "under one tree", not "impossible".
    floor = 0.1 / spec.n_trees / len(counts) if spec.kind == "forest" else 1e-30

    def logits(x: Floats) -> Floats:
        probabilities = np.zeros((len(x), len(counts)))
        if len(x):
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                probabilities[:, present] = model.predict_proba(inputs(x))
        return np.log(probabilities + floor).astype(np.float32)

    return Fitted(logits, counts, weights)


def always_benign(split: Split) -> Fitted:
    counts = np.bincount(split.train.y, minlength=len(split.about.classes))
    scores = np.where(np.arange(len(counts)) == 0, 0, -30).astype(np.float32)
    return Fitted(lambda x: np.tile(scores, (len(x), 1)), counts, np.ones(len(counts)))
