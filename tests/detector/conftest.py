import io
import sys
from types import SimpleNamespace

import pytest

from flowsieve import Detector
from flowsieve.cli import app


@pytest.fixture(scope="session")
def detector(detector_folder):
    return Detector.load(detector_folder)


@pytest.fixture
def scan(detector, all_flows):
    """Twelve flows of one scan, each of which raises an alarm."""
    flows = all_flows[all_flows["Label"] == "PortScan"]
    flows = flows[detector.score(flows)["verdict"].to_numpy() == "PortScan"]
    return flows[:12].reset_index(drop=True).assign(Timestamp="2026-09-21 14:13:20")


class Trickle(io.BytesIO):
    """A pipe that gives one line at a time, and calls `between` before each."""

    def __init__(self, text, between):
        super().__init__(text.encode())
        self._between = between

    def read1(self, size=-1):
        self._between()
        return self.readline(size)


@pytest.fixture
def command(detector_folder, tmp_path, monkeypatch, capfd):
    """Run a command in this process and in an empty folder. `stream` is fed to it slowly."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stream=None, between=lambda: None, model=detector_folder):
        if stream is not None:
            pipe = Trickle(stream.to_csv(index=False), between)
            monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe, fileno=pipe.fileno))
        capfd.readouterr()
        app([*map(str, arguments), "--model", str(model)], standalone_mode=False)
        return capfd.readouterr()

    return call
