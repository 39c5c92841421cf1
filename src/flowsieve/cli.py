"""The `flowsieve` command. Each command imports what it needs, so that none pays for another."""

import json
import signal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from flowsieve import console, paths

if TYPE_CHECKING:
    from flowsieve.detector.engine import Engine

app = typer.Typer(
    help="Network intrusion detection on flow records.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Flow files; - is standard input.")]
Model = Annotated[
    str | None,
    Option(
        metavar="URI|DIR", help="A registry URI or an exported detector. [default: the champion]"
    ),
]
Exporter = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The files' exporter; see docs/input.md. [default: from the values]"
    ),
]
Name = Annotated[str | None, Option(help="The registry name. [default: the project's]")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
DRIFT_EXIT_STATUS = 3


class Format(StrEnum):
    csv = "csv"
    tsv = "tsv"
    parquet = "parquet"
    eve = "eve"


class DateOrder(StrEnum):
    day_first = "day-first"
    month_first = "month-first"


class EntryPoint(StrEnum):
    main = "main"
    train = "train"
    ablation = "ablation"
    search = "search"
    leaderboard = "leaderboard"
    audit = "audit"
    transfer = "transfer"


def _load(model: str | None) -> "Engine":
    from flowsieve.api import load_engine
    from flowsieve.commands.project import registered_name

    return load_engine(model or f"models:/{registered_name()}@champion")


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Write a new project into a new or empty folder."""
    from flowsieve.commands.scaffold import create_project

    create_project(folder)
    console.say(f"Made a project in {folder}. Next, in that folder: uv run dvc repro")


@app.command()
def download(
    url: Annotated[str | None, Option(help="[default: a third party's mirror]")] = None,
) -> None:
    """Fetch CICIDS2017 into data/incoming and check its sha256."""
    from flowsieve.datasets import download as archive

    path = archive.download(url or archive.MIRROR, paths.project_folder() / paths.INCOMING)
    console.say(f"Saved {path}. Next: uv run dvc repro")


@app.command()
def inspect(files: Files, as_json: AsJson = False, exporter: Exporter = None) -> None:
    """Tell what is read from flow files."""
    from flowsieve.commands.project import table_hints
    from flowsieve.readers.inspection import describe
    from flowsieve.readers.inspection import inspect as inspect_tables
    from flowsieve.readers.reader import Reader

    reader = Reader(hints=table_hints(), exporter=exporter, report=console.warn)
    found = inspect_tables(table for file in files for table in reader.tables(file))
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        console.show_table(["", ""], describe(found), stdout=True, left=2)


@app.command()
def score(
    files: Files,
    model: Model = None,
    out: Annotated[Path | None, Option("-o", "--out", help="[default: standard output]")] = None,
    format: Annotated[
        Format | None, Option(help="[default: by the suffix of -o, else csv]")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Raise an alarm above this attack probability.")
    ] = None,
    allow: Annotated[
        Path | None, Option(help="A file of addresses and networks to expect alarms of.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Name the features behind each alarm.")
    ] = False,
    exporter: Exporter = None,
    window: Annotated[
        int, Option(min=1, max=10**9, help="Seconds that one EVE alert covers.")
    ] = 60,
    time_zone: Annotated[str, Option(help="The zone of the files' times, for EVE.")] = "UTC",
    date_order: Annotated[
        DateOrder | None,
        Option(help="How to read 6/7/2017, for EVE. [default: from the dates, else day-first]"),
    ] = None,
    lateness: Annotated[
        int, Option(min=0, max=10**9, help="Seconds that a stream's alert waits for late flows.")
    ] = 300,
) -> None:
    """Give each flow a verdict."""
    from flowsieve.commands.score import score_files
    from flowsieve.detector.allow import AllowList
    from flowsieve.detector.engine import Options
    from flowsieve.output.destination import Output

    options = Options(threshold, explain, AllowList(allow) if allow else None)
    output = Output(out, format, window, time_zone, date_order, lateness)
    score_files(_load(model), files, output, options, exporter)


@app.command()
def drift(
    files: Files,
    model: Model = None,
    out: Annotated[Path, Option("-o", "--out", help="The page to write.")] = Path("drift.html"),
    as_json: AsJson = False,
    exporter: Exporter = None,
) -> None:
    """Compare flows with a detector's training data. Exits with 3 if they are far from it."""
    from flowsieve.commands.drift import check_files

    if check_files(_load(model), files, exporter, out, as_json):
        raise typer.Exit(DRIFT_EXIT_STATUS)


@app.command()
def adapt(
    files: Files,
    benign: Annotated[bool, Option("--benign", help="Take every flow as harmless.")] = False,
    trust_benign: Annotated[
        bool, Option("--trust-benign", help="Also learn benign flows that look like an attack.")
    ] = False,
    exporter: Exporter = None,
) -> None:
    """Fine-tune the champion on your flows, and register the result through the promotion gate."""
    from flowsieve.commands.adapt import adapt_champion
    from flowsieve.commands.project import enter_project, registered_name

    files = [file if str(file) == "-" else file.resolve() for file in files]
    adapt_champion(
        enter_project(),
        registered_name(),
        files,
        exporter,
        all_benign=benign,
        trust_benign=trust_benign,
    )


@app.command()
def models() -> None:
    """List the registered versions."""
    from flowsieve.registry.versions import HEADER, version_rows

    console.show_table(HEADER, version_rows(), stdout=True, left=len(HEADER))


@app.command()
def promote(version: int, name: Name = None) -> None:
    """Make a version the champion."""
    from flowsieve.commands.project import registered_name
    from flowsieve.registry import versions

    console.say(versions.promote(name or registered_name(), version))


@app.command()
def rollback(name: Name = None) -> None:
    """Make the champion's predecessor the champion again."""
    from flowsieve.commands.project import registered_name
    from flowsieve.registry import versions

    console.say(versions.rollback(name or registered_name()))


@app.command()
def export(folder: Annotated[Path, Argument(metavar="DIR")], model: Model = None) -> None:
    """Write a self-contained detector for another machine."""
    from flowsieve.registry import versions

    engine = _load(model)
    versions.export(engine, folder)
    origin = engine.manifest.trained_on
    console.say(f"Wrote {folder}: {origin.model}, trained on {origin.data}.")


@app.command()
def worker() -> None:
    """Run trials of the search that FLOWSIEVE_SEARCH_STORAGE names, beside other workers."""
    from flowsieve.commands.project import enter_project
    from flowsieve.stages.search import work

    work(enter_project())


@app.command()
def restore() -> None:
    """Log the pipeline's runs and register its detector again, without training."""
    from flowsieve.commands.project import enter_project
    from flowsieve.commands.restore import restore_tracking

    restore_tracking(enter_project())


@app.command()
def run(
    entry_point: EntryPoint, model: Annotated[str, Option(help="For `train`.")] = "sto"
) -> None:
    """Run an entry point of MLproject, with the data that it needs."""
    from flowsieve.commands.entry_points import run_entry_point
    from flowsieve.commands.project import enter_project

    run_entry_point(enter_project(), entry_point, model)


def main() -> None:
    # So that `kill` unwinds like Ctrl-C: drafts are removed and runs are marked.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with console.plain_errors():
        app()
