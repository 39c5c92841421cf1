"""Write alarms as Suricata EVE alerts, one for each source, target, class and time window."""

import ipaddress
import json
import zlib
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import communityid
import pandas as pd
import pyarrow as pa

from flowsieve.detector.engine import active_alarms
from flowsieve.detector.manifest import Manifest
from flowsieve.flows.timestamps import check_zone, parse_times

# Past this, open alerts are written early. A group may then appear twice, with its count shared.
MAX_OPEN_ALERTS = 100_000
_MAX_OPEN_PORTS = 2_000_000
_PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP", 132: "SCTP"}
_WITH_PORTS = (6, 17, 132)
# Suricata leaves signature ids from 1,000,000 to 1,999,999 to local rules.
_FIRST_LOCAL_SIGNATURE = 1_000_000
_MICROSECONDS = 1_000_000


@dataclass
class _Group:
    first: dict[str, Any]
    last_time: int
    count: int = 0
    attack_probability: float = 0
    ports: set[int] = field(default_factory=set)


class EveWriter:
    def __init__(
        self, stream: BinaryIO, manifest: Manifest, window_seconds: int, zone: str, live: bool
    ):
        self._stream, self._manifest, self._live = stream, manifest, live
        self._window, self._zone = window_seconds * _MICROSECONDS, check_zone(zone)
        self._groups: dict[tuple[int, str | None, str | None, str], _Group] = {}

    def _times(self, results: pa.Table, source: str) -> list[int]:
        """Flows without a time get the time of scoring."""
        if "timestamp" not in results.column_names or results["timestamp"].null_count:
            return [pd.Timestamp.now("UTC").value // 1000] * len(results)
        times = parse_times(source, results["timestamp"].combine_chunks(), self._zone)
        return list(times.dt.as_unit("us").astype("int64").tolist())

    def write(self, results: pa.Table, source: str) -> None:
        alarms = active_alarms(results, self._manifest.classes[0])
        for flow, time in zip(
            alarms.to_pylist(), self._times(alarms, source) if len(alarms) else [], strict=True
        ):
            flow["time"] = time
            key = (time // self._window, flow.get("src_ip"), flow.get("dst_ip"), flow["verdict"])
            group = self._groups.get(key) or self._groups.setdefault(key, _Group(flow, time))
            group.first = flow if time < group.first["time"] else group.first
            group.last_time = max(group.last_time, time)
            group.count += 1
            group.attack_probability = max(group.attack_probability, flow["attack_probability"])
            if flow.get("dst_port") is not None:
                group.ports.add(flow["dst_port"])
        ports_held = sum(len(group.ports) for group in self._groups.values())
        if len(self._groups) > MAX_OPEN_ALERTS or ports_held > _MAX_OPEN_PORTS:
            self.close()
        elif self._live and self._groups:
            self._flush(before=max(self._times(results, source)) // self._window)

    def close(self) -> None:
        self._flush(before=float("inf"))

    def _flush(self, before: float) -> None:
        ready = [self._groups.pop(key) for key in list(self._groups) if key[0] < before]
        for group in sorted(ready, key=lambda group: group.first["time"]):
            self._stream.write(json.dumps(self._event(group)).encode() + b"\n")
        self._stream.flush()

    def _event(self, group: _Group) -> dict[str, Any]:
        flow, trained_on = group.first, self._manifest.trained_on
        protocol: int | None = flow.get("protocol")
        has_ports = protocol is None or protocol in _WITH_PORTS
        suffix = " (model trained on simulated data)" if trained_on.simulated else ""
        event: dict[str, Any] = {
            "timestamp": _eve_time(flow["time"]),
            "event_type": "alert",
            "src_ip": flow.get("src_ip"),
            "src_port": flow.get("src_port") if has_ports else None,
            "dest_ip": flow.get("dst_ip"),
            "dest_port": flow.get("dst_port") if has_ports else None,
            "proto": _PROTOCOLS.get(protocol, str(protocol)) if protocol else None,
            "community_id": community_id(flow),
            "alert": {
                "action": "allowed",
                "gid": 1,
                "signature_id": _FIRST_LOCAL_SIGNATURE
                + zlib.crc32(flow["verdict"].encode()) % 1_000_000,
                "rev": 1,
                "signature": f"FLOWSIEVE {flow['verdict']}{suffix}",
                "category": "Potentially Bad Traffic",
                "severity": 2,
            },
            "flowsieve": {
                "class": flow["verdict"],
                "count": group.count,
                "dest_ports": len(group.ports),
                "last_seen": _eve_time(group.last_time),
                "attack_probability": group.attack_probability,
                **{name: flow[name] for name in ("file", "row", "explanation") if name in flow},
            },
        }
        return {name: value for name, value in event.items() if value is not None}


def _eve_time(microseconds: int) -> str:
    return pd.Timestamp(microseconds, unit="us", tz="UTC").strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def community_id(flow: dict[str, Any]) -> str | None:
    """None where the flow lacks a part of the hash, as with ICMP's type and code."""
    protocol, ports = flow.get("protocol"), (flow.get("src_port"), flow.get("dst_port"))
    if protocol not in _WITH_PORTS or None in ports:
        return None
    try:
        source, target = (ipaddress.ip_address(flow.get(end) or "") for end in ("src_ip", "dst_ip"))
        hashed = communityid.FlowTuple(protocol, str(source), str(target), *ports)
    except (ValueError, communityid.FlowTupleError):
        return None
    return str(communityid.CommunityID().calc(hashed)) if source.version == target.version else None
