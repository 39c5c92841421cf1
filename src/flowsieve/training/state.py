"""A fitted network in a form that can be trained further. Stored as plain arrays, with no pickle."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from flowsieve.models.encodings import Encoding

STATE_FILE = "state.npz"


@dataclass(frozen=True)
class State:
    encoding: Encoding
    weights: list[np.ndarray]

    def save(self, path: Path) -> None:
        named = {field.name: getattr(self.encoding, field.name) for field in fields(Encoding)}
        np.savez(
            path,
            *self.weights,
            **{name: value for name, value in named.items() if value is not None},
        )

    @classmethod
    def load(cls, path: Path) -> "State":
        with np.load(path) as stored:
            arrays = dict(stored)
        n_weights = sum(name.startswith("arr_") for name in arrays)
        weights = [arrays.pop(f"arr_{number}") for number in range(n_weights)]
        arrays |= {
            "signed_log": bool(arrays["signed_log"]),
            "limits": tuple(arrays["limits"].tolist()),
        }
        return cls(Encoding(**arrays), weights)
