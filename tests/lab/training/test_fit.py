from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax
from sklearn.utils.class_weight import compute_class_weight

from flowsieve import Detector
from flowsieve.lab.datasets.selection import make_split
from flowsieve.lab.datasets.split import Rows
from flowsieve.lab.evaluation.metrics import figures
from flowsieve.lab.params import Sample, SplitSettings
from flowsieve.lab.registry.build import write_detector
from flowsieve.lab.training import fit as fitting
from flowsieve.lab.training.augment import vary_metering
from flowsieve.lab.training.fit import cross_fit, fit, run_experiment
from flowsieve.lab.training.outcome import Outcome, class_weights
from flowsieve.lab.training.trees import build_trees
from flowsieve.models.encodings import fill_gaps, training_medians
from flowsieve.models.specs import AverageSpec, NetworkSpec, Training, changed
from flowsieve.traffic.flows.columns import AT
from flowsieve.traffic.flows.schemas import Hints


def test_class_weights(params, split):
    counts = np.bincount(split.train.y)
    balanced = compute_class_weight("balanced", classes=np.arange(12), y=split.train.y)
    np.testing.assert_allclose(class_weights(params.spec("stb"), counts), balanced)
    assert balanced.max() > 10
    np.testing.assert_allclose(class_weights(params.spec("sto"), counts), np.minimum(balanced, 10))


def test_a_seed_repeats_and_test_rows_decide_nothing(quick_sieve, split, outcome):
    other_test = Rows(split.test.x[::-1] * 7, np.zeros_like(split.test.y))
    again = run_experiment(quick_sieve, replace(split, test=other_test))
    assert again.onnx == outcome.onnx
    assert again.calibration(0.001).temperature == outcome.calibration(0.001).temperature
    assert figures(outcome.scores["test"])["accuracy"] > 0.9


def test_early_stopping_restores_the_best_epoch_and_the_rate_halves_on_a_plateau(split):
    training = Training(learning_rate=0.1, stop_patience=4, plateau_patience=1)
    outcome = run_experiment(NetworkSpec(class_weights="balanced", training=training), split)
    history = pd.DataFrame(outcome.record.history)
    assert len(history) == history["val_accuracy"].argmax() + 1 + 4
    assert figures(outcome.scores["validation"])["accuracy"] == history["val_accuracy"].max()
    assert history["learning_rate"].unique()[:2] == pytest.approx([0.1, 0.05])


def test_a_stored_network_with_a_token_for_each_input_trains_on(params, split):
    still = Training(epochs=1, learning_rate=1e-9)
    spec = changed(params.network("ftt"), common_values=3, n_blocks=0, training=still)
    stored = fit(changed(spec, tokens="input"), split)
    assert stored.n_parameters != fit(spec, split).n_parameters
    again, x = fit(spec, split, start=stored.state), split.validation.x
    np.testing.assert_allclose(again.logits(x), stored.logits(x), atol=1e-4)


def test_calling_everything_benign_scores_its_share(params, split):
    assert figures(run_experiment(params.spec("benign"), split).scores["test"])["accuracy"] == 0.7


def test_an_outcome_survives_its_files(outcome, split, tmp_path):
    outcome.save(tmp_path / "outcome")
    loaded = Outcome.load(tmp_path / "outcome")
    assert (loaded.record, loaded.onnx) == (outcome.record, outcome.onnx)
    x = split.test.x
    np.testing.assert_array_equal(loaded.state.encoding.apply(x), outcome.state.encoding.apply(x))


def test_a_users_table_with_categories_becomes_a_detector(make_pool, quick_sieve, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": rng.random(300), "service": rng.choice(["web", "dns", "irc"], 300)}
    )
    table["class"] = np.where(table["service"] == "irc", "bot", "fine")
    split = make_split(make_pool(table, hints=Hints("class", "fine")), Sample(), SplitSettings(), 0)
    write_detector("sieve", run_experiment(quick_sieve, split), split, 0.001, tmp_path / "own")
    results = Detector.load(tmp_path / "own").score(table.drop(columns="class"), explain=True)
    assert results["verdict"].tolist() == table["class"].tolist()
    assert results["explanation"].dropna().str.startswith("service=irc").all()


def test_varied_metering_takes_padding_off_some_scans_and_leaves_its_input_alone(split):
    scans = split.train.x[split.train.y == split.about.classes.index("PortScan")].copy()
    scans[:, [at for name, at in AT.items() if name.startswith("Bwd Packet Length M")]] = 6
    before = scans.copy()
    varied = vary_metering(scans, np.random.default_rng(0))
    np.testing.assert_array_equal(scans, before)
    assert set(varied[:, AT["Bwd Packet Length Max"]]) == {0, 6}


