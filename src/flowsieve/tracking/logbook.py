"""What an experiment's run holds: parameters, metrics, tables and figures."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from flowsieve.datasets.split import About
from flowsieve.evaluation.confusion import per_class, reweighted
from flowsieve.evaluation.metrics import areas, figures, log_loss
from flowsieve.evaluation.predictions import Scores
from flowsieve.models.specs import Spec
from flowsieve.output.canvas import png
from flowsieve.output.writers import spreadsheet_text
from flowsieve.tracking import charts
from flowsieve.tracking.runs import Run
from flowsieve.training.outcome import Outcome

_PREFIXES = {"validation": "val", "test": "test"}


def data_tags(about: About) -> dict[str, str]:
    return {"data": about.source.name, "simulated": str(about.source.simulated).lower()}


def log_setup(run: Run, spec: Spec, about: About, data_hash: str, sizes: dict[str, int]) -> None:
    settings = dict(spec) | spec.model_dump()
    training = settings.pop("training", None) or {}
    data = {
        "seed": about.seed,
        "split": about.method,
        "data_hash": data_hash,
        "data_rows": sizes["train"] + sizes["validation"] + sizes["test"],
        "classes": about.classes,
        "priors": about.priors,
    }
    rows = {f"{part}_rows": size for part, size in sizes.items()}
    run.log(params=settings | training | data | rows, tags=data_tags(about))


def log_epoch(run: Run, record: dict[str, float]) -> None:
    metrics = {f"epoch_{name}": value for name, value in record.items() if name != "epoch"}
    run.log(metrics, step=int(record["epoch"]))


def log_results(run: Run, outcome: Outcome) -> None:
    record = outcome.record
    metrics = {
        "seconds": record.seconds,
        # The same as val_macro_f1, for queries that use this name.
        "val_selection_f1": figures(outcome.scores["validation"])["macro_f1"],
    }
    if record.n_parameters:
        metrics |= {"parameters": record.n_parameters, "epochs_run": len(record.history)}
    tables = {}
    for part, prefix in _PREFIXES.items():
        if scores := outcome.scores.get(part):
            overall, tables[part] = _measure(scores, record.about.classes)
            metrics |= {f"{prefix}_{name}": value for name, value in overall.items()}
    shown = "test" if "test" in tables else "validation"
    for column in ("auc", "recall"):
        by_class = zip(record.about.classes, tables[shown][column], strict=True)
        metrics |= {f"{_PREFIXES[shown]}_{column}/{label}": value for label, value in by_class}
    if shown == "test":
        metrics["test_twins"] = record.test_twins
    if "unseen" in outcome.scores:
        metrics |= {f"held_out_{name}": value for name, value in figures(outcome.held_out).items()}
        recalls = zip(
            record.about.classes,
            per_class(outcome.scores["unseen"].confusion())["recall"],
            strict=True,
        )
        metrics |= {f"unseen_recall/{label}": value for label, value in recalls}
    run.log(metrics)
    _log_files(run, outcome.scores[shown], shown, tables[shown], record.about)


def _measure(scores: Scores, classes: list[str]) -> tuple[dict[str, float], pd.DataFrame]:
    overall_auc, class_auc = areas(scores)
    by_class = per_class(reweighted(scores.confusion(), scores.priors))
    table = pd.DataFrame({"class": classes, "rows": scores.counts, **by_class, "auc": class_auc})
    return figures(scores) | overall_auc | {"log_loss": log_loss(scores)}, table


def _log_files(run: Run, scores: Scores, part: str, table: pd.DataFrame, about: About) -> None:
    caption = f"{len(scores.y):,} {part} flows of {about.source.name}, seed {about.seed}"
    names = [spreadsheet_text(label) for label in about.classes]
    matrix = pd.DataFrame(scores.confusion().astype(int), pd.Index(names, name="true class"), names)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        matrix.to_csv(folder / "confusion_matrix.csv")
        table.assign(**{"class": names}).to_csv(folder / "per_class.csv", index=False)
        for name, chart in (
            ("confusion_matrix", charts.confusion_chart),
            ("roc", charts.class_roc_chart),
        ):
            (folder / f"{name}.png").write_bytes(png(chart(scores, about.classes), caption))
        run.attach(folder)
    run.attach_table(table, "per_class.json")
