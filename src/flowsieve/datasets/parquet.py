"""How flows are stored."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def parquet_writer(path: Path, columns: pa.Schema) -> pq.ParquetWriter:
    # A dictionary for numbers would save a fifth of the space and take half as long again.
    text = [field.name for field in columns if field.type == pa.string()]
    return pq.ParquetWriter(path, columns, use_dictionary=text, write_statistics=False)
