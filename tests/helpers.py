"""Run the product as a user does."""

import atexit
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import psutil
import pytest
import requests
from ruamel.yaml import YAML

from tests import warm

REPOSITORY = Path(__file__).parent.parent
TOOLS = Path(sys.executable).parent
REAL_DATA = Path(os.environ.get("FLOWSIEVE_REAL_DATA", REPOSITORY.parent / "shared" / "data"))
# Importing the lab sets these in pytest's process. A command that inherited them could not be noisy.
_QUIETING = (
    "MLFLOW_DISABLE_AGENT_HINT",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT",
    "MLFLOW_LOGGING_LEVEL",
)


def real_file(name):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"the real data is absent: {name}")
    return REAL_DATA / name


@cache
def _warm_folder():
    """Starts the server that warm.py describes."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    command = [sys.executable, warm.__file__, folder / "socket"]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder)
    atexit.register(server.communicate)
    assert server.stdout.readline() == b"ready\n"
    (folder / "sitecustomize.py").symlink_to(warm.__file__)
    return folder


def warmed(env=None):
    """These variables, and those that make commands start warm."""
    env, folder = dict(env or {}), _warm_folder()
    paths = [env.get("PYTHONPATH", os.environ.get("PYTHONPATH")), str(folder)]
    return env | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        warm.ADDRESS_VARIABLE: str(folder / "socket"),
    }


def _as_in_a_shell(env):
    return {name: os.environ[name] for name in os.environ if name not in _QUIETING} | (env or {})


def run(*command, cwd=None, check=True, env=None, cold=False, **options):
    """The finished process, with `said` for both streams together. A traceback always fails.

    In a project it starts warm, unless it is to be `cold`.
    """
    if cwd and Path(cwd, "params.yaml").exists() and not cold:
        env = warmed(env)
    result = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=_as_in_a_shell(env),
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
        **options,
    )
    result.said = result.stdout + result.stderr
    assert "Traceback" not in result.said, result.said
    assert (result.returncode == 0) == check, result.said
    return result


def edit_params(project, changes):
    """Set dotted keys in a project's params.yaml."""
    yaml, path = YAML(typ="safe"), project / "params.yaml"
    params = yaml.load(path)
    for key, value in changes.items():
        *sections, last = key.split(".")
        section = params
        for name in sections:
            section = section[name]
        section[last] = value
    yaml.dump(params, path)


def commit_all(project):
    run("git", "add", "--all", cwd=project)
    run("git", "commit", "--quiet", "--allow-empty", "--message", "Test", cwd=project)


def copy_project(project, target):
    return Path(shutil.copytree(project, target, symlinks=True))


def tracked_runs(project_or_uri):
    from mlflow import MlflowClient

    is_folder = isinstance(project_or_uri, Path)
    client = MlflowClient(f"sqlite:///{project_or_uri}/mlflow.db" if is_folder else project_or_uri)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client.search_runs(experiments, order_by=["start_time"])


def artifacts(tracked_run):
    return Path(url2pathname(urlparse(tracked_run.info.artifact_uri).path))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(is_ready, seconds=240):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


def kill_tree(process):
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        family = [parent, *parent.children(recursive=True)]
        for member in family:
            try:
                member.kill()
            except psutil.NoSuchProcess:
                continue
        psutil.wait_procs(family, timeout=10)


@contextmanager
def background(*command, cwd, log, env=None):
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            cwd=cwd,
            env=_as_in_a_shell(env),
            stdout=output,
            stderr=output,
        )
        try:
            yield process
        finally:
            kill_tree(process)


def kill_at(moment, *command, cwd, log, env=None):
    """Kill a command with all that it started, at a moment as warm.PAUSE_VARIABLE describes it."""
    env = warmed(env) | {warm.PAUSE_VARIABLE: moment}

    def paused():
        assert process.poll() is None, log.read_text()
        return re.search(r"\nPaused (\d+)\.", log.read_text())

    with background(*command, cwd=cwd, log=log, env=env) as process:
        wait_until(paused)
        pid = int(paused()[1])
    wait_until(lambda: not psutil.pid_exists(pid))


@contextmanager
def server(*command, cwd, log, env=None):
    """Start an MLflow server on loopback, and yield its address."""
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_WORKERS": "1"}
    env, port = lean | (env or {}), free_port()
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return requests.get(f"{url}/health", timeout=5).ok
        except requests.RequestException:
            return False

    with background(*command, "--port", port, cwd=cwd, log=log, env=warmed(env)) as process:
        wait_until(answers)
        yield url
