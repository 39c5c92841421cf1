"""What the text parser and the frame parser hand to the reader."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

GAP_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaN", "nan")
CUT_OFF = "cut-off or garbled line"


class Garbled(NamedTuple):
    line: int
    reason: str
    detail: str


@dataclass
class Piece:
    """Consecutive lines of a table, parsed but not yet checked."""

    lines: NDArray[np.int64]
    numbers: NDArray[np.float32]
    text: dict[int, pa.Array]
    garbled: list[Garbled] = field(default_factory=list)
    # Lines that never were flows, by reason.
    skipped: Counter[str] = field(default_factory=Counter)

    def drop(self, rows: NDArray[np.bool_]) -> None:
        self.lines, self.numbers = self.lines[~rows], self.numbers[~rows]
        self.text = {at: column.filter(~rows) for at, column in self.text.items()}


def not_a_number(line: int, column: str, cell: object) -> Garbled:
    return Garbled(line, "unreadable number", f"{column.strip()} is {str(cell)[:40]!r}")
