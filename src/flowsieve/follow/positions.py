"""How far a file has been read. It is known by its content, whatever its name or compression."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Protocol

from pydantic import BaseModel

from flowsieve.readers.lines import next_chunk
from flowsieve.readers.logs import Header

HEAD_BYTES, _TAIL_BYTES = 4096, 256
# For so long after a write, the next may follow at once.
BUSY_SECONDS = 1
# A file's inode, size and time of change, which a rename leaves as they are.
Signature = tuple[int, int, int]


class Position(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    # Where it was first seen, and where it was last.
    origin: str
    name: str
    inode: int = 0
    # In unpacked bytes.
    offset: int = 0
    # Digests of the first and the last bytes that were read.
    head: str = ""
    tail: str = ""
    # The files that hold nothing more of it, and when one was last there.
    files: list[Signature] = []
    last_seen: float = 0
    # What is needed to go on from the middle: a log's header, a capture's start, or a table's.
    header: Header | None = None
    preamble: bytes = b""
    columns: bytes = b""
    exporter: str | None = None
    date_order: str | None = None
    is_recognised: bool = False


class Take(Protocol):
    def __call__(self, position: Position, data: bytes, is_last: bool, is_busy: bool) -> int:
        """Read the whole records at the start of `data`, and give their number of bytes.

        After `is_last` nothing more comes, and with `is_busy` more may come at any moment.
        """


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


@dataclass
class Cursor:
    """A position, with the bytes that its digests are of."""

    position: Position
    head: bytes = b""
    tail: bytes = b""

    @property
    def is_past_the_end(self) -> bool:
        return len(self.tail) < min(self.position.offset, _TAIL_BYTES)

    def advance(self, read: bytes) -> None:
        position = self.position
        self.head = (self.head[: position.offset] + read[:HEAD_BYTES])[:HEAD_BYTES]
        self.tail = (self.tail + read[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        position.offset += len(read)
        position.head, position.tail = _digest(self.head), _digest(self.tail)


def find(
    positions: Iterable[Position], stream: BufferedIOBase, head: bytes, inode: int
) -> Cursor | None:
    """The farthest position in this content, with the stream moved there.

    A shorter copy of what was read is found too, and its stream is then at its end.
    """
    whole = _digest(head)
    alike = [
        one
        for one in positions
        if one.head == (whole if one.offset >= HEAD_BYTES else _digest(head[: one.offset]))
    ]
    for position in sorted(alike, key=lambda one: -one.offset):
        size = min(position.offset, _TAIL_BYTES)
        next_chunk(stream.seek, position.offset - size)
        tail = next_chunk(stream.read, size)
        if _digest(tail) == position.tail or (len(tail) < size and position.inode != inode):
            return Cursor(position, head, tail)
    return None
