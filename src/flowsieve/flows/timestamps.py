"""Read the exporters' timestamps."""

from functools import lru_cache

import pandas as pd
import pyarrow as pa

from flowsieve.errors import FlowsieveError

_DAY_FIRST = (
    r"^(?P<day>\d{1,2})[./-](?P<month>\d{1,2})[./-](?P<year>\d{4}),?[ T]+"
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?P<half>[AaPp])?\.?[Mm]?\.?$"
)


@lru_cache
def check_zone(zone: str) -> str:
    try:
        pd.Timestamp(0, tz=zone)
    except (KeyError, ValueError, OSError):
        raise FlowsieveError(
            f"unknown time zone {zone!r}. Expected a name such as Europe/Paris."
        ) from None
    return zone


def parse_times(source: str, text: pa.Array, zone: str = "UTC") -> "pd.Series[pd.Timestamp]":
    """UTC times from ISO 8601, epoch seconds, or day-first dates as the Java exporters write them.

    A time without an offset is taken to be in `zone`.
    """
    encoded = text.fill_null("").dictionary_encode()
    cells = pd.Series(encoded.dictionary.to_pylist(), dtype="str")

    parts = cells.str.extract(_DAY_FIRST)
    half = parts.pop("half").str.lower()
    numbers = parts.astype(float).fillna({"second": 0})
    numbers["hour"] = numbers["hour"].where(half.isna(), numbers["hour"] % 12 + 12 * (half == "p"))
    local = pd.to_datetime(numbers, errors="coerce").dt.as_unit("us")

    is_iso = cells.str.match(r"\d{4}[-/]\d\d?[-/]\d")
    has_offset = is_iso & cells.str.contains(r":\d\d(?:\.\d+)?\s*(?:Z|[-+]\d\d(?::?\d\d)?)$")
    local = local.fillna(
        pd.to_datetime(cells.where(is_iso & ~has_offset), format="ISO8601", errors="coerce")
    )
    # In the hour that a change of clocks repeats, the earlier reading is taken.
    times = local.dt.tz_localize(
        check_zone(zone), ambiguous=True, nonexistent="shift_forward"
    ).dt.tz_convert("UTC")
    times = times.fillna(
        pd.to_datetime(cells.where(has_offset), format="ISO8601", utc=True, errors="coerce")
    )
    epoch = cells.where(cells.str.fullmatch(r"\d{9,10}(?:\.\d+)?")).astype(float)
    times = times.fillna(pd.to_datetime((epoch * 1e6).round(), unit="us", utc=True))

    if times.isna().any():
        raise FlowsieveError(
            f"{source}: cannot read the time {cells[times.isna()].iloc[0]!r}. Expected ISO 8601, "
            "epoch seconds, or day/month/year with the day first."
        )
    return times.take(encoded.indices.to_numpy()).reset_index(drop=True)
