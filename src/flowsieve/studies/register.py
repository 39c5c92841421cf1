"""The `register` stage: the best candidate on validation rows goes to the promotion gate."""

from dataclasses import asdict
from math import nan

from flowsieve import console, paths
from flowsieve.datasets.split import read_split
from flowsieve.detector.manifest import read_manifest
from flowsieve.evaluation.metrics import rank_key
from flowsieve.evaluation.wording import number
from flowsieve.files import write_json
from flowsieve.flows.fingerprints import fingerprints
from flowsieve.params import Params
from flowsieve.tracking.admission import admit
from flowsieve.tracking.logbook import data_tags
from flowsieve.tracking.runs import start_run
from flowsieve.training.outcome import load_outcomes


def run(params: Params) -> None:
    manifests = {name: read_manifest(paths.DETECTORS / name) for name in params.registry.candidates}
    scores = {name: manifest.validation for name, manifest in manifests.items()}
    best = max(
        scores, key=lambda name: rank_key(scores[name]["selection_f1"], scores[name]["log_loss"])
    )
    listed = ", ".join(f"{name} {values['selection_f1']:.4f}" for name, values in scores.items())
    console.say(f"Validation macro-F1 of the calibrated candidates: {listed}. Chosen: {best}.")
    flagged, alarms = (
        number(scores[best].get(metric, nan), 100, 2)
        for metric in ("detection_rate", "false_alarm_rate")
    )
    console.say(
        f"At its threshold of {manifests[best].threshold:.4g} it flags {flagged} % of the attacks "
        f"and {alarms} % of the benign flows among the validation rows."
    )
    if note := manifests[best].threshold_note:
        console.warn(note)

    split = read_split(paths.MAIN_SAMPLE, params.seeds[0])
    with start_run(f"register {best}") as register:
        register.log(tags=data_tags(split.about))
        admission = admit(
            register,
            params.registry.name,
            paths.DETECTORS / best,
            load_outcomes(paths.RUNS / best, params.seeds[:1])[0],
            fingerprints(split.train.x),
            split.validation,
            split.about,
        )
    write_json(paths.REGISTERED, asdict(admission) | {"model": best})
    console.say(f"Registered {admission}")
