"""The `train` stages: one model of params.yaml on each seed's main sample."""

from pathlib import Path

from flowsieve import paths
from flowsieve.datasets.split import read_split
from flowsieve.models.specs import Spec
from flowsieve.params import Params
from flowsieve.studies.logged import run_logged, run_name
from flowsieve.studies.outputs import save_model_outputs
from flowsieve.training.outcome import Outcome


def train_each_seed(name: str, spec: Spec, sample: Path, seeds: list[int]) -> list[Outcome]:
    return [
        run_logged(run_name(name, seed, seeds), spec, read_split(sample, seed)) for seed in seeds
    ]


def run(params: Params, name: str) -> None:
    save_model_outputs(
        name, train_each_seed(name, params.spec(name), paths.MAIN_SAMPLE, params.seeds)
    )
