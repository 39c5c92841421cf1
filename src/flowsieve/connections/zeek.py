"""Zeek's conn.log: one two-way record for each connection."""

from collections.abc import Iterator

import numpy as np

from flowsieve.capture.arrays import Columns
from flowsieve.capture.decode import TCP
from flowsieve.connections.fields import NO_DURATIONS, Fields
from flowsieve.connections.record import (
    ANSWERED,
    REFUSED,
    UNANSWERED,
    UNCLEAR,
    UNKNOWN,
    with_usual_ports,
)

NAMES = (
    *("ts", "duration", "proto", "ip_proto", "conn_state", "history", "_path", "@stream"),
    *("id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p"),
    *("orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"),
)
_STATES = {
    **dict.fromkeys(("SF", "S1", "S2", "S3", "RSTO", "RSTR"), ANSWERED),
    **dict.fromkeys(("S0", "SH", "RSTOS0"), UNANSWERED),
    **dict.fromkeys(("SHR", "RSTRH"), UNCLEAR),
    "REJ": REFUSED,
}


def stated(cell: str) -> int:
    return _STATES.get(cell.upper(), UNKNOWN)


def connections(batches: Iterator[Fields]) -> Iterator[Columns]:
    for fields in batches:
        if fields.has("path", "stream"):
            fields.skip(
                fields.matches(r"^(?!conn(_red)?$)", "path", "stream"), "record of another log"
            )
        if not fields.has("duration"):
            fields.source.lacks.add(NO_DURATIONS)
        rows = fields.ends("idorigh", "idresph", "ipproto proto").with_(
            start=fields.times("ts"),
            duration=fields.durations("duration"),
            src_port=fields.ports("idorigp"),
            dst_port=fields.ports("idrespp"),
        )
        for side, prefix, bad_checksum in (("src", "orig", "C"), ("dst", "resp", "c")):
            packets, size = fields.counts(f"{prefix}pkts"), fields.counts(f"{prefix}ipbytes")
            # Zeek does not count packets whose checksums the network card was yet to fill in.
            is_blind = (packets == 0) & fields.matches(bad_checksum, "history")
            if is_blind.any():
                fields.source.lacks.add("the counts of packets with bad checksums (see zeek -C)")
            counts = {f"{side}_packets": packets, f"{side}_bytes": size}
            rows = rows.with_(
                **{name: np.where(is_blind, UNKNOWN, n) for name, n in counts.items()}
            )

        state = fields.each(stated, "connstate")
        has_sent, is_silent = rows.src_packets > 0, rows.dst_packets == 0
        state = np.select(
            [
                (state == UNANSWERED) & (rows.dst_packets == UNKNOWN) & fields.has("resppkts"),
                state != UNKNOWN,
                has_sent & (rows.dst_packets > 0),
                has_sent & is_silent & (rows.protocol != TCP),
            ],
            [UNCLEAR, state, ANSWERED, UNANSWERED],
            UNCLEAR,
        )
        yield fields.kept(with_usual_ports(rows.with_(state=state)))
