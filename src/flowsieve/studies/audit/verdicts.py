"""From an interval to a verdict on a claim."""

from flowsieve.evaluation.intervals import Estimate

HOLDS, SMALLER, FAILS, UNCLEAR = (
    "holds",
    "smaller",
    "does not hold",
    "too few rows or seeds to tell",
)


def on_gain(ours: Estimate, claimed: float) -> str:
    """Two questions: does the interval exclude no gain, and does it reach the claimed one?"""
    if ours.low > 0:
        return HOLDS if ours.high >= claimed else SMALLER
    return FAILS if ours.high < claimed else UNCLEAR


def on_ceiling(ours: Estimate, ceiling: float) -> str:
    return HOLDS if ours.high < ceiling else FAILS if ours.low > ceiling else UNCLEAR


def on_ratio(lead: Estimate, lead_over_claimed: Estimate) -> str:
    """For "A is k times B", from A - B and A - k B: the ratio itself is unbounded near B = 0."""
    if lead.high <= 0:
        return FAILS
    if lead.low > 0 and lead_over_claimed.low >= 0:
        return HOLDS
    return SMALLER if lead.low > 0 and lead_over_claimed.high < 0 else UNCLEAR


def on_count(sure: int, undecided: int, claimed: int) -> str:
    return HOLDS if sure >= claimed else FAILS if sure + undecided < claimed else UNCLEAR
