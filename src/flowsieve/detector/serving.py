"""The detector as an MLflow model. MLflow imports this module and calls `_load_pyfunc`."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from flowsieve.detector.detector import as_frame
from flowsieve.detector.engine import Engine, Options, result_columns
from flowsieve.errors import FlowsieveError
from flowsieve.flows import exporters

EXPORTER_VARIABLE = "FLOWSIEVE_EXPORTER"
_SOURCE = "the request"


def _refuse(message: str) -> None:
    # A response has no room for warnings, and must have one row for each row asked about.
    raise FlowsieveError(message.replace(" set aside:", ":"))


class ServedDetector:
    def __init__(self, folder: Path):
        self._engine = Engine(folder)
        # Never recognised from a request: the verdict would depend on the other flows in it.
        named = os.environ.get(EXPORTER_VARIABLE)
        self._exporter = exporters.named(named).name if named else self._engine.manifest.exporter

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self._score(
                _as_flows(model_input), (params or {}).get("exporter") or self._exporter
            )
        except FlowsieveError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _score(self, flows: pd.DataFrame, exporter: str | None) -> pd.DataFrame:
        table = self._engine.reader(exporter, _refuse).frame(flows, _SOURCE)
        columns = result_columns([], Options(), with_file=False)
        results = [
            result for _, result in self._engine.score(table, columns, Options(), lambda _: None)
        ]
        if table.rows != len(flows):
            raise FlowsieveError(f"{_SOURCE}: {len(flows) - table.rows} of its rows are blank.")
        return as_frame(results, columns).drop(columns="row")


def _as_flows(model_input: Any) -> pd.DataFrame:
    """Take any shape that MLflow's server hands on: a frame, records, columns or one flow."""
    if isinstance(model_input, pd.DataFrame):
        return model_input
    try:
        if isinstance(model_input, dict):
            columns = {
                name: cells.tolist() if hasattr(cells, "tolist") else cells
                for name, cells in model_input.items()
            }
            is_one_flow = not any(isinstance(cells, list) for cells in columns.values())
            return pd.DataFrame([columns] if is_one_flow else columns)
        return pd.DataFrame(list(model_input))
    except (ValueError, TypeError):
        raise FlowsieveError(f"{_SOURCE}: expected a table of flows with named columns.") from None


def _load_pyfunc(path: str) -> ServedDetector:
    return ServedDetector(Path(path))
