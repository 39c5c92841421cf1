"""An MLflow run that ends with the right status, whatever happens."""

import math
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from flowsieve.errors import FlowsieveError
from flowsieve.paths import project_folder
from flowsieve.processes import has_ended
from flowsieve.tracking.store import artifact_folder, connect, uses_own_database

# isort: split
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

EXPERIMENT = "flowsieve"
_PROCESS_TAG = "process"
_RUNNING = "attributes.status = 'RUNNING'"


@dataclass(frozen=True)
class Run:
    id: str
    experiment_id: str

    def log(
        self,
        metrics: Mapping[str, float] = {},
        params: Mapping[str, object] = {},
        tags: Mapping[str, object] = {},
        step: int = 0,
    ) -> None:
        """A metric that is NaN is absent, and is left out."""
        now = int(time.time() * 1000)
        connect().log_batch(
            self.id,
            [
                Metric(_key(key), value, now, step)
                for key, value in metrics.items()
                if not math.isnan(value)
            ],
            [Param(key, str(value)[:6000]) for key, value in params.items()],
            [RunTag(key, str(value)[:5000]) for key, value in tags.items()],
        )

    def attach(self, path: Path, folder: str | None = None) -> None:
        client = connect()
        (client.log_artifacts if path.is_dir() else client.log_artifact)(self.id, str(path), folder)


def _key(name: str) -> str:
    """Metric names hold class names, which are users' text."""
    kind, slash, label = name.partition("/")
    return (kind + slash + re.sub(r"[^\w\- ]", "_", label))[:250]


@cache
def _git_tags() -> dict[str, str]:
    def git(*arguments: str) -> str:
        command = ["git", "-C", str(project_folder()), *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return result.stdout.strip() if result.returncode == 0 else ""

    commit = git("rev-parse", "HEAD") or "none"
    is_edited = bool(git("status", "--porcelain", "--", "src"))
    return {
        "mlflow.source.git.commit": commit,
        "git_commit": commit,
        "code_edited": str(is_edited).lower(),
    }


@cache
def _experiment_id() -> str:
    client, name = connect(), os.environ.get("MLFLOW_EXPERIMENT_NAME", EXPERIMENT)
    location = (
        (artifact_folder() / _key(f"/{name}")[1:]).as_posix() if uses_own_database() else None
    )
    if client.get_experiment_by_name(name) is None:
        # Another worker may be creating it at this moment.
        with suppress(MlflowException):
            client.create_experiment(
                name, location, {"mlflow.experimentKind": "custom_model_development"}
            )
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        raise FlowsieveError(f"cannot create the MLflow experiment {name!r}.")
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


def this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def close_runs_of(process: str) -> None:
    """Mark the open runs of a process that is known to have died, on any host."""
    client = connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    for run in client.search_runs(experiments, _RUNNING):
        if run.data.tags.get(_PROCESS_TAG) == process:
            client.set_terminated(run.info.run_id, "KILLED")


@cache
def _close_abandoned_runs(experiment_id: str) -> None:
    """A process that is killed outright cannot mark its runs, so the next one on its host does."""
    client = connect()
    for run in client.search_runs([experiment_id], _RUNNING):
        host, _, pid = run.data.tags.get(_PROCESS_TAG, "").rpartition(":")
        if host == socket.gethostname() and has_ended(int(pid)):
            client.set_terminated(run.info.run_id, "KILLED")


@contextmanager
def start_run(name: str, parent: Run | None = None) -> Iterator[Run]:
    """Under `mlflow run`, the first run without a parent is the one that MLflow has opened."""
    client = connect()
    tags = _git_tags() | {_PROCESS_TAG: this_process()}
    if parent is None and (opened := os.environ.pop("MLFLOW_RUN_ID", None)):
        client.update_run(opened, name=name)
        run = Run(opened, client.get_run(opened).info.experiment_id)
        run.log(tags=tags)
    else:
        experiment_id = parent.experiment_id if parent else _experiment_id()
        tags |= {"mlflow.source.name": "flowsieve"} | (
            {"mlflow.parentRunId": parent.id} if parent else {}
        )
        run = Run(
            client.create_run(experiment_id, tags=tags, run_name=name).info.run_id, experiment_id
        )
    _close_abandoned_runs(run.experiment_id)
    try:
        yield run
    except BaseException as error:
        # The fault may be the server's, and must not be hidden by a second one.
        with suppress(MlflowException):
            run.log(tags={"error": str(error) or type(error).__name__})
            client.set_terminated(run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
        if isinstance(error, MlflowException):
            raise FlowsieveError(
                f"MLflow failed during the run {name!r}: {error.message}"
            ) from None
        raise
    client.set_terminated(run.id)
