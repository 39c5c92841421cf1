"""The leaderboard, the audit and the transfer matrix, on the smallest settings."""

import re

import pandas as pd
import pytest

from flowsieve.lab.datasets.simulate import simulate
from flowsieve.lab.studies import published
from flowsieve.lab.studies.audit import claims
from flowsieve.lab.studies.audit.claims import same_size_mlp
from flowsieve.lab.training.fit import this_processor
from flowsieve.models.network import build_network
from flowsieve.models.specs import changed
from flowsieve.traffic.flows.columns import FEATURES
from tests.helpers import edit_params, run, tracked_runs

pytestmark = pytest.mark.slow

FEW_TREES = {"models.xgboost.n_trees": 5}


def test_the_leaderboard_pairs_seeds_and_resumes(project):
    settings = {
        "seeds": [42, 1],
        "leaderboard.models": ["mlp", "xgboost", "benign"],
        "leaderboard.tree_trials": 2,
        "leaderboard.cross_fit": True,
    }
    edit_params(project, FEW_TREES | settings | {"models.mlp.training.epochs": 3})
    first = run("flowsieve", "run", "leaderboard", cwd=project).said
    assert re.search(r"\nbenign .* ± .* -0\.\d+ ± ", first)
    page = (project / "reports/leaderboard.html").read_text()
    ranking = pd.read_csv(project / "reports/paper/leaderboard/ranking.csv")
    assert set(ranking["seeds"]) == {"42 1"}
    assert (ranking["macro-F1, low"] <= ranking["macro-F1"]).all()
    runs = pd.read_csv(project / "reports/paper/leaderboard/each-seed.csv").groupby("cell")
    assert runs["seed"].agg(list).tolist() == [[42, 1]] * len(ranking)
    assert runs["detector_macro_f1"].mean()[ranking["model"]].tolist() == pytest.approx(
        ranking["macro-F1"].tolist(), abs=1e-3
    )
    trials = [
        one for one in tracked_runs(project) if one.info.run_name.startswith("xgboost, trial")
    ]
    assert len(trials) == 2
    assert not any("test_accuracy" in one.data.metrics for one in trials)

    earlier = len(tracked_runs(project))
    run("flowsieve", "run", "leaderboard", cwd=project)
    assert {one.data.tags.get("reused") for one in tracked_runs(project)[earlier + 1 :]} == {"true"}
    assert (project / "reports/leaderboard.html").read_text() == page


def test_the_audit_passes_no_verdict_on_undertrained_models(project):
    settings = {"audit.seeds": [42], "audit.token_training_rows": 100, "training.epochs": 1}
    settings["audit.tokens"] = ["uncapped standard", "capped signed_log", "feature_own", "group"]
    settings |= {"audit.token_seeds": [42], "audit.readings": [["no positions", "full sample"]]}
    edit_params(
        project,
        FEW_TREES | settings | {"models.ftt.n_blocks": 0, "models.sieve.training.epochs": 2},
    )
    run("flowsieve", "run", "audit", cwd=project)
    page = (project / "reports/audit.html").read_text()
    verdicts = pd.read_csv(project / "reports/paper/audit/claims.csv")["verdict"]
    assert verdicts.tolist() == [claims.UNDERTRAINED] * 25
    diagnosis = pd.read_csv(project / "reports/paper/audit/diagnosis.csv")
    assert diagnosis["reading"].tolist() == ["our reading", "no positions + full sample"]
    gaps = diagnosis["STB − FTT (95 % interval)"]
    assert gaps.tolist() == pytest.approx((diagnosis["STB"] - diagnosis["FTT"]).tolist(), abs=0.11)
    runs = pd.read_csv(project / "reports/paper/audit/each-seed.csv", index_col="cell")
    assert set(runs["processor"]) == {this_processor()}
    assert runs.at["ftt, our reading", "accuracy"] == pytest.approx(
        diagnosis["FTT"][0] / 100, abs=1e-3
    )
    assert page.count(">at chance<") == 3
    assert all(text in page for text in ("†", "xgboost, time split", "sieve without the windows"))


def test_transfer_fills_the_matrix(project, all_flows):
    for name, flows in {"own": all_flows.head(700), "other": simulate(300, seed=1)}.items():
        (project / name).mkdir()
        flows.to_csv(project / name / "flows.csv", index=False)
    edit_params(
        project,
        {
            "transfer.data_sets": {"ours": "own", "theirs": "other"},
            "transfer.models": ["lightgbm"],
        },
    )
    said = run("flowsieve", "run", "transfer", cwd=project).said
    flagged = [float(cell) for cell in re.findall(r"([\d.]+) / [\d.]+", said)]
    assert len(flagged) == 4
    assert min(flagged) > 60


@pytest.mark.parametrize(
    ("rows", "changes", "is_undertrained"),
    [
        (14_398, {}, False),
        (72_000, {"min_steps": 0}, False),
        (14_398, {"min_steps": 0}, True),
        (14_398, {"epochs": 5}, True),
        (14_398, {"min_steps": 0, "epochs": 500}, True),
        (14_398, {"min_steps": 0, "epochs": 250, "stop_patience": 50}, False),
    ],
)
def test_a_model_needs_the_studys_steps_and_patience(
    rows, changes, is_undertrained, params, outcome
):
    spec = changed(params.network("sto"), training=changed(params.training, **changes))
    record = outcome.record.model_copy(update={"spec": spec, "sizes": {"train": rows}})
    assert published.is_undertrained(record) == is_undertrained


def test_the_mlp_that_stands_in_for_sto_has_its_size(params):
    sto = params.network("sto")
    sizes = [build_network(spec, FEATURES, 12).count_params() for spec in (sto, same_size_mlp(sto))]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.03)
