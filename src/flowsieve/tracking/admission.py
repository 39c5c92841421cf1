"""Add a detector to the registry, through the promotion gate."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from flowsieve.datasets.split import About, Rows
from flowsieve.detector.engine import Engine
from flowsieve.detector.manifest import MANIFEST_FILE, Manifest, read_manifest
from flowsieve.errors import FlowsieveError
from flowsieve.tracking import registry
from flowsieve.tracking.fetch import fetch
from flowsieve.tracking.gate import judge
from flowsieve.tracking.packaging import package
from flowsieve.tracking.runs import Run
from flowsieve.tracking.store import connect, project_lock
from flowsieve.training.outcome import Outcome

# isort: split
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

# Kept with the run, outside the model: the gate and `adapt` need them, and an export does not.
_FINGERPRINTS = "training_fingerprints.npy"
_OUTCOME = "training"


@dataclass(frozen=True)
class Admission:
    name: str
    version: int
    alias: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.name} version {self.version} ({self.alias or 'no alias'}): {self.reason}."


def training_fingerprints(version: ModelVersion) -> NDArray[np.uint64]:
    return np.asarray(np.load(fetch(f"runs:/{version.run_id}/{_FINGERPRINTS}")))


def stored_outcome(version: ModelVersion) -> Outcome:
    return Outcome.load(fetch(f"runs:/{version.run_id}/{_OUTCOME}"))


def admit(
    run: Run,
    base_name: str,
    detector: Path,
    outcome: Outcome,
    trained_on: NDArray[np.uint64],
    rows: Rows,
    about: About,
) -> Admission:
    """`trained_on` holds the fingerprints of its training flows; the gate judges on `rows`."""
    manifest = read_manifest(detector)
    name = registry.registry_name(base_name, manifest.table)
    digest = hashlib.sha256((detector / MANIFEST_FILE).read_bytes()).hexdigest()[:16]
    params = {
        "model": manifest.trained_on.model,
        "data_hash": manifest.trained_on.data_hash,
        "false_alarm_budget": manifest.false_alarm_budget,
    }
    metrics = {f"detector_val_{metric}": value for metric, value in manifest.validation.items()}
    run.log(metrics | {"threshold": manifest.threshold}, params)

    with project_lock():
        same = [
            version
            for version in registry.all_versions(name)
            if version.tags.get("digest") == digest
        ]
        # A version without a reason was interrupted before the gate, and goes through it now.
        if same and "reason" in same[0].tags:
            alias = next(iter(same[0].aliases), None)
            return Admission(
                name, int(same[0].version), alias, "this detector was registered before"
            )
        if not same:
            _upload(run, detector, outcome, trained_on)
        version = same[0] if same else _create_version(run, name, manifest, digest)
        candidate, current = registry.load_checked(version), registry.champion(name)
        wins, reason = _against(current, candidate, trained_on, rows, about)
        alias = registry.CHAMPION if wins else registry.CHALLENGER
        registry.give_alias(version, alias, reason, current if wins else None)
    run.log(tags={"version": version.version, "alias": alias, "reason": reason})
    return Admission(name, int(version.version), alias, reason)


def _against(
    current: ModelVersion | None,
    candidate: Engine,
    trained_on: NDArray[np.uint64],
    rows: Rows,
    about: About,
) -> tuple[bool, str]:
    if current is None:
        return True, "there was no champion"
    try:
        champion, seen = registry.load_checked(current), training_fingerprints(current)
    except FlowsieveError as error:
        return False, f"version {current.version} could not be loaded to compare with ({error})"
    wins, reason = judge(candidate, champion, rows, about, np.concatenate([trained_on, seen]))
    return wins, f"{'replaces' if wins else 'does not replace'} version {current.version}: {reason}"


def _upload(run: Run, detector: Path, outcome: Outcome, trained_on: NDArray[np.uint64]) -> None:
    with TemporaryDirectory() as temporary:
        package(detector, Path(temporary, "model"))
        np.save(Path(temporary, _FINGERPRINTS), np.unique(trained_on))
        replace(outcome, scores={}).save(Path(temporary, _OUTCOME))
        run.attach(Path(temporary))


def _create_version(run: Run, name: str, manifest: Manifest, digest: str) -> ModelVersion:
    client, origin = connect(), manifest.trained_on
    with suppress(MlflowException):  # It exists already.
        client.create_registered_model(name)
    client.set_registered_model_tag(name, "made_by", "flowsieve")
    tags = {
        "model": origin.model,
        "data": origin.data[:5000],
        "simulated": str(origin.simulated).lower(),
        "training_rows": origin.training_rows,
        "format_version": manifest.format_version,
        "digest": digest,
        "threshold": manifest.threshold,
    }
    for metric in manifest.validation.keys() & {"macro_f1", "false_alarm_rate", "detection_rate"}:
        tags[f"val_{metric}"] = manifest.validation[metric]
    return client.create_model_version(
        name,
        f"{client.get_run(run.id).info.artifact_uri}/model",
        run.id,
        {key: str(value) for key, value in tags.items()},
        description=f"{origin.model}, trained on {origin.training_rows:,} flows ({origin.data[:1000]})",
    )
