"""Connect to MLflow: the server that MLFLOW_TRACKING_URI names, or the project's own database."""

import atexit
import logging
import os
import re
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import mlflow
import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import SQLAlchemyError

from flowsieve.base.errors import FlowsieveError
from flowsieve.base.paths import project_folder
from flowsieve.lab.tracking.lookup import BY_ALIAS, own_database, registry_state, remember

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_SECONDS_TO_ANSWER = 5
_PAGE_SIZE = 1000
_Found = TypeVar("_Found")
for _name in ("alembic", "urllib3"):
    logging.getLogger(_name).setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="mlflow")


def tracking_uri() -> str:
    own = URL.create("sqlite", database=own_database().as_posix())
    return os.environ.get("MLFLOW_TRACKING_URI") or own.render_as_string()


def anchor_tracking_uri() -> None:
    """Keep a relative path to a database right when the working folder changes."""
    scheme, is_file, path = tracking_uri().partition("sqlite:///")
    if is_file and not scheme and not Path(path).is_absolute():
        here = URL.create("sqlite", database=Path.cwd().as_posix())
        os.environ["MLFLOW_TRACKING_URI"] = f"{here.render_as_string()}/{path}"


def uses_own_database() -> bool:
    return Path(unquote(tracking_uri().removeprefix("sqlite:///"))).resolve() == own_database()


def artifact_root() -> str:
    """A URI, because MLflow would decode a % in a plain path, and cut it at a # or a ?."""
    return (project_folder() / "mlruns").as_uri()


def without_password(uri: str) -> str:
    return re.sub(r"(://[^:/@]*):[^@]*@", r"\1:***@", uri)


def project_lock() -> FileLock:
    """Held while this project's processes change what they share in MLflow."""
    return FileLock(project_folder() / ".mlflow.lock", is_singleton=True)


def every_page(search: Callable[..., PagedList[_Found]], *arguments: object) -> list[_Found]:
    """All that one of MLflow's searches finds. A single call gives only the first page."""
    found, token = list[_Found](), None
    while True:
        page = search(*arguments, max_results=_PAGE_SIZE, page_token=token)
        found += page
        if not (token := page.token):
            return found


def open_database(url: str) -> Connection:
    """A connection to a database server, or a quick failure."""
    try:
        engine = create_engine(
            url, poolclass=NullPool, connect_args={"connect_timeout": _SECONDS_TO_ANSWER}
        )
    except ImportError as error:
        raise FlowsieveError(
            f"{without_password(url)}: needs the driver {error.name}. For postgresql://, run "
            "`uv sync --extra postgres`."
        ) from None
    except ValueError:
        raise FlowsieveError(f"{without_password(url)}: is no database URL.") from None
    return engine.connect()


def connect(*, must_exist: bool = False) -> MlflowClient:
    if must_exist and uses_own_database() and not own_database().exists():
        raise FlowsieveError(
            f"{own_database()}: not found, so there is no registered model. Run `dvc repro "
            "register` in a project, set MLFLOW_TRACKING_URI, or name an exported detector."
        )
    return _connect(tracking_uri(), uses_own_database())


@cache
def _connect(uri: str, is_own: bool) -> MlflowClient:
    try:
        # MLflow's own first contact waits minutes for a server that does not answer.
        if uri.startswith("http"):
            requests.head(uri, timeout=_SECONDS_TO_ANSWER)
        elif uri.startswith(("postgresql", "mysql")):
            open_database(uri).close()
    except requests.exceptions.SSLError:
        pass  # It answers, and MLflow has its own certificate settings.
    except (requests.RequestException, SQLAlchemyError):
        raise FlowsieveError(
            f"{without_password(uri)}: the tracking server does not answer. Start it, or unset "
            "MLFLOW_TRACKING_URI to use the project's own database."
        ) from None
    try:
        mlflow.set_tracking_uri(uri)
        client = MlflowClient(uri) if not is_own else _open_own_database(uri)
        client.search_experiments(max_results=1)
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        cause = str(error).splitlines()[0]
        raise FlowsieveError(
            f"{without_password(uri)}: cannot use this tracking store: {cause}"
        ) from None
    return client


def _open_own_database(uri: str) -> MlflowClient:
    """MLflow stores absolute paths, so they are rewritten when the project folder has moved."""
    with project_lock():
        client = MlflowClient(uri)
        with closing(sqlite3.connect(own_database(), timeout=60)) as database, database:
            here = artifact_root()
            for (location,) in database.execute(
                "SELECT artifact_location FROM experiments"
            ).fetchall():
                old, _, leaf = location.rpartition("/")
                is_local = "://" not in old or old.startswith("file:")
                # MLflow numbers the folders that it chose itself, and those may lie elsewhere.
                is_ours = not leaf.isdecimal() or (project_folder() / "mlruns" / leaf).exists()
                if is_local and is_ours and old.endswith("/mlruns") and old != here:
                    for table, column in _PATH_COLUMNS:
                        database.execute(
                            f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                            f"WHERE substr({column}, 1, length(:old) + 1) = :old || '/'",
                            {"here": here, "old": old},
                        )
    return client


def move_own_run(run_id: str, experiment_id: str) -> None:
    """No call of MLflow's moves a run, so this works in the project's own database alone."""
    with closing(sqlite3.connect(own_database(), timeout=60)) as database, database:
        database.execute(
            "UPDATE runs SET experiment_id = ? WHERE run_uuid = ?", (experiment_id, run_id)
        )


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
    client = connect(must_exist=True)
    with naming_faults(uri):
        if named := BY_ALIAS.fullmatch(uri):
            state = registry_state() if uses_own_database() else None
            found = client.get_model_version_by_alias(*named.groups())
            return remember(uri, state, str(found.source)) or _copy_once(
                f"models:/{found.name}/{found.version}", found.source, found.creation_timestamp
            )
        return _copy(uri)


@cache
def _copy_once(uri: str, *identity: object) -> Path:
    """A watcher asks again and again what an alias means."""
    return _copy(uri)


def _copy(uri: str) -> Path:
    folder = tempfile.mkdtemp(prefix="flowsieve-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(download_artifacts(uri, dst_path=folder))
