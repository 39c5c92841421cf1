"""The `ablation` stage: from STB to STO, one cumulative change at a time."""

from flowsieve import console, paths
from flowsieve.datasets.split import read_split
from flowsieve.experiments.execute import run_logged, run_name
from flowsieve.files import replacing
from flowsieve.params import Params
from flowsieve.tracking.logbook import data_tags
from flowsieve.tracking.runs import start_run
from flowsieve.training.outcome import load_outcomes, outcome_folder


def run(params: Params) -> None:
    steps, seeds = params.ablation_steps(), params.seeds
    ends = [
        outcome for name in ("stb", "sto") for outcome in load_outcomes(paths.RUNS / name, seeds)
    ]
    with start_run("ablation") as parent, replacing(paths.RUNS / "ablation") as draft:
        parent.log(
            params={"steps": list(steps), "seeds": seeds}, tags=data_tags(ends[0].record.about)
        )
        with console.series("Ablation", len(steps) * len(seeds)) as tick:
            for seed in seeds:
                split = read_split(paths.MAIN_SAMPLE, seed)
                for number, (name, spec) in enumerate(steps.items(), 1):
                    outcome = run_logged(
                        run_name(name, seed, seeds), spec, split, parent, known=ends
                    )
                    outcome.save(outcome_folder(draft / f"step-{number}", seed))
                    tick()
