"""The registry as a table."""

from flowsieve.errors import FlowsieveError
from flowsieve.evaluation.wording import number
from flowsieve.tracking.registry import UNJUDGED, all_versions

HEADER = (
    "name",
    "version",
    "alias",
    "model",
    "data",
    "val macro-F1",
    "val false alarms %",
    "reason",
)


def version_rows() -> list[list[str]]:
    rows = [
        [
            version.name,
            str(version.version),
            ", ".join(version.aliases),
            version.tags.get("model", ""),
            version.tags.get("data", ""),
            number(float(version.tags.get("val_macro_f1", "nan"))),
            number(float(version.tags.get("val_false_alarm_rate", "nan")), 100, 2),
            version.tags.get("reason") or version.tags.get(UNJUDGED, ""),
        ]
        for version in all_versions()
    ]
    if not rows:
        raise FlowsieveError("no model is registered yet. Run `dvc repro register`.")
    return rows
