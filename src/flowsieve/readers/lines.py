"""Cut a byte stream into blocks of whole lines, within limits on size."""

import re
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import TypeVar

from flowsieve.errors import FlowsieveError

MAX_LINE_BYTES = 256 * 1024
MAX_UNPACKED_BYTES = 64 * 1024**3
BLOCK_BYTES = 4 * 1024**2
_Read = TypeVar("_Read")


def too_large(source: str) -> FlowsieveError:
    limit = MAX_UNPACKED_BYTES // 1024**3
    return FlowsieveError(f"{source}: unpacks to more than the limit of {limit} GiB. Split it.")


def line_blocks(source: str, stream: BufferedIOBase, live: bool) -> Iterator[bytes]:
    """Yield UTF-8 blocks that end in a line feed. A live stream yields lines as they arrive."""
    read = stream.read1 if live else stream.read
    rest, total, ending = b"", 0, b""
    while chunk := next_chunk(read, BLOCK_BYTES):
        total += len(chunk)
        if total > MAX_UNPACKED_BYTES:
            raise too_large(source)
        data = rest + chunk
        if not ending and b"\n" in data:
            ending = b"\n"
        elif not ending and re.search(rb"\r[^\r]", data):
            ending = b"\r"
        end = data.rfind(ending) + 1 if ending else 0
        _check_line_lengths(source, data, ending or b"\n")
        rest = data[end:]
        if end:
            yield clean_lines(data[:end], ending)
    if rest:
        yield clean_lines(rest + (ending or b"\n"), ending or b"\n")


def next_chunk(read: Callable[[int], _Read], size: int) -> _Read:
    try:
        return read(size)
    except OSError:
        raise
    except Exception as error:
        # Each decompressor has an error class of its own.
        raise OSError(str(error)) from error


def _check_line_lengths(source: str, data: bytes, ending: bytes) -> None:
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        start = data.rfind(ending, start, start + MAX_LINE_BYTES + 1) + 1
        if not start:
            raise FlowsieveError(
                f"{source}: has a line longer than the limit of {MAX_LINE_BYTES // 1024} KiB. "
                "Expected text with one flow a line."
            )


def clean_lines(block: bytes, ending: bytes = b"\n") -> bytes:
    block = block.replace(b"\r", b"" if ending == b"\n" else b"\n")
    if block.isascii():
        return block
    return block.decode("utf-8", errors="replace").replace("\ufeff", "").encode()
