"""Compute the 78 features of a packet sequence, the way the CICIDS2017 exporter does."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, nan, sqrt
from typing import NamedTuple

from flowsieve.flows.columns import BULK, FLAGS, HEADER_LENGTH_COPY, SUBFLOW_TOTALS
from flowsieve.flows.lengths import SIDES

_IDLE_MICROSECONDS = 5_000_000
# The flag that each of the eight flag columns really holds in 2017.
_FLAG_LETTERS = "RPESAFUC"


class Packet(NamedTuple):
    microsecond: int
    is_forward: bool
    payload: int
    header: int
    flags: str = ""
    window: int = -1


def _statistics(prefix: str, values: Sequence[int]) -> dict[str, float]:
    values = values or [0]
    mean = sum(values) / len(values)
    variance = sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)
    figures = {"Mean": mean, "Std": sqrt(variance), "Max": max(values), "Min": min(values)}
    return {f"{prefix} {name}": value for name, value in figures.items()}


def _gaps(packets: Sequence[Packet]) -> list[int]:
    return [later.microsecond - earlier.microsecond for earlier, later in pairwise(packets)]


def _activity(gaps: Sequence[int]) -> dict[str, float]:
    active, idle, busy = [], [], 0
    for gap in gaps:
        if gap > _IDLE_MICROSECONDS:
            active += [busy] if busy else []
            idle.append(gap)
            busy = 0
        else:
            busy += gap
    return _statistics("Active", active) | _statistics("Idle", idle)


def measure(port: int, packets: Sequence[Packet]) -> dict[str, float]:
    """The first packet must be a forward one."""
    first, gaps = packets[0], _gaps(packets)
    seconds = sum(gaps) / 1e6
    payloads = [packet.payload for packet in packets]
    forward = [packet for packet in packets if packet.is_forward]
    backward = [packet for packet in packets if not packet.is_forward]
    lengths = _statistics("Packet Length", payloads)

    row: dict[str, float] = {"Destination Port": port, "Flow Duration": sum(gaps)}
    for prefix, side, own in zip(("Fwd", "Bwd"), SIDES, (forward, backward), strict=True):
        row |= _statistics(f"{prefix} Packet Length", [packet.payload for packet in own])
        row |= _statistics(f"{prefix} IAT", _gaps(own))
        row |= {
            side.packets: len(own),
            side.total: sum(packet.payload for packet in own),
            side.headers: sum(packet.header for packet in own),
            side.segment: row[side.mean],
            side.rate: len(own) / seconds if seconds else 0,
            f"{prefix} IAT Total": sum(_gaps(own)),
            f"{prefix} PSH Flags": prefix == "Fwd" and "P" in first.flags,
            f"{prefix} URG Flags": 0,
        }
    row |= _statistics("Flow IAT", gaps) | _activity(gaps) | dict.fromkeys(BULK, 0)
    row |= {name: letter in first.flags for name, letter in zip(FLAGS, _FLAG_LETTERS, strict=True)}
    row |= {name: row[total] for name, total in SUBFLOW_TOTALS.items()}
    return row | {
        "Flow Bytes/s": sum(payloads) / seconds if seconds else inf if any(payloads) else nan,
        "Flow Packets/s": len(packets) / seconds if seconds else inf,
        "Min Packet Length": min(payloads),
        "Max Packet Length": max(payloads),
        "Packet Length Mean": lengths["Packet Length Mean"],
        "Packet Length Std": lengths["Packet Length Std"],
        "Packet Length Variance": lengths["Packet Length Std"] ** 2,
        "Average Packet Size": lengths["Packet Length Mean"],
        "Down/Up Ratio": len(backward) // len(forward),
        HEADER_LENGTH_COPY: row["Fwd Header Length"],
        "Init_Win_bytes_forward": first.window,
        "Init_Win_bytes_backward": backward[-1].window if backward else -1,
        "act_data_pkt_fwd": sum(packet.payload > 0 for packet in forward),
        "min_seg_size_forward": min(packet.header for packet in forward),
    }
