"""Every run of a study as a row, from which a reader can work out its tables again."""

from flowsieve.lab.evaluation.metrics import areas
from flowsieve.lab.studies.means import Outcomes, by_argmax, detector_figures
from flowsieve.output.page import Section, Table
from flowsieve.output.wording import number

_BY_ARGMAX = (
    *("accuracy", "false_alarm_rate", "detection_rate", "weighted_precision"),
    *("macro_f1", "macro_precision", "macro_recall", "micro_auc", "macro_auc"),
)
_AS_DETECTOR = ("macro_f1", "false_alarm_rate", "detection_rate")


def section(cells: Outcomes, budget: float) -> Section:
    rows, seeds = [], []
    for name, outcomes in cells.items():
        measured = by_argmax(outcomes), detector_figures(outcomes, budget)
        for outcome, plain, calibrated in zip(outcomes, *measured, strict=True):
            record, with_areas = outcome.record, {**plain, **areas(outcome.held_out)[0]}
            counts = record.sizes["train"], record.sizes["unseen"], len(record.history)
            shown = [
                *(number(with_areas[metric], 1, 5) for metric in _BY_ARGMAX),
                *(number(calibrated[metric], 1, 5) for metric in _AS_DETECTOR),
            ]
            rows.append([name, record.processor, *map(str, (record.about.seed, *counts)), *shown])
            seeds.append([record.about.seed])
    header = ["cell", "processor", "seed", "training_rows", "unseen_rows", "epochs", *_BY_ARGMAX]
    header += [f"detector_{metric}" for metric in _AS_DETECTOR]
    method = (
        "Shares, by plain argmax on test rows. Macro means and AUCs also count the unseen rows. "
        "So do the last columns, which are the calibrated detector's."
    )
    return Section("Each seed", [method, Table(header, rows, left=2, seeds=seeds)])
