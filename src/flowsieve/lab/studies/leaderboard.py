"""Networks against trees, on the same splits, with the same calibration and threshold."""

from collections.abc import Mapping, Sequence
from typing import TypeGuard

from flowsieve.base import paths
from flowsieve.lab.datasets.split import read_split
from flowsieve.lab.experiments.resume import cross_fitted, resumable
from flowsieve.lab.experiments.tuning import tune_trees
from flowsieve.lab.params import Params
from flowsieve.lab.studies import each_seed, means
from flowsieve.lab.studies.means import TITLES, Figures, Outcomes, cells, mean_of, paired
from flowsieve.lab.studies.parents import publish
from flowsieve.lab.studies.plots import ranking_chart
from flowsieve.lab.tracking.runs import start_run
from flowsieve.lab.training.outcome import Outcome
from flowsieve.models.specs import Spec, TreeSpec
from flowsieve.output.canvas import picture
from flowsieve.output.page import Section, Table
from flowsieve.output.wording import STYLES, plus_minus


def is_plain_tree(spec: object) -> TypeGuard[TreeSpec]:
    return isinstance(spec, TreeSpec) and spec.on_network is None


def run(params: Params) -> None:
    seeds, budget, settings = params.seeds, params.registry.false_alarm_budget, params.leaderboard
    specs = {name: params.spec(name) for name in settings.models}
    untuned = {name: spec for name, spec in specs.items() if is_plain_tree(spec)}

    with start_run("leaderboard") as parent:
        n_runs = (len(specs) + len(untuned)) * len(seeds) + len(untuned) * settings.tree_trials
        with resumable("Leaderboard", parent, n_runs, seeds) as resume:
            # Tuned once, on the first seed, as `search` tunes STO. Few validation rows can mislead
            # the tuning, so the untuned trees compete as well.
            split = read_split(paths.MAIN_SAMPLE, seeds[0])
            for name, base in untuned.items():
                tuned = tune_trees(resume, name, base, split, settings.tree_trials, budget)
                if tuned != base:
                    specs[f"{name}, tuned"] = tuned
            models: dict[str, list[Outcome]] = {name: [] for name in specs}
            for seed in seeds:
                split = read_split(paths.MAIN_SAMPLE, seed)
                for name, spec in specs.items():
                    outcome = resume(name, spec, split)
                    models[name].append(
                        cross_fitted(name, outcome, split) if settings.cross_fit else outcome
                    )

        measured = {name: means.detector_figures(own, budget) for name, own in models.items()}
        ranked = sorted(models, key=lambda name: -mean_of(measured[name], "macro_f1").value)
        models = {name: models[name] for name in ranked}
        results = {name: measured[name] for name in ranked}
        metrics = {
            f"{metric}/{name}": mean_of(values, metric).value
            for name, values in results.items()
            for metric in STYLES
        }
        parent.log(metrics, settings.model_dump() | {"seeds": seeds})
        publish(parent, "leaderboard", _sections(params, models, results), models[ranked[0]])


def _ranking(results: Mapping[str, Sequence[Figures]], best_tree: str | None) -> Table:
    rows = [[name, *cells(values)] for name, values in results.items()]
    if best_tree is None:
        return Table(["model", *TITLES], rows)
    for row, values in zip(rows, results.values(), strict=True):
        row += [
            ""
            if row[0] == best_tree
            else plus_minus(paired(values, results[best_tree], metric), *STYLES[metric][1:], "+")
            for metric in ("macro_f1", "false_alarm_rate")
        ]
    return Table(["model", *TITLES, f"macro-F1 − {best_tree}", f"false alarms − {best_tree}"], rows)


def _settings(spec: Spec) -> str:
    return ", ".join(f"{key}: {to}" for key, to in spec.model_dump(exclude_defaults=True).items())


def _sections(
    params: Params, models: Outcomes, results: Mapping[str, Sequence[Figures]]
) -> list[Section]:
    """The models come best first."""
    budget, first = params.registry.false_alarm_budget, next(iter(models.values()))
    specs = {name: outcomes[0].record.spec for name, outcomes in models.items()}
    ranking = _ranking(results, next((name for name in specs if is_plain_tree(specs[name])), None))
    chart = ranking_chart(results, lambda name, metric: mean_of(results[name], metric))
    caption = f"{means.describe_data(first)}; mlflow run . -e leaderboard"
    drawn = picture("Macro-F1 and false alarms", chart, caption)
    settings = [[name, _settings(spec)] for name, spec in specs.items()]
    evidence = (
        "validation and cross-fitted training" if params.leaderboard.cross_fit else "validation"
    )
    explanation = (
        "Test and unseen rows together. Every model is calibrated, and its threshold set for a false-alarm "
        f"budget of {budget * 100:g} %, on {evidence} rows. A figure after ± is half a 95 % interval over "
        "seeds; differences are paired by seed, against the tree model that scores best here."
    )
    return [
        Section("Ranking", [explanation, ranking, drawn]),
        Section("Recall by class, %, with 95 % intervals", [means.recall_table(models, budget)]),
        Section("Specs, after tuning", [Table(["model", "settings"], settings, left=2)]),
        each_seed.section(models, budget),
    ]
