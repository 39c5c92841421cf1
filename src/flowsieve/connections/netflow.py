"""One-way records: NetFlow and IPFIX as nfdump prints them, and AWS VPC flow logs."""

import zlib
from collections.abc import Iterator

import numpy as np

from flowsieve.capture.arrays import Array, Columns
from flowsieve.capture.decode import FIN, PSH, RST, SYN, TCP
from flowsieve.connections.fields import NO_DURATIONS, NO_FLAGS, Fields, flag_bits
from flowsieve.connections.pairing import one_way
from flowsieve.connections.record import UNKNOWN, is_icmp, settled, with_handshake

NFDUMP_NAMES = (
    *("ts", "te", "td", "sa", "da", "sp", "dp", "pr", "flg", "ipkt", "ibyt", "opkt", "obyt"),
    *("firstSeen", "lastSeen", "duration", "srcAddr", "dstAddr", "flags", "packets", "bytes"),
    *("first", "last", "t_first", "t_last", "src4_addr", "dst4_addr", "src6_addr", "dst6_addr"),
    *("proto", "src_port", "dst_port", "icmp_type", "icmp_code", "tcp_flags", "sampled"),
    *("in_packets", "in_bytes", "out_packets", "out_bytes"),
)
VPC_NAMES = (
    *("srcaddr", "dstaddr", "pkt-srcaddr", "pkt-dstaddr", "srcport", "dstport", "protocol"),
    *("packets", "bytes", "start", "end", "tcp-flags", "interface-id", "log-status"),
)
SAMPLED = "most packets (it is sampled)"
_SMALLEST_SYN_BYTES = 44


def _flags(fields: Fields, protocol: Array, *names: str) -> Array:
    """An exporter that has no flags writes none, and so does hardly any real TCP."""
    flags = fields.each(flag_bits, *names, what="flags")
    if (protocol == TCP).any() and not (flags > 0).any():
        fields.source.lacks.add(NO_FLAGS)
    return np.where(flags > 0, flags, UNKNOWN)


def _type_and_code(cell: str) -> int:
    kind, dot, code = cell.replace(",", ".").partition(".")
    return (int(kind) * 256 + int(code) if dot else int(cell)) & 0xFFFF


def _nfdump_ends(fields: Fields) -> Columns:
    rows = fields.ends("sa srcaddr src4addr src6addr", "da dstaddr dst4addr dst6addr", "pr proto")
    has_type = is_icmp(rows.protocol)
    both = fields.without(~has_type).each(_type_and_code, "dp", "dstport", what="port")
    kind = np.maximum(fields.ports("icmptype"), both >> 8)
    code = np.maximum(fields.ports("icmpcode"), np.where(both < 0, UNKNOWN, both & 255))
    return rows.with_(
        src_port=np.where(has_type, kind, fields.ports("sp", "srcport")),
        dst_port=np.where(has_type, code, fields.without(has_type).ports("dp", "dstport")),
    )


def nfdump_records(batches: Iterator[Fields]) -> Iterator[Columns]:
    """One-way records, and as whole connections those that `nfdump -b` has joined."""
    for fields in batches:
        ends, start = _nfdump_ends(fields), fields.times("ts", "firstseen", "first", "tfirst")
        duration = fields.durations("td", "duration")
        if not fields.has("td", "duration"):
            end = fields.times("te", "lastseen", "last", "tlast", is_needed=False)
            duration = np.maximum(end - start, UNKNOWN)
        if (duration < 0).any():
            fields.source.lacks.add(
                "some durations (records have no end, or end before they start)"
            )
        if (fields.counts("sampled") > 0).any():
            fields.source.lacks.add(SAMPLED)
        packets = fields.counts("ipkt", "packets", "inpackets")
        flags = _flags(fields, ends.protocol, "flg", "flags", "tcpflags")
        size = fields.counts("ibyt", "bytes", "inbytes")
        rows = one_way(ends, start, duration, packets, size, flags)
        rows.dst_packets = np.maximum(fields.counts("opkt", "outpackets"), 0)
        rows.dst_bytes = fields.counts("obyt", "outbytes") * (rows.dst_packets > 0)
        rows = fields.kept(rows.with_(duration=duration, flags=flags))
        both = rows[rows.dst_packets > 0]
        del rows.duration, rows.flags
        yield rows[rows.dst_packets == 0]
        # The flags are both sides' together. A reply of bare packets with a reset had no SYN.
        is_reset = (both.flags & (RST | FIN | PSH) == RST) & (
            both.dst_bytes < _SMALLEST_SYN_BYTES * both.dst_packets
        )
        replies = np.where(is_reset & (both.flags > 0), both.flags & ~SYN, both.flags)
        both = both.with_(start=both.src_start, dst_flags=with_handshake(replies, 0))
        both.src_flags = with_handshake(both.flags, 0)
        yield settled(both, np.ones(len(both)))


def vpc_records(batches: Iterator[Fields]) -> Iterator[Columns]:
    for fields in batches:
        fields.skip(fields.matches("(?i)NODATA", "logstatus"), "interval without traffic")
        fields.refuse(fields.matches("(?i)SKIPDATA", "logstatus"), "interval", "logstatus")
        # Its times are those of the interval, not of the packets.
        fields.source.lacks.add(NO_DURATIONS)
        ends = fields.ends("pktsrcaddr srcaddr", "pktdstaddr dstaddr", "protocol")
        has_type, start = is_icmp(ends.protocol), fields.times("start")
        rows = one_way(
            ends.with_(
                src_port=np.where(has_type, UNKNOWN, fields.ports("srcport")),
                dst_port=np.where(has_type, UNKNOWN, fields.ports("dstport")),
            ),
            start,
            fields.times("end", is_needed=False) - start,
            fields.counts("packets"),
            fields.counts("bytes"),
            _flags(fields, ends.protocol, "tcpflags"),
            witness=fields.each(lambda cell: zlib.crc32(cell.encode()), "interfaceid"),
        )
        yield fields.kept(rows.with_(has_duration=np.zeros(len(rows), bool)))
