"""Download a model or an artifact from MLflow."""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowsieve.errors import FlowsieveError
from flowsieve.tracking.store import connect

# isort: split
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException


@contextmanager
def naming_faults(subject: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        cause = error.message.splitlines()[0].rstrip(".")
        raise FlowsieveError(
            f"{subject}: {cause}. `flowsieve models` lists what is registered."
        ) from None


def fetch(uri: str) -> Path:
    """A local copy of a model or artifact, which lasts as long as the process."""
    connect(must_exist=True)
    folder = tempfile.mkdtemp(prefix="flowsieve-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with naming_faults(uri):
        return Path(download_artifacts(uri, dst_path=folder))
