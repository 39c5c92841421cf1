"""Get at the bytes in compressed files, archives and workbooks."""

import csv
import gzip
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from flowsieve.capture.pcap import is_capture
from flowsieve.errors import FlowsieveError
from flowsieve.readers.lines import MAX_UNPACKED_BYTES, line_blocks, next_chunk, too_large

STANDARD_INPUT = Path("-")
_COMPRESSIONS = ("", ".gz", ".bz2", ".xz", ".zst")
_TABLE_SUFFIXES = tuple(text + packed for text in (".csv", ".tsv") for packed in _COMPRESSIONS)
TEXT_SUFFIXES = (*_TABLE_SUFFIXES, *(f".txt{packed}" for packed in _COMPRESSIONS))
_GZIP = b"\x1f\x8b"
_SHEET_ROWS_A_BLOCK = 8_000


class Part(NamedTuple):
    """A member of an archive or a sheet of a workbook."""

    name: str
    # None for what is no text.
    blocks: Iterator[bytes] | None
    may_be_notes: bool = False


def printable(path: Path | str) -> str:
    """A file's name as text, even where its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts)


def unpacked(file: IO[bytes]) -> io.BufferedReader:
    # Imported here, like calamine, because the served model has neither and opens no file.
    from xopen import xopen

    # Without threads it starts no program and holds nothing but `file`, which the caller closes.
    return cast(io.BufferedReader, xopen(file, "rb", threads=0))


def unpacked_whole(file: IO[bytes]) -> io.BufferedReader:
    """xopen's faster gzip would lose the last packets of a capture that is cut off."""
    head = cast(io.BufferedReader, file).peek(4)
    with suppress(zlib.error):
        head = zlib.decompressobj(wbits=31).decompress(head, 4) if head[:2] == _GZIP else b""
    return cast(
        io.BufferedReader, gzip.GzipFile(fileobj=file) if is_capture(head) else unpacked(file)
    )


@contextmanager
def opened(path: Path) -> Iterator[tuple[io.BufferedReader, bool]]:
    """The unpacked bytes of a file or of standard input, and whether they are a capture."""
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        stream = unpacked_whole(file)
        yield stream, is_capture(next_chunk(stream.peek, 4))


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else printable(path)


def is_live(path: Path) -> bool:
    """Whether more may come later, and nothing can be read twice."""
    return path == STANDARD_INPUT or not path.is_file()


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise too_large(printable(path))
        yield archive


def members(path: Path) -> Iterator[Part]:
    with _archive(path) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            name = member.filename
            if member.is_dir() or name.startswith("__MACOSX/"):
                continue
            if is_hidden(name) or not name.lower().endswith(TEXT_SUFFIXES):
                yield Part(name, None)
            elif member.flag_bits & 1:
                raise FlowsieveError(
                    f"{printable(path)}: the archive is encrypted. Unpack it first."
                )
            else:
                with archive.open(member) as file:
                    blocks = line_blocks(f"{printable(path)}:{name}", unpacked(file), live=False)
                    yield Part(name, blocks, not name.lower().endswith(_TABLE_SUFFIXES))


def sheets(path: Path) -> Iterator[Part]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        # A workbook is an archive, and has the same limit.
        with _archive(path), path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            yield Part(name, _as_csv(iter(rows)), may_be_notes=True)
    except CalamineError as error:
        raise OSError(str(error)) from error


def _as_csv(rows: Iterator[Sequence[object]]) -> Iterator[bytes]:
    """As text, so that a sheet's titles, totals and typed-in numbers are read like a CSV's."""
    while block := list(islice(rows, _SHEET_ROWS_A_BLOCK)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in block)
        yield text.getvalue().encode()


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(cell).splitlines())
