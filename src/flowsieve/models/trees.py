"""The tree models that the networks compete with."""

from typing import Any

from flowsieve.models.specs import TreeSpec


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
