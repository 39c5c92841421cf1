"""Tell from a file's values which flow exporter wrote it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError
from flowsieve.flows.columns import AT, FLAGS, SUBFLOW_TOTALS, TIMES, WINDOWS, positions

# Recognition reads this many rows, so that it does not depend on how a file is cut into batches.
EVIDENCE_ROWS = 2_000


@dataclass(frozen=True)
class Exporter:
    name: str
    title: str
    # "shuffled" is the first packet's flags under the wrong names.
    flags: Literal["shuffled", "first packet", "counts", "unusable"]
    lengths: Literal["payload", "frame"] = "payload"
    absent_window: int = -1
    has_forward_window: bool = True
    has_idle_times: bool = True
    subflows_are_totals: bool = False
    doubles_first_packet: bool = False
    in_seconds: bool = False


def _python(
    version: str, title: str, flags: Literal["counts", "unusable"], recent: bool = False
) -> Exporter:
    return Exporter(
        f"python-{version}",
        f"Python cicflowmeter {title}",
        flags,
        lengths="frame",
        absent_window=0,
        has_idle_times=False,
        doubles_first_packet=recent,
        in_seconds=recent,
    )


CIC_2017 = Exporter(
    "cic-2017",
    "CICFlowMeter until May 2018, as in CICIDS2017 and CSE-CIC-IDS2018",
    "shuffled",
    subflows_are_totals=True,
)
EXPORTERS = {
    exporter.name: exporter
    for exporter in (
        CIC_2017,
        Exporter(
            "cic-ddos2019", "the CICFlowMeter of CIC-DDoS2019", "unusable", subflows_are_totals=True
        ),
        Exporter(
            "java-2018",
            "CICFlowMeter from June 2018 to October 2019",
            "first packet",
            has_forward_window=False,
        ),
        Exporter(
            "java-2019",
            "CICFlowMeter from October 2019 to 2020",
            "counts",
            has_forward_window=False,
            has_idle_times=False,
        ),
        Exporter("java-2021", "CICFlowMeter since 2021", "counts", absent_window=0),
        Exporter("corrected", "DistriNet's corrected CICFlowMeter", "counts", absent_window=0),
        _python("0.1", "until 0.1.7", "unusable"),
        _python("0.2", "0.1.8 to 0.2", "counts"),
        _python("0.3", "since 0.3", "counts", recent=True),
    )
}


def named(name: str) -> Exporter:
    if name.lower() not in EXPORTERS:
        raise FlowsieveError(f"unknown exporter {name!r}. Expected one of {', '.join(EXPORTERS)}.")
    return EXPORTERS[name.lower()]


def _ticks_a_second(features: NDArray[np.float32]) -> NDArray[np.float32]:
    """Per flow: about 1e6 for microseconds, about 1 for seconds, else no evidence."""
    packets = features[:, AT["Total Fwd Packets"]] + features[:, AT["Total Backward Packets"]]
    with np.errstate(all="ignore"):
        return features[:, AT["Flow Duration"]] * features[:, AT["Flow Packets/s"]] / packets


def _is_in_seconds(ticks: NDArray[np.float32]) -> NDArray[np.bool_]:
    return (ticks > 0.01) & (ticks < 100)


def in_microseconds(features: NDArray[np.float32], exporter: Exporter) -> NDArray[np.float32]:
    """Each flow shows its own time unit; the exporter decides only where it does not."""
    ticks = _ticks_a_second(features)
    in_seconds = _is_in_seconds(ticks)
    if exporter.in_seconds:
        in_seconds |= ~(np.isfinite(ticks) & (ticks >= 100))
    if not in_seconds.any():
        return features
    features = features.copy(order="K")
    with np.errstate(over="ignore"):
        features[np.flatnonzero(in_seconds)[:, None], positions(*TIMES)] *= 1e6
    return features


def recognise(features: NDArray[np.float32], layout: str) -> Exporter:
    """The exporter that the values point to; the 2017 one where nothing speaks against it."""
    rows = features[:EVIDENCE_ROWS]

    def column(name: str) -> NDArray[np.float32]:
        return rows[:, AT[name]]

    forward_window, backward_window = (column(name) for name in WINDOWS)
    flags = rows[:, positions(*FLAGS)]
    subflow_difference = (
        rows[:, positions(*SUBFLOW_TOTALS)] - rows[:, positions(*SUBFLOW_TOTALS.values())]
    )
    subflows_are_totals = (np.abs(subflow_difference) > 0).any(axis=1).mean() < 0.1
    has_absent_window = (forward_window == -1).any() or (backward_window == -1).any()

    # A frame is at least 42 bytes, whereas nearly every TCP flow has a packet without payload.
    has_only_frames = not (column("Min Packet Length") < 40).any()
    has_hint = layout == "snake-case-names" or (forward_window > 0).sum() >= 10
    if has_only_frames and has_hint and subflows_are_totals and not has_absent_window:
        if _is_in_seconds(_ticks_a_second(rows)).any():
            return EXPORTERS["python-0.3"]
        # Until 0.1.7 the columns held IP flags, of which only the first is ever set.
        return EXPORTERS["python-0.2" if (flags[:, 1:] > 0).any() else "python-0.1"]

    counts_flags = (flags > 1).any()
    answered_tcp = backward_window >= 0
    lacks_forward_window = answered_tcp.any() and (forward_window[answered_tcp] == -1).all()
    if (column("Idle Max") > 1e14).any() or (counts_flags and lacks_forward_window):
        return EXPORTERS["java-2019"]
    if lacks_forward_window:
        return EXPORTERS["java-2018"]
    if counts_flags or not subflows_are_totals:
        has_fractional_ratio = (np.nan_to_num(column("Down/Up Ratio"), posinf=0) % 1 > 0).any()
        return EXPORTERS[
            "corrected" if has_fractional_ratio or layout == "corrected" else "java-2021"
        ]

    # The first packet's PSH flag shows twice, and which flag column repeats it gives the order.
    pushes = column("Fwd PSH Flags") > 0
    in_rst_column = (column("RST Flag Count")[pushes] > 0).sum()
    in_syn_column = (column("SYN Flag Count")[pushes] > 0).sum()
    if in_rst_column > in_syn_column or layout == "cic-ddos2019":
        return EXPORTERS["cic-ddos2019"]
    return CIC_2017
