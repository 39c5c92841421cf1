"""`flowsieve adapt`: fine-tune the champion on a user's flows."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from flowsieve import console, paths
from flowsieve.datasets.additions import joint_split, read_additions
from flowsieve.datasets.split import Split, read_split
from flowsieve.detector.engine import Engine
from flowsieve.errors import FlowsieveError, some
from flowsieve.flows.fingerprints import fingerprints
from flowsieve.models.specs import NetworkSpec, Training, changed
from flowsieve.params import Params
from flowsieve.studies.logged import train_in
from flowsieve.tracking import registry
from flowsieve.tracking.admission import admit, stored_outcome, training_fingerprints
from flowsieve.tracking.gate import standing
from flowsieve.tracking.runs import start_run
from flowsieve.training.deploy import write_detector

_EPOCHS = 15
# A small project needs more epochs to get through this many rows.
_MIN_ROWS_SEEN = 100_000


def fine_tuning_spec(spec: NetworkSpec, split: Split) -> NetworkSpec:
    epochs = max(_EPOCHS, _MIN_ROWS_SEEN // len(split.train))
    return changed(
        spec,
        training=Training(epochs=epochs, learning_rate=0.001, weight_decay=0.01, schedule="cosine"),
    )


def _check_replay(champion: Engine, project: Split) -> None:
    manifest, source = champion.manifest, project.about.source
    theirs = (manifest.table.features, manifest.exporter, manifest.trained_on.simulated)
    if theirs != (source.table.features, source.exporter, source.simulated):
        raise FlowsieveError(
            f"{paths.MAIN_SAMPLE}: holds {source.name}, but the champion was trained on "
            f"{manifest.trained_on.data}. Adapting replays the champion's kind of data; restore it first."
        )


def adapt_champion(
    params: Params, name: str, files: Sequence[Path], all_benign: bool, exporter: str | None
) -> None:
    current = registry.champion(name)
    if current is None:
        raise FlowsieveError(f"{name} has no champion to adapt. Run `dvc repro register`.")
    champion, budget = registry.load_checked(current), params.registry.false_alarm_budget
    project = read_split(paths.MAIN_SAMPLE, params.seeds[0])
    _check_replay(champion, project)

    _, tables = champion.reader(exporter, console.warn).open_all(files)
    own = read_additions(tables, champion.manifest.classes, champion.exporter, all_benign)
    split, gate_rows = joint_split(project, own, [file.name for file in files])
    if absent := [label for at, label in enumerate(own.classes) if at not in split.train.y]:
        console.warn(
            f"no flow of {some(absent)} is at hand, so it will be forgotten. Pass its files again."
        )
    console.say(
        f"Adapting version {current.version} on {len(own.rows):,} flows, "
        f"of which {len(gate_rows):,} are kept for the gate."
    )

    parent = stored_outcome(current)
    if not isinstance(parent.record.spec, NetworkSpec):
        raise FlowsieveError(f"{name} version {current.version} is no network.")
    title = f"{champion.manifest.trained_on.model.removesuffix(', adapted')}, adapted"
    with start_run(f"adapt version {current.version}") as run, TemporaryDirectory() as temporary:
        outcome = train_in(
            run, title, fine_tuning_spec(parent.record.spec, split), split, start=parent.state
        )
        folder = Path(temporary, "detector")
        write_detector(title, outcome, split, budget, folder)
        before, after = (
            standing(engine, project.validation, project.about)
            for engine in (champion, Engine(folder))
        )
        console.say(
            f"On the project's validation rows, macro-F1 "
            f"goes from {before.macro_f1:.3f} to {after.macro_f1:.3f}."
        )
        seen = np.concatenate([fingerprints(split.train.x), training_fingerprints(current)])
        about = split.about.model_copy(update={"priors": None})
        admission = admit(run, params.registry.name, folder, outcome, seen, gate_rows, about)
    console.say(f"Registered {admission}")
