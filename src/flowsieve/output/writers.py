"""Write results as CSV, TSV or Parquet. No text of a user's may run as a formula."""

import re
from typing import BinaryIO, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def spreadsheet_text(cell: str) -> str:
    return f"'{cell}" if re.match(_FORMULA_START, cell) else cell


def spreadsheet_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.match_substring_regex(column.unique(), _FORMULA_START)).as_py():
        return column
    is_formula = pc.match_substring_regex(column, _FORMULA_START)
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)


class Writer(Protocol):
    def write(self, results: pa.Table, source: str) -> None: ...

    def close(self) -> None: ...


class CsvWriter:
    def __init__(self, stream: BinaryIO, columns: pa.Schema, separator: str):
        self._stream, self._separator = stream, separator
        stream.write(separator.join(columns.names).encode() + b"\n")
        stream.flush()

    def write(self, results: pa.Table, source: str) -> None:
        for position, field in enumerate(results.schema):
            if field.type == pa.string():
                results = results.set_column(position, field, spreadsheet_column(results[position]))
        try:
            text = _csv(results, self._separator, "none")
        except pa.ArrowInvalid:  # Arrow quotes either all text or none, and some cell needs it.
            text = _csv(results, self._separator, "needed")
        self._stream.write(text)
        self._stream.flush()

    def close(self) -> None:
        self._stream.flush()


def _csv(results: pa.Table, separator: str, quoting: str) -> bytes:
    buffer = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=quoting
    )
    pyarrow.csv.write_csv(results, buffer, options)
    return bytes(buffer.getvalue())


class ParquetWriter:
    def __init__(self, stream: BinaryIO, columns: pa.Schema):
        self._writer = pq.ParquetWriter(stream, columns)

    def write(self, results: pa.Table, source: str) -> None:
        self._writer.write_table(results)

    def close(self) -> None:
        self._writer.close()


def table_writer(stream: BinaryIO, kind: str, columns: pa.Schema) -> Writer:
    if kind == "parquet":
        return ParquetWriter(stream, columns)
    return CsvWriter(stream, columns, "\t" if kind == "tsv" else ",")
