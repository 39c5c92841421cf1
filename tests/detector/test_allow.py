import numpy as np
import pyarrow as pa
import pytest

from flowsieve import FlowsieveError
from flowsieve.detector.allow import AllowList

HOSTS = ["172.16.0.0", "172.16.0.99", "172.16.1.1", "255.255.255.255"]


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("172.16.0.0 255.255.255.0", HOSTS[:2]),
        ("172.16.0.0/255.255.255.0", HOSTS[:2]),
        ('"172.16.0.0","255.255.255.0"', HOSTS[:2]),
        ("from 172.16.0.0 netmask 255.255.0.0", HOSTS[:3]),
        ("172.16.0.0 0.0.0.255 172.16.1.1", HOSTS[:3]),
        ("172.16.0.0 172.16.1.1", [HOSTS[0], HOSTS[2]]),
        ("172.16.0.99/32, 0.0.0.0, 255.255.255.255", [HOSTS[1], HOSTS[3]]),
        ("172.16.0.99 0.0.0.0/8 240.0.0.0/4", [HOSTS[1], HOSTS[3]]),
    ],
)
def test_masks_are_understood(line, allowed, tmp_path):
    (tmp_path / "allow.txt").write_text(line)
    found = AllowList(tmp_path / "allow.txt").matches({"src_ip": pa.array(HOSTS)}, np.ones(4, bool))
    assert np.array(HOSTS)[found].tolist() == allowed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scanner", "'scanner' is no address"),
        ("172.16.0.99/2", r"host bits .* 128\.0\.0\.0/2 for all 1,073,741,824"),
        ("172.16.0.99 255.255.255.0", "host bits"),
        ("2001:db8::1/32", "host bits"),
        ("172.16.0.0 255.255.25.0", "is no address"),
        ("255.255.255.0", "is no address"),
    ],
)
def test_a_bad_entry_names_its_line(line, message, tmp_path):
    (tmp_path / "allow.txt").write_text(f"192.0.2.1\n{line}\n")
    with pytest.raises(FlowsieveError, match=rf"allow\.txt: line 2: .*{message}"):
        AllowList(tmp_path / "allow.txt")


def test_a_missing_list_is_named(detector, flows, tmp_path):
    with pytest.raises(FlowsieveError, match=r"allow\.txt: No such file"):
        detector.score(flows, allow=tmp_path / "allow.txt")
