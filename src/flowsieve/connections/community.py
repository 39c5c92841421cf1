"""Community IDs, version 1 with seed 0, as Zeek and Suricata write them.

The library takes microseconds for each, which is longer than reading the connection does. So this
hashes in bulk, and a test holds it to the library's results.
"""

import binascii

import numpy as np
import pyarrow as pa

from flowsieve.capture.addresses import is_descending, is_ipv4, turned
from flowsieve.capture.arrays import Array, Columns

_SHA1_START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)
_SHA1_ROUNDS = (0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6)


def _rotated(words: Array, bits: int) -> Array:
    return np.asarray(words << bits | words >> 32 - bits)


def _sha1(messages: Array) -> Array:
    """The 20 bytes for each row of up to 55 bytes."""
    count, size = messages.shape
    block = np.zeros((count, 64), np.uint8)
    block[:, :size], block[:, size], block[:, 62:] = messages, 128, divmod(8 * size, 256)
    w = list(np.ascontiguousarray(block.view(">u4").T, np.uint32))
    a, b, c, d, e = (np.full(count, start, np.uint32) for start in _SHA1_START)
    for step in range(80):
        if step >= 16:
            w = [*w[-15:], _rotated(w[-3] ^ w[-8] ^ w[-14] ^ w[-16], 1)]
        if step < 20:
            e += d ^ b & (c ^ d)
        else:
            e += b & c | d & (b | c) if 40 <= step < 60 else b ^ c ^ d
        e += _rotated(a, 5) + w[min(step, 15)] + _SHA1_ROUNDS[step // 20]
        a, b, c, d, e = e, a, _rotated(b, 30), c, d
    digests = np.column_stack([a, b, c, d, e]) + np.array(_SHA1_START, np.uint32)
    return digests.astype(">u4").view(np.uint8)


def community_ids(rows: Columns, has_ports: Array, is_one_way: Array) -> pa.Array:
    """Null where the protocol or a port is unknown."""
    ends = rows.only("src", "dst", "src_port", "dst_port")
    ends, is_short = turned(ends, is_descending(rows) & ~is_one_way), is_ipv4(rows.src)
    is_known = (rows.protocol >= 0) & ~(has_ports & (np.minimum(rows.src_port, rows.dst_port) < 0))
    messages = np.zeros((len(rows), 20), ">u2")
    messages[:, 1:9], messages[:, 9:17] = (
        end.astype(">u8").view(">u2") for end in (ends.src, ends.dst)
    )
    messages[:, 17], messages[:, 18], messages[:, 19] = (
        rows.protocol << 8,
        ends.src_port,
        ends.dst_port,
    )
    # A 21st byte makes each hash a whole number of base64 groups.
    digests = np.zeros((len(rows), 21), np.uint8)
    for short, addresses in ((True, [7, 8, 15, 16]), (False, range(1, 17))):
        for ports in (True, False):
            if len(at := np.flatnonzero(is_known & (is_short == short) & (has_ports == ports))):
                kept = messages.take(at, 0).take([0, *addresses, 17, *[18, 19] * ports], 1)
                digests[at, :20] = _sha1(kept.view(np.uint8))
    letters = np.tile(np.frombuffer(b"1:" + bytes(27) + b"=", np.uint8), (len(rows), 1))
    encoded = binascii.b2a_base64(digests.tobytes(), newline=False)
    letters[:, 2:29] = np.frombuffer(encoded, np.uint8).reshape(-1, 28)[:, :27]
    offsets = pa.py_buffer(np.arange(len(rows) + 1, dtype=np.int32) * letters.shape[1])
    validity = pa.array(is_known).buffers()[1]
    return pa.Array.from_buffers(pa.string(), len(rows), [validity, offsets, pa.py_buffer(letters)])
