"""Programs that a machine may lack, such as PostgreSQL. `.ci/run` installs them and forbids skipping."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.helpers import free_port, run


def require(is_present, reason):
    if not is_present:
        (pytest.fail if os.environ.get("REQUIRE_ENGINES") else pytest.skip)(reason)


@contextmanager
def postgres(*databases):
    """Start a server on loopback, and yield the URL of each database."""
    # Debian keeps the server's programs off the PATH.
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    require(initdb, "PostgreSQL is not installed")
    programs, port = Path(initdb).resolve().parent, free_port()
    # The server refuses to run as root, and nobody else may enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            run(programs / program, *arguments, cwd=folder, user=user, stdin=subprocess.DEVNULL)

        call("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        call("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
        try:
            for name in databases:
                call("createdb", "-h", "127.0.0.1", "-p", port, "-U", "test", name)
            yield [f"postgresql://test@127.0.0.1:{port}/{name}" for name in databases]
        finally:
            call("pg_ctl", "stop", "-D", "data", "-m", "immediate")
