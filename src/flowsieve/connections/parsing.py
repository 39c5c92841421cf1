"""Cut a log's text into tables that hold the wanted columns, under the names of `field_key`."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

from flowsieve.connections.fields import Source
from flowsieve.errors import FlowsieveError
from flowsieve.readers.delimited import copied
from flowsieve.readers.lines import MAX_LINE_BYTES
from flowsieve.readers.logs import Header, field_key, find_header, tool_of
from flowsieve.readers.table import CUT_OFF

# Zeek's comments, nfdump's summary, and a spreadsheet's empty rows and total.
_NO_RECORD = re.compile(
    rb'^(?:"?#.*|Summary\b.*|flows\W+bytes\W.*(?:\n[\d,;\t|"]+)?|No matching flows.*|[ ,;\t|"]*'
    rb'|"?(?i:total)\b.*)\n',
    re.MULTILINE,
)
_TIMES = ("ts", "firstseen", "first", "starttime", "start")
_SAMPLED_LINES = 50


def _is_plain(block: bytes) -> bool:
    return b"#" not in block or not re.search(rb'(?m)^"?#', block)


class _Delimited:
    def __init__(self, header: Header, names: Sequence[str], source: Source):
        self._header, self._wanted, self._source = header, set(map(field_key, names)), source

    def tables(self, block: bytes) -> Iterator[pa.Table]:
        if block and _is_plain(block) and (table := self._clean_table(block)):
            yield table
            return
        # Logs that were joined have a header for each part.
        for part in filter(None, re.split(rb'(?m)^(?="?#fields)', block)):
            if part.startswith((b"#fields", b'"#fields')):
                self._take_header(part.partition(b"\n")[0].decode())
            yield from self._rough_tables(part)

    def _take_header(self, line: str) -> None:
        header = find_header([line])
        if not header or header.tool != self._header.tool:
            raise FlowsieveError(f"{self._source.name}: goes on as another kind of log. Split it.")
        self._header = self._source.header = header

    def _clean_table(self, block: bytes) -> pa.Table | None:
        header = self._header
        if header.form == "delimited":
            with suppress(pa.ArrowInvalid):
                table = self._read(block, header.separator, len(header.names))
                # An empty row, a total or a second header has no time.
                times = next((table[key] for key in table.column_names if key in _TIMES), table[0])
                is_timed = pc.ascii_is_decimal(pc.utf8_slice_codeunits(times, 0, 1))
                if pc.all(is_timed, skip_nulls=False).as_py():
                    return table
        return None

    def _rough_tables(self, block: bytes) -> Iterator[pa.Table]:
        block = _NO_RECORD.sub(b"", block)
        if table := self._clean_table(block):
            yield table
            return
        rows: list[list[str]] = []
        names = self._header.names
        for line in block.decode().split("\n")[:-1]:
            if line.lstrip('" ')[:1].isalpha() and tool_of(re.split(r"[\s,;|]", line)):
                yield self._table(rows)
                self._take_header(line)
                rows, names = [], self._header.names
                continue
            cells = self._cells(line, names)
            # A separator at the end of a line, or of the header, adds no cell.
            if not any(cells[len(names) :]) and not any(names[len(cells) :]):
                rows.append((cells + [""] * len(names))[: len(names)])
            else:
                self._source.set_aside(CUT_OFF, 1, line)
        yield self._table(rows)

    def _cells(self, line: str, names: list[str]) -> list[str]:
        if self._header.form == "aligned":
            return self._aligned_cells(line, names)
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=self._header.separator, skipinitialspace=True))
        return []

    def _aligned_cells(self, line: str, names: list[str]) -> list[str]:
        """Argus pads with spaces, has spaces in its flags, and joins address and port with a dot."""
        if flags := re.search(r" +Flgs", self._header.line):
            line = f"{line[: flags.start()]} - {line[flags.end() :]}"
        words, cells = line.split()[::-1], list[str]()
        for name, before in zip(map(field_key, names), ["", *map(field_key, names)], strict=False):
            if name in ("sport", "dport") and before.endswith("addr") and cells:
                has_port = cells[-1].count(".") > (0 if ":" in cells[-1] else 3)
                cells[-1:] = cells[-1].rsplit(".", 1) if has_port else [cells[-1], ""]
            elif words:
                cells.append(words.pop())
        return cells + words

    def _positions(self) -> dict[str, int]:
        keys = [field_key(name) for name in self._header.names]
        return {key: keys.index(key) for key in keys if key in self._wanted}

    def _table(self, rows: list[list[str]]) -> pa.Table:
        def column(at: int) -> pa.Array:
            cells = (row[at].strip() for row in rows)
            return pa.array([None if cell in ("", "-") else cell for cell in cells], pa.string())

        return pa.table({key: column(at) for key, at in self._positions().items()})

    def _read(self, block: bytes, separator: str, width: int) -> pa.Table:
        positions, names = self._positions(), [str(at) for at in range(width)]
        included = [names[at] for at in positions.values()]
        table = pyarrow.csv.read_csv(
            copied(block),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(block) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=included,
                column_types=dict.fromkeys(included, pa.string()),
                null_values=["", "-"],
                strings_can_be_null=True,
            ),
        )
        # A stray quotation mark would swallow the lines after it.
        if b'"' in block and len(table) != block.count(b"\n"):
            raise pa.ArrowInvalid
        return table.rename_columns(list(positions))


def _flattened(
    record: Mapping[str, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in record.items():
        if isinstance(value, dict) and len(path) < 2:
            yield from _flattened(value, (*path, name))
        elif isinstance(value, str | int | float):
            yield (*path, name), value


def _path_key(path: tuple[str, ...]) -> str:
    # AWS Network Firewall wraps Suricata's events.
    return field_key("".join(path[1:] if path[0] == "event" else path))


def _record(line: bytes) -> dict[tuple[str, ...], Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(line), dict):
            return dict(_flattened(found))
    return None


def _struct(types: Mapping[tuple[str, ...], pa.DataType]) -> list[pa.Field]:
    inner = {
        name: {path[1:]: kind for path, kind in types.items() if path[0] == name and path[1:]}
        for name, *_ in types
    }
    return [
        pa.field(name, pa.struct(_struct(own)) if own else types[name,])
        for name, own in inner.items()
    ]


class _Json:
    """Arrow needs each field's name and type beforehand, so they are learnt as they turn up."""

    def __init__(self, header: Header, names: Sequence[str], source: Source):
        self._header, self._wanted, self._source = header, set(map(field_key, names)), source
        self._names = names
        self._types: dict[tuple[str, ...], pa.DataType] = {}
        self._rest = ""

    def tables(self, block: bytes) -> Iterator[pa.Table]:
        """An empty block marks the end."""
        if self._header.form == "objects":
            block = "".join(self._one_a_line(self._rest + block.decode(), not block)).encode()
        if block.strip():
            yield self._clean_table(block) or self._rough_table(block)

    def _one_a_line(self, text: str, is_last: bool) -> Iterator[str]:
        decoder, end, self._rest = json.JSONDecoder(), 0, ""
        while (start := text.find("{", end)) >= 0:
            try:
                end = decoder.raw_decode(text, start)[1]
                yield text[start:end].replace("\n", " ") + "\n"
            except (ValueError, RecursionError):
                if not is_last and len(text) - start < MAX_LINE_BYTES:
                    self._rest = text[start:]
                    return
                end = start + 1
                self._source.set_aside(CUT_OFF, 1, " ".join(text[start : start + 80].split()))

    def _learn(self, block: bytes) -> None:
        """Look at the first lines, and at a line for each wanted field that is still unseen."""
        lines, seen = block.split(b"\n", _SAMPLED_LINES)[:-1], set(map(_path_key, self._types))
        for name in (name for name in self._names if field_key(name) not in seen):
            pattern = r'"\s*:\s*\{[^{}]*"'.join(map(re.escape, name.split("/")))
            if found := re.search(f'"{pattern}"\\s*:'.encode(), block):
                start = block.rfind(b"\n", 0, found.start()) + 1
                lines.append(block[start : block.index(b"\n", start)])
        for line in lines:
            for path, value in (_record(line) or {}).items():
                if path not in self._types and _path_key(path) in self._wanted:
                    self._types[path] = pa.string() if isinstance(value, str) else pa.float64()

    def _clean_table(self, block: bytes) -> pa.Table | None:
        self._learn(block)
        options = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(_struct(self._types)), unexpected_field_behavior="ignore"
        )
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(copied(block), reading, options).flatten().flatten()
            keys = [
                _path_key(tuple(re.split(r"(?<=^event)\.", name))) for name in table.column_names
            ]
            if len(set(keys)) == len(keys):
                return table.rename_columns(keys)
        return None

    def _rough_table(self, block: bytes) -> pa.Table:
        rows = []
        for line in filter(bytes.strip, block.split(b"\n")):
            if (record := _record(line)) is None:
                self._source.set_aside(CUT_OFF, 1, line.decode())
            else:
                rows.append(
                    {_path_key(path): ascii(str(value))[1:-1] for path, value in record.items()}
                )
        present = self._wanted & set().union(*rows)
        return pa.Table.from_pylist(rows, pa.schema([(key, pa.string()) for key in present]))


def log_tables(
    header: Header, blocks: Iterator[bytes], names: Sequence[str], source: Source
) -> Iterator[pa.Table]:
    """`names` are spelt as the tool does, with a slash for a field inside a JSON object."""
    parser = (_Json if header.form in ("json", "objects") else _Delimited)(header, names, source)
    for block in chain(filter(None, blocks), [b""]):
        yield from filter(len, parser.tables(block))
