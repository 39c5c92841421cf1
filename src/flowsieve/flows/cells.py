"""Keep users' text from running as a formula in a spreadsheet."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def spreadsheet_text(cell: str) -> str:
    return f"'{cell}" if re.match(_FORMULA_START, cell) else cell


def spreadsheet_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.match_substring_regex(column.unique(), _FORMULA_START)).as_py():
        return column
    is_formula = pc.match_substring_regex(column, _FORMULA_START)
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
