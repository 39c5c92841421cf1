"""An address is two 64-bit numbers, with IPv4 mapped into IPv6. Two ends make a conversation."""

import socket

import numpy as np
import pyarrow as pa

from flowsieve.capture.arrays import Array, Columns, numbered

IPV4 = np.uint64(0xFFFF << 32)
KEY = ("src", "dst", "src_port", "dst_port", "protocol")
_IPV4_PREFIX = bytes(10) + b"\xff\xff"


def is_ipv4(addresses: Array) -> Array:
    return np.asarray((addresses[:, 0] == 0) & (addresses[:, 1] >> 32 == 0xFFFF))


def packed(text: str) -> bytes | None:
    """The 16 bytes of an address, or None for other text."""
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text.partition("%")[0])
        return _IPV4_PREFIX + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return None


def as_text(addresses: Array) -> pa.Array:
    numbers, distinct = numbered(addresses.astype(">u8"))
    texts = [
        socket.inet_ntop(socket.AF_INET, one[12:])
        if one.startswith(_IPV4_PREFIX)
        else socket.inet_ntop(socket.AF_INET6, one)
        for one in distinct.to_pylist()
    ]
    return pa.array(texts, pa.string()).take(numbers)


def is_descending(rows: Columns) -> Array:
    """Whether the source comes after the destination, by address and then by port."""
    found = rows.src_port > rows.dst_port
    for half in (1, 0):
        src, dst = rows.src[:, half], rows.dst[:, half]
        found = (src > dst) | ((src == dst) & found)
    return np.asarray(found)


def turned(rows: Columns, is_turned: Array) -> Columns:
    """The rows with each `src…` and `dst…` column swapped where marked."""
    swapped, at = {}, np.flatnonzero(is_turned)
    for name, own in vars(rows).items():
        if name[:3] in ("src", "dst"):
            other = getattr(rows, ("dst" if name[:3] == "src" else "src") + name[3:])
            swapped[name] = own.copy()
            swapped[name][at] = other.take(at, 0)
    return rows.with_(**swapped)


def conversations(rows: Columns) -> tuple[Array, Array]:
    """A key that is the same in both directions, and which way each row goes."""
    descends = is_descending(rows)
    ends = turned(rows.only(*KEY), descends)
    keys = np.empty((len(descends), 5), np.uint64)
    keys[:, :2], keys[:, 2:4] = ends.src, ends.dst
    # Each is -1 where it is unknown.
    low, high, protocol = (one.astype(np.int64) + 1 for one in vars(ends.only(*KEY[2:])).values())
    keys[:, 4] = low << 40 | high << 20 | protocol
    return keys, descends
