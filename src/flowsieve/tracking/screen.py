"""What a run shows on the screen. It stands apart, so that rewording it retrains nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from flowsieve import console
from flowsieve.evaluation.metrics import figures
from flowsieve.models.specs import NetworkSpec, Spec
from flowsieve.output.wording import STYLES, number
from flowsieve.training.outcome import OnEpoch, Outcome


@contextmanager
def showing_epochs(name: str, spec: Spec) -> Iterator[OnEpoch]:
    epochs = spec.training.epochs if isinstance(spec, NetworkSpec) and spec.training else None
    with console.progress(name, epochs) as update:
        yield lambda record: update(
            record["epoch"],
            f"epoch {record['epoch']:.0f}/{epochs}, validation accuracy {record['val_accuracy']:.1%}",
        )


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
