"""Find what is new in files and folders, through renames, truncation and compression.

They are polled, because notifications are lost on network file systems and between runs.
"""

import io
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from flowsieve.connections.sources import Unrecognised, files_inside, in_natural_order
from flowsieve.errors import FlowsieveError
from flowsieve.follow.positions import HEAD_BYTES, Cursor, Position, Signature, Take, find
from flowsieve.readers.containers import printable, unpacked
from flowsieve.readers.lines import BLOCK_BYTES, next_chunk
from flowsieve.readers.reader import NamingFaults

# Seconds after its last change in which a file's writer may be at work, or may well return.
_BUSY, _PACKING, _RECENT = 1, 10, 60
_REMEMBERED_SECONDS = 86_400
_MAX_HELD = 200


def _is_rotation(name: str, of: str) -> bool:
    """As conn.log.1, conn.log.gz and conn.2030-01-31.log are of conn.log."""
    named = "|".join(map(re.escape, (of, os.path.splitext(of)[0])))
    return bool(re.fullmatch(rf"({named})([._-]\d.*|\.old|\.gz|\.bz2|\.xz|\.zst)", name))


class _File(NamedTuple):
    path: Path
    status: os.stat_result
    # Otherwise it is read only if it goes on from a known position.
    is_wanted: bool = True
    # It has left the watched places, and only its descriptor still reaches it.
    is_gone: bool = False

    @property
    def signature(self) -> Signature:
        return self.status.st_ino, self.status.st_size, self.status.st_mtime_ns

    @property
    def age(self) -> float:
        return abs(time.time() - self.status.st_mtime)


@dataclass
class Feeds:
    paths: Sequence[Path]
    take: Take
    warn: Callable[[str], None]
    # The output and its like.
    is_own: Callable[[Path], bool]
    positions: list[Position]
    # When the first run began. Older rotations of a named file are not asked for.
    began: float
    # Take every file as finished.
    once: bool = False
    # The bytes that wait, the files that could not be read, and whether read ones went out of reach.
    behind: int = 0
    left_out: set[str] = field(default_factory=set)
    has_lost_sight: bool = False

    def __post_init__(self) -> None:
        self._held: dict[int, tuple[int, Path]] = {}
        self._passed: set[Signature] = set()
        self._refused: dict[int, bytes] = {}
        self._unknown_stems: set[str] = set()

    def read(self) -> Iterator[None]:
        """One round, oldest file first. It pauses wherever the positions may be saved."""
        files = self._with_those_gone({one.status.st_ino: one for one in self._listed()})
        waiting = self._not_done(files)
        waiting.sort(key=lambda one: (one.status.st_mtime_ns, in_natural_order(one.path)))
        self.behind = 0
        known = {one.inode: one.offset for one in self.positions}
        unread = [max(one.status.st_size - known.get(one.status.st_ino, 0), 0) for one in waiting]
        self.behind = sum(unread)
        for file, size in zip(waiting, unread, strict=True):
            after = self.behind - size
            try:
                with NamingFaults(printable(file.path)):
                    for count in self._read(file):
                        self.behind = max(self.behind - count, after)
                        yield
            except FlowsieveError as error:
                self._leave_out(file, error)
            self.behind = after
        self._warn_of_replaced()

    def _listed(self) -> Iterator[_File]:
        def report(error: OSError) -> None:
            self.warn(f"{printable(error.filename)}: {error.strerror}. It is tried again and again.")

        for path in self.paths:
            is_folder = os.path.isdir(path)
            if not is_folder:
                yield from self._rotations(path)
            for one in files_inside(path, report) if is_folder else [path]:
                try:
                    if stat.S_ISREG((status := one.stat()).st_mode) and not self.is_own(one):
                        yield _File(one, status)
                except OSError as error:
                    if not (is_folder and isinstance(error, FileNotFoundError)):
                        report(error)

    def _rotations(self, path: Path) -> Iterator[_File]:
        inodes = {one.inode for one in self.positions}
        with suppress(OSError), os.scandir(path.parent) as entries:
            for entry in entries:
                other = Path(entry.path)
                is_alike = entry.name.startswith(path.stem) or entry.inode() in inodes
                if is_alike and other not in self.paths and not self.is_own(other):
                    with suppress(OSError):
                        if stat.S_ISREG((status := entry.stat()).st_mode):
                            is_new = status.st_mtime > self.began and _is_rotation(entry.name, path.name)
                            yield _File(other, status, is_new or status.st_ino in self._held)

    def _with_those_gone(self, files: dict[int, _File]) -> list[_File]:
        """Live files are held open, so that their last lines can be read wherever they go."""
        for inode, (descriptor, path) in list(self._held.items()):
            status = os.fstat(descriptor)
            if inode not in files:
                files[inode], self.has_lost_sight = _File(path, status, is_gone=True), True
            is_named = files[inode].path in self.paths and not files[inode].is_gone
            if time.time() - status.st_ctime > _RECENT and not is_named:
                if files[inode].signature in self._passed or self._is_done(files[inode]):
                    os.close(self._held.pop(inode)[0])
        for inode, file in files.items():
            is_live = file.path in self.paths or file.age < _RECENT
            is_new = inode not in self._held and file.is_wanted and not file.is_gone
            if is_live and is_new and len(self._held) < _MAX_HELD:
                with suppress(OSError):
                    self._held[inode] = os.open(file.path, os.O_RDONLY), file.path
        return list(files.values())

    def _is_done(self, file: _File) -> bool:
        return any(file.signature in position.files for position in self.positions)

    def _not_done(self, files: list[_File]) -> list[_File]:
        """Also notes where each position now is, and forgets those whose files are long gone."""
        present, now = {one.signature: one for one in files}, time.time()
        self._passed &= present.keys()
        self._refused = {at: self._refused[at] for at, _, _ in present if at in self._refused}
        self._unseen = list(self.positions)
        done = set(self._passed)
        for position in self.positions:
            position.files = [one for one in position.files if one in present]
            done.update(position.files)
            if position.files:
                position.last_seen = now
        return [one for one in files if one.signature not in done]
