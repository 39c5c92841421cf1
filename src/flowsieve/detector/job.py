"""`flowsieve score`: files in, results out, in bounded memory."""

import gzip
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa

from flowsieve import console
from flowsieve.detector.engine import Engine, Options, result_columns
from flowsieve.detector.summary import Summary
from flowsieve.detector.writers import CsvWriter, ParquetWriter, Writer
from flowsieve.errors import FlowsieveError, NoFlows
from flowsieve.files import replacing
from flowsieve.flows.inspection import no_flows
from flowsieve.flows.reader import STANDARD_INPUT

_FORMATS_BY_SUFFIX = {".parquet": "parquet", ".json": "eve", ".jsonl": "eve", ".eve": "eve"}


@dataclass(frozen=True)
class Output:
    path: Path | None = None
    format: str | None = None
    window_seconds: int = 60
    time_zone: str = "UTC"

    @property
    def kind(self) -> str:
        name = self.path.name.lower().removesuffix(".gz") if self.path else ""
        return self.format or _FORMATS_BY_SUFFIX.get(Path(name).suffix, "csv")


@contextmanager
def _opened(output: Output, live: bool) -> Iterator[BinaryIO]:
    path = output.path
    if path is None or str(path) == "-":
        if output.kind == "parquet" and sys.stdout.isatty():
            raise FlowsieveError("Parquet is not for a terminal. Name a file with -o.")
        yield sys.stdout.buffer
    elif (live and output.kind != "parquet") or (path.exists() and not path.is_file()):
        with path.open("wb") as stream:
            yield stream
    else:
        with replacing(path.resolve()) as draft, draft.open("wb") as stream:
            yield stream


def _packed(stream: BinaryIO, path: Path | None) -> AbstractContextManager[BinaryIO]:
    if path is None or path.suffix.lower() != ".gz":
        return nullcontext(stream)
    return cast(BinaryIO, gzip.GzipFile(path.name, "wb", 1, stream))


def _writer(
    stream: BinaryIO, output: Output, engine: Engine, columns: pa.Schema, live: bool
) -> Writer:
    if output.kind != "eve":
        return (ParquetWriter if output.kind == "parquet" else CsvWriter)(stream, columns)
    from flowsieve.detector.alerts import EveWriter

    if absent := [name for name in ("timestamp", "src_ip", "dst_ip") if name not in columns.names]:
        console.warn(
            f"the input has no {', '.join(absent)}. Alerts carry the time of scoring in place of "
            "a missing time, and are grouped by what there is."
        )
    return EveWriter(stream, engine.manifest, output.window_seconds, output.time_zone, live)


def score_files(
    engine: Engine, files: Sequence[Path], output: Output, options: Options, exporter: str | None
) -> None:
    out = output.path
    if out and out.exists() and any(file.exists() and file.samefile(out) for file in files):
        raise FlowsieveError(f"{out}: is also an input. Name another file with -o.")
    if engine.manifest.trained_on.simulated:
        console.warn(
            "this detector was trained on simulated flows, and knows nothing of real ones."
        )
    layouts, tables = engine.reader(exporter, console.warn).open_all(files)
    columns = result_columns(layouts, options, with_file=len(files) > 1 or len(layouts) > 1)
    if options.allow and not {"src_ip", "dst_ip"} & set(columns.names):
        console.warn("the input has no addresses, so --allow matches nothing.")

    summary, live = Summary(engine.manifest.classes), STANDARD_INPUT in files
    shares_screen = out is None and sys.stdout.isatty()
    with (
        _opened(output, live) as file,
        _packed(file, out) as stream,
        closing(_writer(stream, output, engine, columns, live)) as writer,
        console.progress("Scoring", None, hidden=live or shares_screen) as update,
    ):
        for table in tables:
            for batch, results in engine.score(table, columns, options, console.warn):
                writer.write(results, table.name)
                summary.add(batch, results)
                update(0, f"{summary.flows:,} flows")
            summary.end_table(table)
            if not table.rows:
                console.warn(str(no_flows(table)))
        if not summary.flows:
            raise NoFlows("no flows to score.")
    for line in summary.lines():
        console.say(line)
