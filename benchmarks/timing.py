"""Measure time and memory, and print comparisons."""

import time
from contextlib import suppress
from subprocess import DEVNULL
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import psutil

from flowsieve import console
from flowsieve.errors import FlowsieveError


class Cost(NamedTuple):
    seconds: float
    gigabytes: float | None = None

    def __str__(self):
        shown = f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{self.seconds * 1e3:.3g} ms"
        return shown + (f", {self.gigabytes:.2f} GB" if self.gigabytes else "")


def race(*works, rounds=3):
    """Each one's fastest call. They take turns, so that a busy spell slows all of them."""
    seconds = np.empty((rounds, len(works)))
    for number, at in np.ndindex(seconds.shape):
        started = time.perf_counter()
        works[at]()
        seconds[number, at] = time.perf_counter() - started
    return [Cost(fastest) for fastest in seconds.min(axis=0)]


def command_cost(*command, cwd=None, family=False, statuses=(0,)):
    """A command's time, start included, and its peak memory, alone or with its `family`."""
    started, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as said:
        process = psutil.Popen(
            [str(part) for part in command], cwd=cwd, stdout=DEVNULL, stderr=said
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                members = [process, *(process.children(recursive=True) if family else ())]
                peak = max(peak, sum(member.memory_info().rss for member in members))
            time.sleep(0.1 if family else 0.02)
        if process.returncode not in statuses:
            said.seek(0)
            raise FlowsieveError(f"{command[0]} failed:\n{said.read()}")
    return Cost(time.perf_counter() - started, peak / 1e9)


def show_comparisons(rows):
    """Each row holds the work, the peer's name, our cost and the peer's."""
    console.show_table(
        ["work", "peer", "ours", "the peer's", "times as fast"],
        [
            [work, name, str(ours), str(peer), f"{peer.seconds / ours.seconds:.2f}"]
            for work, name, ours, peer in rows
        ],
        stdout=True,
        left=2,
    )
