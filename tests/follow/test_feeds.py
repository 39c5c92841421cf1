import bz2
import gzip
import os
import random
import shutil
import time

import pytest

from flowsieve.connections.sources import Unrecognised
from flowsieve.follow import feeds
from flowsieve.follow.feeds import Feeds
from flowsieve.follow.positions import Position


class Reader:
    """Takes whole lines, as the intake does."""

    def __init__(self, *paths):
        self.paths, self.began = paths, time.time() - 1
        self.lines, self.warnings = [], []
        self._start([])

    def _start(self, positions):
        self.feeds = Feeds(
            self.paths, self._take, self.warnings.append, lambda path: False, positions, self.began
        )

    def _take(self, position, data, is_last, is_busy):
        if data.startswith(b"notes"):
            raise Unrecognised(f"{position.name}: is no log.")
        end = len(data) if is_last else data.rfind(b"\n") + 1
        self.lines += data[:end].decode().splitlines()
        return end

    def read(self):
        list(self.feeds.read())
        return self.lines

    def restart(self):
        for descriptor, _ in self.feeds._held.values():
            os.close(descriptor)
        self._start(
            [Position.model_validate_json(one.model_dump_json()) for one in self.feeds.positions]
        )


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def rename(log, old):
    log.rename(old)


def copy_and_truncate(log, old):
    shutil.copy(log, old)
    log.write_bytes(b"")


def compress(log, old):
    old.with_name(f"{old.name}.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


def compress_and_keep(log, old):
    log.rename(old)
    old.with_name(f"{old.name}.bz2").write_bytes(bz2.compress(old.read_bytes()))


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_each_line_is_read_once_through_rotations_and_restarts(
    seed, is_named, tmp_path, monkeypatch
):
    rng, log, written = random.Random(seed), tmp_path / "conn.log", []
    monkeypatch.setattr(feeds, "BLOCK_BYTES", rng.choice([100, 5000]))
    log.touch()
    reader = Reader(log if is_named else tmp_path)
    for step in range(40):
        lines = [f"{step} {at} {rng.random()}" for at in range(rng.choice([0, 1, 3, 300]))]
        text, written = "".join(f"{line}\n" for line in lines), written + lines
        cut = rng.randrange(len(text) + 1)
        for part in (text[:cut], text[cut:]):
            append(log, part)
            rng.choice([reader.read, reader.read, reader.restart, lambda: None])()
        if rng.random() < 0.3:
            rotate = rng.choice([rename, copy_and_truncate, compress, compress_and_keep])
            rotate(log, tmp_path / f"conn.log.{step}")
    assert sorted(reader.read()) == sorted(written)
    assert [one for one in reader.warnings if "No such file" not in one] == []


def test_the_last_lines_of_a_file_that_was_moved_away_are_read(tmp_path):
    log = tmp_path / "current/conn.log"
    log.parent.mkdir()
    append(log, "one\n")
    reader = Reader(log.parent)
    reader.read()
    append(log, "two\n")
    log.rename(tmp_path / "archived")
    append(log, "three\n")
    assert sorted(reader.read()) == ["one", "three", "two"]


def test_a_truncation_without_a_copy_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "_PACKING", -1)
    append(log := tmp_path / "conn.log", "one\ntwo\n")
    reader = Reader(log)
    reader.read()
    log.write_text("three\n")
    assert reader.read() == ["one", "two", "three"]
    assert ["truncated or replaced" in one for one in reader.warnings] == [True]


def test_old_rotations_of_a_named_file_are_not_read(tmp_path):
    append(old := tmp_path / "conn.log.1", "old\n")
    os.utime(old, (0, 0))
    append(tmp_path / "conn.log", "new\n")
    assert Reader(tmp_path / "conn.log").read() == ["new"]
    assert Reader(tmp_path).read() == ["old", "new"]


def test_a_bad_file_is_reported_once_and_stops_no_other(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"cut\n" * 10)[:-12])
    for name, text in {
        "dns.1.log": "notes\n",
        "dns.2.log": "notes 2\n",
        "e": "",
        "z": "good\nhal",
    }.items():
        append(tmp_path / name, text)
    for path in tmp_path.iterdir():
        os.utime(path, (1, 1))
    reader = Reader(tmp_path)
    assert reader.read() == ["good"]
    append(tmp_path / "z", "f\n")
    assert reader.read() == ["good", "half"]
    causes = ["a.gz: is damaged", "dns.1.log: is no log", "z: ends in half a record"]
    assert [cause in one for cause, one in zip(causes, reader.warnings, strict=True)] == [True] * 3
    assert reader.feeds.left_out == {str(tmp_path / "a.gz")}
