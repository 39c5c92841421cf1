"""Open a file, an archive, standard input or a DataFrame as tables of flows."""

import os
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from flowsieve.errors import FlowsieveError, NoFlows, some
from flowsieve.flows.schemas import Hints, Schema
from flowsieve.readers.containers import (
    TEXT_SUFFIXES,
    Part,
    members,
    printable,
    sheets,
    text_blocks,
)
from flowsieve.readers.delimited import DelimitedText
from flowsieve.readers.frames import ROWS_A_PIECE, Frames, UserFrame
from flowsieve.readers.layouts import Layout
from flowsieve.readers.table import FlowTable, Parser

STANDARD_INPUT = Path("-")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_CONTAINERS = {".zip": members, ".xlsx": sheets}
SUFFIXES = (*TEXT_SUFFIXES, *_PARQUET_SUFFIXES, *_CONTAINERS)


@dataclass(frozen=True)
class _NamingFaults:
    """Turns the faults of reading a file into an error that names it."""

    source: str

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError) and error.strerror:
            raise FlowsieveError(f"{self.source}: {error.strerror}.") from None
        broken = OSError | EOFError | zipfile.BadZipFile | pa.ArrowInvalid
        if isinstance(error, broken | NotImplementedError):
            raise FlowsieveError(f"{self.source}: is damaged or incomplete ({error}).") from None


@dataclass(frozen=True)
class Reader:
    # The schema that every table must fit. None takes it from each table's header.
    schema: Schema | None = None
    hints: Hints = field(default_factory=Hints)
    exporter: str | None = None
    # Gets one message for each garbled line, and for whatever else is left out or in doubt.
    report: Callable[[str], None] = lambda message: None

    def frame(self, frame: pd.DataFrame, name: str = "the DataFrame") -> FlowTable:
        parser = UserFrame(name, frame, self.schema, self.hints)
        is_long = len(frame) > ROWS_A_PIECE
        return FlowTable(name, parser, self.exporter, self.report, unit="row", read_ahead=is_long)

    def tables(self, path: Path) -> Iterator[FlowTable]:
        """The tables in a file. Each must be read before the next is asked for."""
        name, suffix = printable(path), path.suffix.lower()
        with _NamingFaults(name):
            if path == STANDARD_INPUT:
                name = "standard input"
                yield self._text(name, text_blocks(name, sys.stdin.buffer, live=True), False)
            elif suffix in _CONTAINERS:
                yield from self._parts(name, _CONTAINERS[suffix](path))
            elif suffix in _PARQUET_SUFFIXES:
                with pa.OSFile(os.fsencode(path)) as file:
                    parser = Frames(name, _parquet_frames(file), self.schema, self.hints)
                    yield self._table(name, parser, "row", read_ahead=True)
            else:
                with path.open("rb") as stream:
                    yield self._text(name, text_blocks(name, stream), path.is_file())

    def layouts(self, path: Path) -> list[Layout]:
        """Check a file's headers without reading its rows."""
        # What there is to report is reported when the rows are read.
        return [table.layout for table in replace(self, report=lambda _: None).tables(path)]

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

    def _text(self, name: str, blocks: Iterator[bytes], is_file: bool) -> FlowTable:
        parser = DelimitedText(name, blocks, self.schema, self.hints)
        # A thread that waits on a pipe would keep the program from ending.
        return self._table(name, parser, "line", read_ahead=is_file)

    def _table(self, name: str, parser: Parser, unit: str, read_ahead: bool) -> FlowTable:
        guard = _NamingFaults(name)
        return FlowTable(
            name, parser, self.exporter, self.report, unit=unit, guard=guard, read_ahead=read_ahead
        )

    def _parts(self, name: str, parts: Iterator[Part]) -> Iterator[FlowTable]:
        """The tables in an archive or workbook. Every other part is named."""
        has_table, others = False, []
        faults: list[FlowsieveError] = []
        for part in parts:
            if part.blocks is None:
                others.append(part.name)
                continue
            try:
                table = self._text(f"{name}:{part.name}", part.blocks, is_file=True)
            except FlowsieveError as error:
                if not (part.may_be_notes or isinstance(error, NoFlows)):
                    raise
                faults.append(error)
            else:
                has_table = True
                yield table
        if not has_table:
            if unreadable := [fault for fault in faults if not isinstance(fault, NoFlows)]:
                raise unreadable[0]
            if faults and not others:
                raise NoFlows(f"{name}: no flows: all that it holds is empty.")
            raise FlowsieveError(
                f"{name}: holds no CSV file with flows (found {some(others) or 'nothing'})."
            )
        for fault in faults:
            self.report(f"left out {fault}")
        for other in others:
            self.report(f"left out {name}:{other}: it is hidden, or no CSV file.")


def _parquet_frames(file: object) -> Iterator[pd.DataFrame]:
    parquet = pq.ParquetFile(file, pre_buffer=False)
    if parquet.metadata.num_rows == 0:
        yield parquet.schema_arrow.empty_table().to_pandas(ignore_metadata=True)
    for batch in parquet.iter_batches(ROWS_A_PIECE):
        yield batch.to_pandas(ignore_metadata=True)
