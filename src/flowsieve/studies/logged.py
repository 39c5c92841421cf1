"""Run an experiment as an MLflow run, with progress on the screen."""

from collections.abc import Iterable

from flowsieve import console
from flowsieve.datasets.split import Split
from flowsieve.evaluation.metrics import figures
from flowsieve.evaluation.wording import STYLES, number
from flowsieve.models.specs import NetworkSpec, Spec
from flowsieve.tracking import logbook
from flowsieve.tracking.runs import Run, start_run
from flowsieve.training.experiment import run_experiment
from flowsieve.training.fitted import OnEpoch
from flowsieve.training.outcome import Outcome
from flowsieve.training.state import State


def run_name(name: str, seed: int, seeds: list[int]) -> str:
    return name if len(seeds) == 1 else f"{name}, seed {seed}"


def run_logged(
    name: str, spec: Spec, split: Split, parent: Run | None = None, known: Iterable[Outcome] = ()
) -> Outcome:
    """If one of the `known` outcomes is this very experiment, it is logged again, not repeated."""
    with start_run(name, parent) as run:
        for outcome in known:
            record = outcome.record
            if (record.spec, record.data_hash, record.about.seed) == (
                spec,
                split.digest,
                split.about.seed,
            ):
                log_again(run, outcome)
                break
        else:
            outcome = train_in(run, name, spec, split)
    announce(name, outcome)
    return outcome


def train_in(
    run: Run,
    name: str,
    spec: Spec,
    split: Split,
    should_stop: OnEpoch = lambda record: None,
    start: State | None = None,
) -> Outcome:
    logbook.log_setup(run, spec, split.about, split.digest, split.sizes)
    epochs = spec.training.epochs if isinstance(spec, NetworkSpec) and spec.training else None
    with console.progress(name, epochs) as update:

        def on_epoch(record: dict[str, float]) -> bool | None:
            logbook.log_epoch(run, record)
            note = f"epoch {record['epoch']:.0f}/{epochs}, validation accuracy {record['val_accuracy']:.1%}"
            update(record["epoch"], note)
            return should_stop(record)

        outcome = run_experiment(spec, split, on_epoch, start)
    logbook.log_results(run, outcome)
    return outcome


def log_again(run: Run, outcome: Outcome) -> None:
    record = outcome.record
    logbook.log_setup(run, record.spec, record.about, record.data_hash, record.sizes)
    run.log(tags={"reused": "true"})
    for epoch in record.history:
        logbook.log_epoch(run, epoch)
    logbook.log_results(run, outcome)


def announce(name: str, outcome: Outcome) -> None:
    part = "test" if "test" in outcome.scores else "validation"
    values, record = figures(outcome.scores[part]), outcome.record
    shown = ", ".join(
        f"{title} {number(values[metric], factor, decimals)}"
        for metric, (title, factor, decimals) in list(STYLES.items())[:3]
    )
    kind = "simulated " if record.about.source.simulated else ""
    console.say(
        f"{name}: {shown} ({record.sizes[part]:,} {kind}{part} flows; {console.duration(record.seconds)})"
    )
