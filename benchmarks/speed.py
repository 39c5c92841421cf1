"""Speed and memory against peers, as ratios within one run: python benchmarks/speed.py [NAME...]

Needs a project after `dvc repro register`. Large inputs are its training rows repeated with
jitter, so they measure time and memory and say nothing about detection.
"""

import argparse
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
from xgboost import XGBClassifier

from flowsieve import Detector, console, paths
from flowsieve.datasets.split import read_split
from flowsieve.flows.columns import FEATURES
from flowsieve.models.gaps import fill_gaps, training_medians
from flowsieve.project import enter_project

OFFICIAL_FLOWS = 2_830_743
PEER_SCORE = """
import sys, numpy, pandas, xgboost
model = xgboost.XGBClassifier(); model.load_model(sys.argv[1])
flows = pandas.concat(pandas.read_csv(path) for path in sys.argv[3:]).drop(columns="Label")
scores = model.predict_proba(flows.replace(numpy.inf, numpy.nan).to_numpy())
pandas.DataFrame({"verdict": scores.argmax(1), "attack": 1 - scores[:, 0]}).to_csv(sys.argv[2])
"""
PEER_READ = "import sys, pandas; pandas.concat(pandas.read_csv(path) for path in sys.argv[1:])"


def best_seconds(work, repeats=3):
    """The fastest of several calls, which leaves out warming up."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def measured(*command, cwd=None):
    """A command's seconds and peak memory in GB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([str(part) for part in command], cwd=cwd, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - started, peak / 1e9


class Benchmarks:
    """Each public method yields rows of: work, peer, ours, the peer's, ratio."""

    def __init__(self, scratch, n_flows):
        self.scratch, self.n_flows = scratch, n_flows
        self.params = enter_project()
        self.split = read_split(paths.MAIN_SAMPLE, self.params.seeds[0])
        self.sieve = (paths.DETECTORS / "sieve").resolve()

    def _flows(self, count, seed=0):
        rng, train = np.random.default_rng(seed), self.split.train
        rows = rng.integers(len(train), size=count)
        frame = pd.DataFrame(train.x[rows], columns=FEATURES)
        frame["Flow Duration"] += rng.integers(0, 50, count).astype(np.float32)
        return frame.assign(Label=np.array(self.split.about.classes)[train.y[rows]])

    @cached_property
    def _xgboost(self):
        train = self.split.train
        model = XGBClassifier(n_estimators=200, learning_rate=0.1)
        return model.fit(fill_gaps(train.x, training_medians(train.x)), train.y)

    @cached_property
    def _files(self):
        """Ten files in a project's data/incoming."""
        subprocess.run(
            ["flowsieve", "init", self.scratch / "project"], check=True, capture_output=True
        )
        files = [self.scratch / f"project/data/incoming/{number}.csv" for number in range(10)]
        for seed, path in enumerate(files):
            table = pa.Table.from_pandas(self._flows(self.n_flows // 10, seed))
            pyarrow.csv.write_csv(table, path)
        return files

    def memory(self):
        frame = self._flows(1_000_000).drop(columns="Label").replace(np.inf, np.nan)
        detector, one = Detector.load(self.sieve), frame[:1].copy()
        model = self._xgboost
        ours, peer = (
            best_seconds(lambda: detector.score(frame)),
            best_seconds(lambda: model.predict_proba(frame), 1),
        )
        yield (
            "a million flows in memory",
            "XGBoost, 200 rounds",
            f"{ours:.2f} s",
            f"{peer:.2f} s",
            peer / ours,
        )
        ours, peer = (
            best_seconds(lambda: detector.score(one), 200),
            best_seconds(lambda: model.predict_proba(one), 200),
        )
        yield "one flow", "XGBoost", f"{ours * 1e3:.2f} ms", f"{peer * 1e3:.2f} ms", peer / ours

    def csv(self):
        self._xgboost.save_model(self.scratch / "xgboost.json")
        out, score = self.scratch / "out.csv", ("flowsieve", "score", "--model", self.sieve, "-o")
        ours, tenth = measured(*score, out, *self._files), measured(*score, out, self._files[0])
        peer = measured(
            sys.executable, "-c", PEER_SCORE, self.scratch / "xgboost.json", out, *self._files
        )
        yield self._row(
            f"score {self.n_flows:,} flows, CSV to CSV", "pandas and XGBoost", ours, peer
        )
        yield self._row("score a tenth of them", "all of them", tenth, ours)

    def ingest(self):
        files = self._files
        stages = [
            measured(sys.executable, "src/stage.py", stage, cwd=self.scratch / "project")
            for stage in ("ingest", "sample")
        ]
        ours = sum(seconds for seconds, _ in stages), max(peak for _, peak in stages)
        peer = measured(sys.executable, "-c", PEER_READ, *files)
        yield self._row(f"ingest and sample {self.n_flows:,} flows", "pandas.read_csv", ours, peer)

    @staticmethod
    def _row(work, name, ours, peer):
        return (
            work,
            name,
            *(f"{seconds:.1f} s, {peak:.2f} GB" for seconds, peak in (ours, peer)),
            peer[0] / ours[0],
        )

    def networks(self):
        from literal import literal_network

        from flowsieve.models.network import build_network
        from flowsieve.runtime import Runner
        from flowsieve.training.fit import Examples, keras, run_epoch, training_step

        rng = np.random.default_rng(0)
        for name, rows in (("stb", 14_400), ("sto", 14_400), ("ftt", 2_048)):
            x, y = rng.normal(size=(rows, 78)).astype(np.float32), rng.integers(12, size=rows)
            examples = Examples(x, np.eye(12, dtype=np.float32)[y], np.ones(rows, np.float32))
            spec = self.params.network(name)
            step, literal = (
                training_step(build_network(spec, FEATURES, 12), keras.optimizers.Adam()),
                literal_network(spec),
            )
            ours = best_seconds(
                lambda step=step, examples=examples: run_epoch(step, examples, 256, rng)
            )
            peer = best_seconds(lambda model=literal, x=x, y=y: model.fit(x, y, 256, verbose=0))
            scale = 72_000 / rows
            yield (
                f"an epoch of {name}, scaled to 72,000 rows",
                "literal Keras fit",
                f"{ours * scale:.1f} s",
                f"{peer * scale:.1f} s",
                peer / ours,
            )

        x = self._flows(100_000)[list(FEATURES)].to_numpy()
        runner, literal = (
            Runner((paths.DETECTORS / "sto/detector.onnx").read_bytes(), "probabilities"),
            literal_network(self.params.network("sto")),
        )
        ours = best_seconds(lambda: runner(x))
        peer = min(
            best_seconds(lambda size=size: literal.predict(x, size, verbose=0), 2)
            for size in (512, 2048, 8192)
        )
        yield (
            "score 100,000 flows with STO",
            "Keras predict",
            f"{ours:.2f} s",
            f"{peer:.2f} s",
            peer / ours,
        )


def main():
    names = ("memory", "csv", "ingest", "networks")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--flows", type=int, default=OFFICIAL_FLOWS, help="for csv and ingest")
    arguments = parser.parse_args()
    with console.plain_errors(), TemporaryDirectory() as scratch:
        benchmarks, rows = Benchmarks(Path(scratch), arguments.flows), []
        for name in arguments.names:
            console.say(f"Measuring {name}.")
            rows += [[*row[:-1], f"{row[-1]:.2f}"] for row in getattr(benchmarks, name)()]
    console.show_table(
        ["work", "peer", "ours", "the peer's", "times as fast"], rows, stdout=True, left=2
    )


if __name__ == "__main__":
    main()
