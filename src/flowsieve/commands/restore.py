"""Fill MLflow and the registry from the pipeline's outputs, after the database is lost or new."""

from pathlib import Path

from flowsieve import console, paths
from flowsieve.errors import FlowsieveError
from flowsieve.experiments.execute import log_again, run_name
from flowsieve.params import RESIZED, TUNED, Params
from flowsieve.registry import versions
from flowsieve.stages import register
from flowsieve.tracking.runs import Run, is_unlogged, start_run
from flowsieve.training.outcome import Outcome


def _log_folder(name: str, folder: Path, seeds: list[int], parent: Run | None = None) -> None:
    for path in sorted(folder.glob("seed-*")):
        outcome = Outcome.load(path)
        with start_run(run_name(name, outcome.record.about.seed, seeds), parent) as run:
            log_again(run, outcome)
        console.say(f"Logged {name}.")


def restore_tracking(params: Params) -> None:
    if not all((paths.DETECTORS / name).exists() for name in params.registry.candidates):
        raise FlowsieveError(
            f"{paths.DETECTORS}: nothing to restore from. Run `dvc pull` or `dvc repro`."
        )
    for name in (*params.compare, RESIZED, TUNED):
        _log_folder(name, paths.RUNS / name, params.seeds)
    if params.plans("ablation") and (paths.RUNS / "ablation").exists():
        with start_run("ablation") as parent:
            for step, name in enumerate(params.ablation_steps(), 1):
                _log_folder(name, paths.RUNS / "ablation" / f"step-{step}", params.seeds, parent)
    for study in sorted((paths.RUNS / "search").glob("trials/*")):
        with start_run("search") as parent:
            parent.log(params={"study": study.name})
            for folder in sorted(study.iterdir()):
                _log_folder(folder.name, folder, params.seeds[:1], parent)

    if is_unlogged():
        raise FlowsieveError("not every run was logged. Restore again when MLflow is back.")
    restored = register.run(params)
    if champion := versions.champion(restored.name):
        try:
            versions.load_checked(champion)
        except FlowsieveError as error:
            raise FlowsieveError(
                f"the champion, version {champion.version}, is not among the pipeline's outputs and "
                f"cannot be loaded ({error}) Bring its files back from a backup, or use the version "
                f"that was restored: flowsieve promote {restored.version}"
            ) from None
