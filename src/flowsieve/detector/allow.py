"""Addresses and networks whose alarms are expected."""

import ipaddress
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowsieve.capture.addresses import is_ipv4
from flowsieve.capture.arrays import Columns, hashed
from flowsieve.errors import FlowsieveError
from flowsieve.flows.schemas import map_text

_ENDS = {"from": ("src_ip",), "to": ("dst_ip",)}
# No host has an address like a netmask's or a router's wildcard mask's, but for the broadcast one.
_MASK = r"(?:255\.(?!255\.255\.255)|0\.(?!0\.0\.0)|(?:128|192|240|248|252|254)\.0\.0\.0(?![\d/]))"
_ADDRESS_AND_MASK = re.compile(
    rf"((?<![^\s,;])[\d.]+)[\s,;]+(?:(?:net)?mask\s+|(?={_MASK}[\d.]*(?![^\s,;])))"
)


def _network(word: str, place: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        entry = ipaddress.ip_interface(word)
    except ValueError:
        entry = None
    if entry is None or ("/" not in word and re.match(_MASK, word)):
        raise FlowsieveError(
            f"{place}: {word[:60]!r} is no address or network. "
            "Expected entries such as 192.0.2.7 or from 198.51.100.0/24."
        )
    if int(entry.ip) != int(entry.network.network_address):
        raise FlowsieveError(
            f"{place}: {word!r} has host bits under its mask. Write {entry.ip} for the one "
            f"address, or {entry.network} for all {entry.network.num_addresses:,}."
        )
    return entry.network


class AllowList:
    """One entry a line. It matches either end of a flow, unless it starts with `from` or `to`."""

    def __init__(self, path: Path):
        # For each end: IP version and netmask to the networks' first addresses.
        self._networks: dict[str, dict[tuple[int, int], set[int]]] = {
            "src_ip": defaultdict(set),
            "dst_ip": defaultdict(set),
        }
        self.path = path
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise FlowsieveError(f"{path}: {error.strerror}.") from None
        for number, line in enumerate(lines, 1):
            entries = _ADDRESS_AND_MASK.sub(r"\1/", line.partition("#")[0].lower().replace('"', ""))
            words = entries.replace(",", " ").replace(";", " ").split()
            ends = (
                _ENDS[words.pop(0)]
                if len(words) > 1 and words[0] in _ENDS
                else tuple(self._networks)
            )
            for word in words:
                network = _network(word, f"{path}: line {number}")
                for end in ends:
                    self._networks[end][network.version, int(network.netmask)].add(
                        int(network.network_address)
                    )

    def _contains(self, end: str, text: str) -> bool:
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return False
        return any(
            version == address.version and int(address) & mask in firsts
            for (version, mask), firsts in self._networks[end].items()
        )

    def matches(
        self, identifiers: dict[str, pa.Array], is_alarm: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        allowed = np.zeros(len(is_alarm), bool)
        for end in self._networks.keys() & identifiers.keys():
            addresses = identifiers[end].filter(is_alarm).fill_null("")
            found = map_text(addresses, lambda text, end=end: self._contains(end, text), pa.bool_())  # type: ignore[misc]
            allowed[is_alarm] |= np.asarray(found, bool)
        return allowed

    def covers(self, connections: Columns) -> NDArray[np.bool_]:
        allowed = np.zeros(len(connections), bool)
        for end, addresses in (("src_ip", connections.src), ("dst_ip", connections.dst)):
            is_short = is_ipv4(addresses)
            for (version, mask), firsts in self._networks[end].items():
                halves = np.array([divmod(one, 2**64) for one in (mask, *firsts)], np.uint64)
                is_inside = np.isin(hashed(addresses & halves[0]), hashed(halves[1:]))
                allowed |= is_inside & (is_short == (version == 4))
        return allowed