def test_cross_fitting_scores_each_row_with_a_model_that_saw_neither_it_nor_a_twin(params, split):
    # A forest learns random labels by heart, so any leak would show as skill.
    y = np.random.default_rng(0).integers(2, size=300)
    twice = Rows(split.train.x[:300], y) + Rows(split.train.x[:300], y)
    spec = changed(params.spec("forest"), n_trees=10)
    assert figures(cross_fit(spec, replace(split, train=twice)))["accuracy"] < 0.6
    honest = cross_fit(spec, split)
    assert figures(honest)["accuracy"] > 0.9
    assert honest.counts.all()


def small(params, name, quick_sieve):
    if name == "average":
        members = [quick_sieve, small(params, "lightgbm", quick_sieve)]
        return AverageSpec(kind="average", members=members, tilt=0.5)
    on_network = quick_sieve if name == "hybrid" else None
    return changed(params.spec(name), n_trees=6, learning_rate=0.5, on_network=on_network)


@pytest.mark.parametrize("n_classes", [2, 12])
@pytest.mark.parametrize("name", ["forest", "lightgbm", "xgboost"])
def test_exported_trees_give_their_librarys_probabilities(name, n_classes, params, split):
    """With gaps in the rows, and a class that no training row has."""
    spec = changed(params.spec(name), n_trees=10, class_weights="none")
    train = Rows(split.train.x, np.minimum(split.train.y, n_classes - 1))
    train = train[train.y != 3]
    x = split.test.x.copy()
    x[::3, ::5], x[1::3, ::7] = np.nan, np.inf
    medians, (present, y) = training_medians(train.x), np.unique(train.y, return_inverse=True)
    trees = build_trees(spec, 42).fit(fill_gaps(train.x, medians), y, sample_weight=np.ones(len(y)))

    ours = softmax(fit(spec, replace(split, train=train)).logits(x), axis=1)
    floor = 0.011 if name == "forest" else 1e-4
    np.testing.assert_allclose(
        ours[:, present], trees.predict_proba(fill_gaps(x, medians)), atol=floor
    )


@pytest.mark.parametrize("name", ["forest", "lightgbm", "xgboost", "hybrid", "average"])
def test_trees_become_detectors_with_the_reported_verdicts(
    name, params, split, quick_sieve, tmp_path
):
    run_experiment(small(params, name, quick_sieve), split).save(tmp_path / "outcome")
    outcome = Outcome.load(tmp_path / "outcome")
    assert figures(outcome.scores["test"])["accuracy"] > 0.85
    write_detector(name, outcome, split, 0.01, tmp_path / name)
    flows = pd.DataFrame(split.test.x, columns=split.schema.features)
    results = Detector.load(tmp_path / name).score(flows, explain=True)
    reported = outcome.calibration(0.01).verdicts(outcome.scores["test"])
    assert results["verdict"].tolist() == [split.about.classes[at] for at in reported]


def test_an_average_is_the_mean_of_its_members_log_probabilities(params, split):
    members = [changed(params.spec(name), n_trees=5) for name in ("xgboost", "forest")]
    each = [log_softmax(fit(member, split).logits(split.test.x), axis=1) for member in members]
    both = fit(AverageSpec(kind="average", members=members), split).logits(split.test.x)
    np.testing.assert_allclose(both, np.mean(each, axis=0), atol=1e-4)


def test_a_tilt_names_rarer_attacks_and_moves_no_alarm(outcome):
    spec = changed(outcome.record.spec, tilt=1.0)
    tilted = replace(outcome, record=outcome.record.model_copy(update={"spec": spec}))
    logits = np.random.default_rng(0).normal(size=(2000, 12)).astype(np.float32)
    logits[::2, 0] += 3
    scores = replace(outcome.scores["test"], y=np.zeros(2000, int), logits=logits)
    before, after = (own.calibration(0.01).verdicts(scores) for own in (outcome, tilted))
    np.testing.assert_array_equal(before > 0, after > 0)
    counts = np.array(outcome.record.about.input_counts)
    assert (counts[after] <= counts[before]).all()
    assert (counts[after] < counts[before]).any()


def test_testing_a_model_later_gives_what_testing_it_at_once_gave(outcome, split):
    hidden = split.without_test()
    facts = {
        "data_hash": hidden.data_hash,
        "sizes": hidden.sizes,
        "test_twins": 0,
        "digests": hidden.digests,
    }
    later = fitting.tested(
        replace(outcome, record=outcome.record.model_copy(update=facts), scores={}), split
    )
    assert later.record == outcome.record
    np.testing.assert_array_equal(later.scores["test"].logits, outcome.scores["test"].logits)
