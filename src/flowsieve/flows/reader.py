"""Open a file, an archive, standard input or a DataFrame as tables of flows."""

import gzip
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from io import BufferedIOBase
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import cast

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from flowsieve.errors import FlowsieveError, NoFlows
from flowsieve.flows.delimited import DelimitedText
from flowsieve.flows.frames import ROWS_A_PIECE, Frames, slices
from flowsieve.flows.layouts import Layout
from flowsieve.flows.lines import MAX_UNPACKED_BYTES, line_blocks, too_large
from flowsieve.flows.schemas import Hints, Schema
from flowsieve.flows.table import FlowTable, Parser

STANDARD_INPUT = Path("-")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, *(f"{suffix}.gz" for suffix in TEXT_SUFFIXES), ".parquet", ".zip")


@dataclass(frozen=True)
class _NamingFaults:
    """Turns the faults of reading a file into an error that names it."""

    source: str

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError) and error.strerror:
            raise FlowsieveError(f"{self.source}: {error.strerror}.") from None
        broken = OSError | EOFError | zlib.error | zipfile.BadZipFile | pa.ArrowInvalid
        if isinstance(error, broken | NotImplementedError):
            raise FlowsieveError(f"{self.source}: is damaged or incomplete ({error}).") from None


@dataclass(frozen=True)
class Reader:
    # The schema that every table must fit. None takes it from each table's header.
    schema: Schema | None = None
    hints: Hints = field(default_factory=Hints)
    exporter: str | None = None
    # Gets one message for each garbled line.
    report: Callable[[str], None] = lambda message: None

    def frame(self, frame: pd.DataFrame, name: str = "the DataFrame") -> FlowTable:
        parser = Frames(name, slices(frame), self.schema, self.hints)
        is_long = len(frame) > ROWS_A_PIECE
        return FlowTable(name, parser, self.exporter, self.report, unit="row", read_ahead=is_long)

    def tables(self, path: Path) -> Iterator[FlowTable]:
        """The tables in a file. Each must be read before the next is asked for."""
        name, suffix = str(path), path.suffix.lower()
        with _NamingFaults(name):
            if path == STANDARD_INPUT:
                yield self._text("standard input", sys.stdin.buffer, is_file=False, live=True)
            elif suffix == ".zip":
                yield from self._members(path)
            elif suffix == ".parquet":
                with pa.OSFile(name) as file:
                    parser = Frames(name, _parquet_frames(file), self.schema, self.hints)
                    yield self._table(name, parser, "row", read_ahead=True)
            else:
                with gzip.open(path) if suffix == ".gz" else path.open("rb") as stream:
                    yield self._text(name, stream, is_file=path.is_file())

    def layouts(self, path: Path) -> list[Layout]:
        """Check a file's headers without reading its rows."""
        return [table.layout for table in self.tables(path)]

    def open_all(self, paths: Sequence[Path]) -> tuple[list[Layout], Iterator[FlowTable]]:
        """Check every header first, then give the tables. An empty file is only reported."""
        layouts: list[Layout] = []
        sources: list[Iterator[FlowTable]] = []
        for path in paths:
            tables = self.tables(path)
            try:
                if path != STANDARD_INPUT and path.is_file():
                    layouts += self.layouts(path)
                else:
                    # A pipe can be read only once, so it stays open.
                    first = next(tables)
                    layouts.append(first.layout)
                    tables = chain([first], tables)
            except NoFlows as error:
                self.report(str(error))
            else:
                sources.append(tables)
        return layouts, chain.from_iterable(sources)

    def _text(self, name: str, stream: object, is_file: bool, live: bool = False) -> FlowTable:
        blocks = line_blocks(name, cast(BufferedIOBase, stream), live)
        parser = DelimitedText(name, blocks, self.schema, self.hints)
        # A thread that waits on a pipe would keep the program from ending.
        return self._table(name, parser, "line", read_ahead=is_file)

    def _table(self, name: str, parser: Parser, unit: str, read_ahead: bool) -> FlowTable:
        guard = _NamingFaults(name)
        return FlowTable(
            name, parser, self.exporter, self.report, unit=unit, guard=guard, read_ahead=read_ahead
        )

    def _members(self, path: Path) -> Iterator[FlowTable]:
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in sorted(archive.infolist(), key=lambda member: member.filename)
                if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
            ]
            # Beside CSV files, a text file is a readme.
            members = _ending_in(members, (".csv", ".tsv")) or _ending_in(members, (".txt",))
            if not members:
                raise FlowsieveError(f"{path}: the archive holds no CSV file.")
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise too_large(str(path))
            for member in members:
                if member.flag_bits & 1:
                    raise FlowsieveError(f"{path}: the archive is encrypted. Unpack it first.")
                with archive.open(member) as stream:
                    yield self._text(f"{path}:{member.filename}", stream, is_file=True)


def _ending_in(members: list[zipfile.ZipInfo], suffixes: tuple[str, ...]) -> list[zipfile.ZipInfo]:
    return [member for member in members if member.filename.lower().endswith(suffixes)]


def _parquet_frames(file: object) -> Iterator[pd.DataFrame]:
    parquet = pq.ParquetFile(file, pre_buffer=False)
    if parquet.metadata.num_rows == 0:
        yield parquet.schema_arrow.empty_table().to_pandas(ignore_metadata=True)
    for batch in parquet.iter_batches(ROWS_A_PIECE):
        yield batch.to_pandas(ignore_metadata=True)
