"""Parse tables that are already in columns: DataFrames, and Parquet through them."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from flowsieve.flows import layouts
from flowsieve.flows.numbers import parse_number
from flowsieve.flows.pieces import Garbled, Piece, not_a_number
from flowsieve.flows.schemas import Hints, Schema

# No power of two, at which the columns of a row would compete for the same cache lines.
ROWS_A_PIECE = 32_000


class Frames:
    """Consecutive DataFrames with the same columns, of which there is at least one."""

    def __init__(
        self, source: str, frames: Iterable[pd.DataFrame], schema: Schema | None, hints: Hints
    ):
        rest = iter(frames)
        first = next(rest)
        self._frames = chain([first], rest)
        columns = [str(name) for name in first.columns.tolist()]
        if schema is None:
            sample = first.head(200).astype("string").fillna("").to_numpy().tolist()
            schema = layouts.choose_schema(source, columns, sample, hints)
        self.layout = layouts.match_layout(source, columns, schema)

    def __iter__(self) -> Iterator[Piece]:
        done = 0
        numeric, text = self.layout.numeric, self.layout.text
        for frame in self._frames:
            lines = np.arange(done + 1, done + 1 + len(frame))
            done += len(frame)
            cells = frame.take(numeric, axis=1)
            garbled: dict[int, Garbled] = {}
            try:
                numbers = cells.to_numpy(np.float32)
            except (ValueError, TypeError, OverflowError):
                numbers = self._numbers_among_text(cells, lines.tolist(), garbled)
            texts = {position: _as_text(frame.iloc[:, position]) for position in text}
            if garbled:
                keep = ~np.isin(lines, list(garbled))
                lines, numbers = lines[keep], numbers[keep]
                texts = {position: column.filter(keep) for position, column in texts.items()}
            yield Piece(lines, numbers, texts, sorted(garbled.values()))

    @staticmethod
    def _numbers_among_text(
        cells: pd.DataFrame, lines: list[int], garbled: dict[int, Garbled]
    ) -> np.ndarray:
        numbers = np.full(cells.shape, np.nan, np.float32, order="F")
        for position, (name, column) in enumerate(cells.items()):
            if pd.api.types.is_numeric_dtype(column):
                numbers[:, position] = column.to_numpy(np.float32, na_value=np.nan)
                continue
            for row, cell in enumerate(column.astype("string").fillna("")):
                try:
                    numbers[row, position] = parse_number(cell, ".")
                except ValueError:
                    garbled.setdefault(lines[row], not_a_number(lines[row], str(name), cell))
        return numbers


def _as_text(column: pd.Series) -> pa.Array:
    # Through Arrow where possible, so that 1.0 and 1 give the same text.
    is_numeric = pd.api.types.is_numeric_dtype(column)
    array = pa.array(column if is_numeric else column.astype("str")).cast(pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def slices(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    if len(frame) <= ROWS_A_PIECE:
        yield frame
        return
    for start in range(0, len(frame), ROWS_A_PIECE):
        yield frame.iloc[start : start + ROWS_A_PIECE]
