"""The error that a user can cause and mend."""

from collections.abc import Sequence
from importlib.util import find_spec


class FlowsieveError(Exception):
    """Bad input or settings. The message names the file and the cause."""


class NoFlows(FlowsieveError):
    """A file without a single flow, which a sensor may well write in a quiet hour."""


def some(names: Sequence[str], most: int = 8) -> str:
    """List names for a message, cutting a long list short."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def require_full_install(subject: str, instead: str = "") -> None:
    """flowsieve-sensor has all of the code, but not the libraries for training and the registry."""
    if not (find_spec("mlflow") and find_spec("dvc")):
        raise FlowsieveError(
            f"{subject} needs more than flowsieve-sensor. Install the package flowsieve{instead}."
        )
