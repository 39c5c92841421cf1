import json
import shutil

import numpy as np
import pytest

from flowsieve.detector.engine import Engine
from flowsieve.flows.fingerprints import fingerprints
from flowsieve.flows.schemas import CICFLOWMETER, NSL_KDD, Schema
from flowsieve.registry.gate import Exam, judge
from flowsieve.registry.versions import registry_name


@pytest.fixture
def contest(detector_folder, split, tmp_path):
    def variant(name, threshold=0.5, simulated=False):
        folder = shutil.copytree(detector_folder, tmp_path / name)
        manifest = json.loads((folder / "detector.json").read_text()) | {"threshold": threshold}
        manifest["trained_on"]["simulated"] = simulated
        (folder / "detector.json").write_text(json.dumps(manifest))
        return Engine(folder)

    def call(new, old, trained_on=split.train.x, rows=split.validation, attacks=split.train):
        exam = Exam(split.about, rows, [attacks[attacks.y > 0]])
        return judge(variant("new", **new), variant("old", **old), exam, fingerprints(trained_on))

    return call


@pytest.mark.parametrize(
    ("new", "old", "wins"),
    [
        ({}, {}, True),
        ({}, {"threshold": 0}, True),
        ({"threshold": 0}, {}, False),
        ({"threshold": 1}, {}, False),
        ({"simulated": True}, {"threshold": 0}, False),
        ({"threshold": 0}, {"simulated": True}, True),
    ],
)
def test_who_wins(new, old, wins, contest):
    assert contest(new, old)[0] == wins


def test_rows_that_either_model_trained_on_do_not_count(contest, split):
    wins, reason = contest({}, {}, np.concatenate([split.train.x, split.validation.x]))
    assert not wins
    assert "only 0 of 120" in reason


def test_a_blind_candidate_loses_although_the_users_rows_are_all_benign(contest, split):
    benign = split.validation[split.validation.y == 0]
    wins, reason = contest({"threshold": 1}, {}, rows=benign)
    assert not wins
    assert reason.startswith("it loses DoS Hulk (flagged flows fall from 9")


def test_a_class_without_any_flow_to_try_is_named(contest, split):
    bot = split.about.classes.index("Bot")
    rows, attacks = (part[part.y != bot] for part in (split.validation, split.train))
    wins, reason = contest({}, {}, rows=rows, attacks=attacks)
    assert not wins
    assert reason.startswith("no flow of Bot is at hand")


def test_each_feature_set_has_its_own_name():
    tables = [Schema("table", features, (), "y", "ok") for features in (("a", "b"), ("a", "c"))]
    names = [registry_name("flowsieve", schema) for schema in (CICFLOWMETER, NSL_KDD, *tables)]
    assert names[:2] == ["flowsieve", "flowsieve-nsl-kdd"]
    assert len(set(names)) == 4
