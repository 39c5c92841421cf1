"""Vary training flows, anew for each epoch."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from flowsieve.datasets.split import Rows, Split
from flowsieve.flows.columns import (
    ACTIVITY,
    AT,
    FLAGS,
    GAPS,
    HEADER_LENGTH_COPY,
    WINDOWS,
    positions,
)
from flowsieve.flows.exporters import CIC_2017
from flowsieve.flows.lengths import SIDES, refresh_derived
from flowsieve.models.specs import NetworkSpec

# A blend takes this share of its features from the benign flow.
_BENIGN_SHARE = 0.85
Features = NDArray[np.float32]
Mask = NDArray[np.bool_]
# Ethernet pads a frame to 60 bytes, which is 26 for the TCP header and payload together.
_PADDED_SEGMENT = 26
_CHANCES = {
    "varied at all": 0.3,
    "padding": 0.7,
    "teardown": 0.6,
    "options": 0.2,
    "forward window": 0.15,
    "backward window": 0.4,
    "flags": 0.3,
    "activity": 0.5,
    "single gap": 0.3,
}


def _with_benign_blends(
    rows: Rows, benign: np.ndarray, share: float, rng: np.random.Generator
) -> Rows:
    """Add benign flows with a few features of other flows: one odd value is no attack."""
    count = round(share * len(rows))
    is_benign = rng.random((count, rows.x.shape[1])) < _BENIGN_SHARE
    blends = np.where(
        is_benign,
        benign[rng.integers(len(benign), size=count)],
        rows.x[rng.integers(len(rows), size=count)],
    )
    return rows + Rows(blends, np.zeros(count, np.int64))


def augmenter(
    spec: NetworkSpec, split: Split, rng: np.random.Generator
) -> Callable[[Rows], Rows] | None:
    varies_metering = spec.portable and split.about.source.exporter == CIC_2017.name
    if not spec.benign_blends and not varies_metering:
        return None
    benign = split.train.x[split.train.y == 0]

    def augment(rows: Rows) -> Rows:
        rows = _with_benign_blends(rows, benign, spec.benign_blends, rng)
        return Rows(vary_metering(rows.x, rng), rows.y) if varies_metering else rows

    return augment


def vary_metering(flows: Features, rng: np.random.Generator) -> Features:
    """Most flows stay as they are. The others get each difference by chance."""
    chosen = rng.random(len(flows)) < _CHANCES["varied at all"]
    x = np.asfortranarray(flows[chosen])
    is_tcp = np.asarray((x[:, positions(*WINDOWS)] > 0).any(axis=1))

    def by_chance(difference: str, among: Mask | bool = True) -> Mask:
        return (rng.random(len(x)) < _CHANCES[difference]) & among

    with np.errstate(all="ignore"):
        _remove_padding(x, by_chance("padding", is_tcp), rng)
        _add_teardown(x, by_chance("teardown", is_tcp & (x[:, AT["Total Fwd Packets"]] > 1)), rng)
        _lose_tcp_options(x, by_chance("options", is_tcp))
        refresh_derived(x)
    _vary_windows(x, by_chance("forward window", is_tcp), by_chance("backward window", is_tcp), rng)
    # Exporters that do not measure these leave gaps after conversion.
    _set(x, by_chance("flags"), positions(*FLAGS, "Fwd PSH Flags"), np.nan)
    _set(x, by_chance("activity"), positions(*ACTIVITY), np.nan)
    # The Python exporter gives no statistics of a single gap.
    packets = x[:, AT["Total Fwd Packets"]] + x[:, AT["Total Backward Packets"]]
    _set(x, by_chance("single gap", packets == 2), positions(*GAPS), 0)

    varied = flows.copy()
    varied[chosen] = x
    return varied


def _set(x: Features, rows: Mask, columns: list[int], value: float) -> None:
    x[np.flatnonzero(rows)[:, None], columns] = value


def _remove_padding(x: Features, rows: Mask, rng: np.random.Generator) -> None:
    """Some captures count Ethernet padding as payload: 6 bytes after a bare header, 2 after a SYN's."""
    for side in SIDES:
        packets, shortest, longest = (
            x[:, AT[name]].copy() for name in (side.packets, side.shortest, side.longest)
        )
        padded = rows & (shortest > 0) & (shortest <= _PADDED_SEGMENT - 20)
        is_all_padding = rows & (longest <= _PADDED_SEGMENT - 20)
        empty = np.clip(
            np.round(packets * rng.uniform(0.3, 0.9, len(x))), 1, np.maximum(packets - 1, 1)
        )
        total = np.maximum(x[:, AT[side.total]] - padded * empty * shortest, longest)
        x[padded, AT[side.shortest]] = 0
        x[padded, AT[side.total]] = total[padded]
        x[padded, AT[side.mean]] = (total / packets)[padded]
        _set(
            x,
            is_all_padding,
            positions(side.total, side.longest, side.shortest, side.mean, side.deviation),
            0,
        )
        if side is SIDES[0]:
            with_data = x[:, AT["act_data_pkt_fwd"]]
            x[:, AT["act_data_pkt_fwd"]] = np.where(
                is_all_padding, 0, np.maximum(with_data - padded * empty, np.minimum(with_data, 1))
            )


def _add_teardown(x: Features, rows: Mask, rng: np.random.Generator) -> None:
    """The 2017 exporter ends a flow at the first FIN; later ones keep the closing packets."""
    for side in SIDES:
        packets, mean = x[:, AT[side.packets]].copy(), x[:, AT[side.mean]].copy()
        extra = rng.integers(0, 3, len(x)) * (rows & (packets > 0))
        grown = extra > 0
        after = packets + extra
        squares = (packets - 1) * x[:, AT[side.deviation]] ** 2 + packets * extra / after * mean**2
        x[grown, AT[side.deviation]] = np.sqrt(squares / (after - 1))[grown]
        x[grown, AT[side.mean]] = (mean * packets / after)[grown]
        x[grown, AT[side.headers]] *= (after / packets)[grown]
        x[grown, AT[side.shortest]] = 0
        x[:, AT[side.packets]] = after
    # A closing reset has a bare header.
    x[rows & (rng.random(len(x)) < 0.5), AT["min_seg_size_forward"]] = 20
    x[:, AT[HEADER_LENGTH_COPY]] = x[:, AT["Fwd Header Length"]]
    x[:, AT["Down/Up Ratio"]] = np.floor(
        x[:, AT["Total Backward Packets"]] / x[:, AT["Total Fwd Packets"]]
    )


def _lose_tcp_options(x: Features, rows: Mask) -> None:
    """Frame lengths do not tell where a header ends, so converted flows often get bare ones."""
    for side in SIDES:
        x[rows, AT[side.headers]] = 20 * x[rows, AT[side.packets]]
    x[rows, AT["min_seg_size_forward"]] = 20
    x[:, AT[HEADER_LENGTH_COPY]] = x[:, AT["Fwd Header Length"]]


def _vary_windows(
    x: Features, forward_rows: Mask, backward_rows: Mask, rng: np.random.Generator
) -> None:
    forward, backward = positions(*WINDOWS)
    others = np.round(2 ** rng.uniform(7, 16, len(x)))
    # The backward window is the last packet's in 2017 and the first's later. One packet is both.
    changed = backward_rows & (x[:, AT["Total Backward Packets"]] > 1)
    x[changed, backward] = np.where(
        rng.random(len(x)) < 0.5, others, rng.permutation(x[:, forward]).clip(min=others)
    )[changed]
    x[forward_rows, forward] = np.where(rng.random(len(x)) < 0.3, np.nan, rng.permutation(others))[
        forward_rows
    ]
