"""The `plan` stage: say which of the study's models are in `compare`.

dvc.yaml can neither leave a stage out nor depend on one that is absent. So a stage that varies a model
depends on that model's folder under runs/_plan, which always exists and which its `train` stage marks
too. While the model is not listed, the stage writes empty outputs.
"""

from flowsieve import console, paths
from flowsieve.files import write_json, write_text
from flowsieve.params import RESIZED, STUDY_STAGES, TUNED, Params

_FOLDERS = {"more_data": (RESIZED,), "ablation": ("ablation",), "search": (TUNED, "search")}


def run(params: Params) -> None:
    for name in set().union(*STUDY_STAGES.values()):
        write_json(paths.PLAN / name / "listed", name in params.compare)


def skip(stage: str) -> None:
    for name in _FOLDERS[stage]:
        # DVC warns of an empty folder.
        write_text(paths.RUNS / name / ".keep", "")
        if name in (RESIZED, TUNED):
            write_json(paths.REPORTS / "metrics" / f"{name}.json", {})
            write_text(paths.REPORTS / "plots" / f"{name}.csv", "epoch,val_accuracy,val_loss\n")
    console.say(f"Skipped, as it needs {' and '.join(STUDY_STAGES[stage])} in `compare`.")
