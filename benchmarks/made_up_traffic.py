"""Large made-up captures and logs, for measuring time and memory. Nothing is sent."""

import struct

import numpy as np
import pandas as pd

START_SECOND = 1_700_000_000
PACKETS_A_SECOND = 10_000
_PACKETS_A_PART = 100_000
_RECORD = np.dtype(
    [
        *((name, "<u4") for name in ("second", "microsecond", "kept", "wire")),
        ("hardware", "V12"),
        *((name, ">u2") for name in ("ether_type", "version", "size", "id", "place", "protocol")),
        ("checksum", ">u2"),
        *((name, ">u4") for name in ("src", "dst")),
        *((name, ">u2") for name in ("src_port", "dst_port")),
        *((name, ">u4") for name in ("sequence", "acknowledged")),
        *((name, ">u2") for name in ("flags", "window")),
        ("rest", "V4"),
    ]
)
SYN, SYN_ACK, DATA, FIN = 0x02, 0x12, 0x18, 0x11


def _conversations(rng, count):
    """TCP connections of 20 packets on average, whose packets are interleaved."""
    sizes = 4 + rng.geometric(1 / 16, count // 10)
    owner = np.repeat(np.arange(len(sizes)), sizes)[:count]
    turn = np.arange(count) - (np.cumsum(sizes) - sizes)[owner]
    left = sizes[owner] - turn
    flags = np.select([turn == 0, turn == 1, left <= 2], [SYN, SYN_ACK, FIN], DATA)
    client = rng.integers(0x0A000000, 0x0A000800, len(sizes))[owner]
    server = rng.integers(0xC6120000, 0xC6122000, len(sizes))[owner]
    port, is_reply = rng.integers(32768, 61000, len(sizes))[owner], turn % 2 == 1
    packets = pd.DataFrame(
        {
            "src": np.where(is_reply, server, client),
            "dst": np.where(is_reply, client, server),
            "src_port": np.where(is_reply, 443, port),
            "dst_port": np.where(is_reply, port, 443),
            "flags": flags,
            "payload": np.where(is_reply, 1400, 100) * (flags == DATA),
        }
    )
    return packets.iloc[np.argsort(owner + 100 * turn, kind="stable")]


def _flood(rng, count):
    sources = {"src": rng.integers(2**32, size=count), "src_port": rng.integers(2**16, size=count)}
    return pd.DataFrame(sources).assign(dst=0xC6120001, dst_port=80, flags=SYN, payload=0)


def write_capture(path, count, flood=False, payloads=True):
    """Without `payloads`, each packet is cut after its headers."""
    rng, rate = np.random.default_rng(0), PACKETS_A_SECOND * (10 if flood else 1)
    with path.open("wb") as file:
        file.write(struct.pack("<IHHQII", 0xA1B2C3D4, 2, 4, 0, 65535, 1))
        for done in range(0, count, _PACKETS_A_PART):
            size = min(_PACKETS_A_PART, count - done)
            packets = (_flood if flood else _conversations)(rng, size)
            records, payload = np.zeros(size, _RECORD), packets.pop("payload").to_numpy()
            for name in packets:
                records[name] = packets[name]
            second, microsecond = np.divmod((done + np.arange(size)) * 10**6 // rate, 10**6)
            fixed = {"ether_type": 0x0800, "version": 0x4500, "protocol": 0x4006, "window": 8192}
            lengths = {"size": 40 + payload, "wire": 54 + payload, "kept": 54 + payload * payloads}
            times = {"second": START_SECOND + second, "microsecond": microsecond}
            for name, value in (fixed | lengths | times).items():
                records[name] = value
            records["flags"] |= 0x5000
            ends = np.cumsum(records["kept"].astype(np.int64) + 16)
            data = np.frombuffer(rng.bytes(int(ends[-1])), np.uint8).copy()
            places = (ends - records["kept"] - 16)[:, None] + np.arange(_RECORD.itemsize)
            data[places] = records.view(np.uint8).reshape(size, -1)
            file.write(data)
    return path


def write_zeek_log(path, count):
    rng = np.random.default_rng(0)

    def hosts(prefix, number):
        return np.array([f"{prefix}.{at // 256}.{at % 256}" for at in range(number)])[
            rng.zipf(1.1, count) % number
        ]

    def numbers(most):
        return rng.integers(1, most, count)

    columns = {
        "ts": START_SECOND + np.arange(count) / 500,
        "uid": pd.Series(numbers(2**62)).map("C{:017x}".format),
        "id.orig_h": hosts("10.0", 2000),
        "id.orig_p": numbers(65536),
        "id.resp_h": hosts("198.18", 20_000),
        "id.resp_p": rng.choice([53, 80, 443], count),
        "proto": rng.choice(["tcp", "udp"], count),
        "service": rng.choice(["ssl", "dns", "-"], count),
        "duration": rng.exponential(2, count),
        **{f"{side}_bytes": numbers(90_000) for side in ("orig", "resp")},
        "conn_state": rng.choice(["SF", "S0", "REJ"], count),
        "local_orig": "T",
        "local_resp": "F",
        "missed_bytes": 0,
        "history": "ShADadFf",
        **{
            f"{side}_{what}": numbers(most)
            for side in ("orig", "resp")
            for what, most in (("pkts", 90), ("ip_bytes", 90_000))
        },
        "tunnel_parents": "-",
    }
    path.write_text("#fields\t")
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False, float_format="%.6f", mode="a")
    return path
