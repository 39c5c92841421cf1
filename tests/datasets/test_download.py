import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from flowsieve.datasets.download import PUBLISHER, download
from tests.helpers import run


@pytest.fixture
def site(tmp_path):
    (tmp_path / "archive.zip").write_bytes(b"flows")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_with_the_right_hash_is_saved(site, tmp_path, capsys):
    saved = download(
        f"{site}/archive.zip", tmp_path / "incoming", hashlib.sha256(b"flows").hexdigest()
    )
    assert saved.read_bytes() == b"flows"
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "cause"), [("archive.zip", "sha256"), ("absent.zip", "404")])
def test_a_failure_names_the_publisher_and_leaves_nothing(name, cause, site, tmp_path):
    said = run("flowsieve", "download", "--url", f"{site}/{name}", cwd=tmp_path, check=False).said
    assert cause in said
    assert PUBLISHER in said
    assert not list((tmp_path / "data/incoming").iterdir())
