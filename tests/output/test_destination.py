import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from xopen import xopen

from flowsieve import FlowsieveError


@pytest.fixture(autouse=True)
def input_file(scan, tmp_path):
    scan.to_csv(tmp_path / "in.csv", index=False)


def unpacked(name):
    with xopen(name, "rb", threads=0) as file:
        return file.read()


@pytest.mark.parametrize(
    ("name", "read"),
    [
        *((f"v.csv.{suffix}", pd.read_csv) for suffix in ("gz", "bz2", "xz", "zst")),
        ("v.txt", pd.read_csv),
        ("v.TSV", pd.read_table),
        ("v.tsv.gz", pd.read_table),
        ("v.pq", pd.read_parquet),
        ("v.parquet.zst", pd.read_parquet),
    ],
)
@pytest.mark.parametrize("source", ["in.csv", "-"])
def test_the_name_gives_the_format(name, read, source, command, scan):
    expected = pd.read_csv(io.StringIO(command("score", "in.csv").out))
    command("score", source, "-o", name, stream=scan)
    pd.testing.assert_frame_equal(read(io.BytesIO(unpacked(name))), expected, check_dtype=False)


@pytest.mark.parametrize("name", ["v.xlsx", "v.zip", "v.tar.gz"])
def test_another_formats_name_is_refused_unless_a_format_is_named(name, command):
    with pytest.raises(FlowsieveError, match=f"{name}: cannot write"):
        command("score", "in.csv", "-o", name)
    assert not Path(name).exists()
    command("score", "in.csv", "-o", name, "--format", "tsv")
    assert unpacked(name).startswith(b"row\t")


@pytest.mark.parametrize(
    "arguments",
    [
        "score in.csv -o in.csv",
        "score in.csv -o link.html --format csv",
        "score - -o in.csv",
        "score in.csv --allow allow.txt -o allow.txt",
        "score in.csv -o model/detector.json",
        "score in.csv -o model/detector.onnx",
        "drift link.html -o link.html",
        "drift - -o link.html",
    ],
)
def test_no_input_is_overwritten(arguments, command, detector_folder, monkeypatch):
    shutil.copytree(detector_folder, "model")
    Path("allow.txt").write_text("192.0.2.1\n")
    os.link("in.csv", "link.html")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with open("in.csv") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        with pytest.raises(FlowsieveError, match="is also an input"):
            command(*arguments.split(), model="model")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_standard_output_is_appended_to_unless_it_is_an_input(detector_folder, tmp_path):
    def append_to(name, *options):
        with (tmp_path / name).open("a") as file:
            score = ["flowsieve", "score", "in.csv", "--model", detector_folder, *options]
            return subprocess.run(score, cwd=tmp_path, stdout=file, stderr=subprocess.PIPE).stderr

    (tmp_path / "log").write_text("earlier\n")
    append_to("log", "-o", "/dev/stdout")
    assert (tmp_path / "log").read_text().startswith("earlier\nrow,")
    assert b"standard output: is also an input" in append_to("in.csv")


@pytest.mark.parametrize(
    ("arguments", "rows", "message"),
    [
        ("score - -o old.json --time-zone Paris", 12, "unknown time zone"),
        ("score - -o old.csv --exporter nobody", 12, "unknown exporter"),
        ("score - -o old.csv", 0, "no flows"),
        ("score - missing.csv -o old.csv", 12, "No such file"),
        ("drift - -o old.html", 0, "no flows"),
    ],
)
def test_an_early_failure_leaves_the_old_output(arguments, rows, message, command, scan):
    old = Path(next(word for word in arguments.split() if word.startswith("old")))
    old.write_text("earlier")
    with pytest.raises(FlowsieveError, match=message):
        command(*arguments.split(), stream=scan[:rows])
    assert old.read_text() == "earlier"


@pytest.mark.parametrize("name", ["logs/eve.json", "eve.json.gz"])
def test_alerts_from_a_stream_are_appended(name, command, scan):
    for rows in (3, 5):
        command("score", "-", "-o", name, stream=scan[:rows])
    assert [json.loads(line)["flowsieve"]["count"] for line in unpacked(name).splitlines()] == [
        3,
        5,
    ]
    command("score", "in.csv", "-o", name)
    assert json.loads(unpacked(name))["flowsieve"]["count"] == 12


def test_half_a_line_does_not_spoil_the_next_alert(command, scan):
    Path("eve.json").write_text('{"timest')
    command("score", "-", "-o", "eve.json", stream=scan)
    assert json.loads(Path("eve.json").read_text().splitlines()[1])["flowsieve"]["count"] == 12


def test_names_that_are_not_utf8_are_scored(command):
    name = os.fsdecode(b"caf\xe9.csv")
    shutil.copy("in.csv", name)
    command("score", name, "in.csv", "-o", f"{name}.gz")
    files = pd.read_csv(f"{name}.gz")["file"]
    assert files.str.startswith("caf").tolist() == [True] * 12 + [False] * 12
    alert = json.loads(command("score", name, "in.csv", "--format", "eve").out)
    assert alert["flowsieve"]["file"] == files[0]
    assert json.loads(command("drift", name, "--json").out)["files"][0]["file"] == files[0]
