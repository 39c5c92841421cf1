"""Scoring flows that are in memory."""

from functools import partial

from literal import literal_network
from timing import race, show_comparisons

from flowsieve import Detector

MOST_FLOWS = 1_000_000
KERAS_BATCH_SIZES = (256, 1024, 4096, 16_384)


def run(bench):
    sieve, sto = (Detector.load(bench.detector(name)) for name in ("sieve", "sto"))
    many, trees = bench.flows(min(bench.n_flows, MOST_FLOWS)), bench.xgboost
    one, tenth = many[:1].copy(), many[: len(many) // 10].copy()

    def against_trees(flows, rounds):
        works = (partial(work, flows) for work in (sieve.score, trees.predict_proba))
        return "XGBoost, 200 rounds", *race(*works, rounds=rounds)

    literal, x = literal_network(bench.params.network("sto")), tenth.to_numpy()
    ours, *keras = race(
        partial(sto.score, tenth),
        *(partial(literal.predict, x, size, verbose=0) for size in KERAS_BATCH_SIZES),
    )
    show_comparisons(
        [
            (f"sieve, {len(many):,} flows", *against_trees(many, 5)),
            (f"sieve, {len(tenth):,} flows", *against_trees(tenth, 5)),
            ("sieve, one flow", *against_trees(one, 200)),
            (f"STO, {len(tenth):,} flows", "Keras predict, best batch size", ours, min(keras)),
        ]
    )
