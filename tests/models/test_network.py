from typing import get_args

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.preprocessing import StandardScaler

from flowsieve.base.errors import FlowsieveError
from flowsieve.detector.runtime import Runner
from flowsieve.lab.training.fit import run_experiment
from flowsieve.models.backend import keras
from flowsieve.models.encodings import Encoder, fill_gaps, fit_encoding
from flowsieve.models.network import BLOCKS, ENCODINGS, attend, build_network
from flowsieve.models.specs import Activation, NetworkSpec, Training, changed
from flowsieve.models.to_onnx import NoOnnx, export
from flowsieve.traffic.flows.columns import AT, FEATURES


@pytest.mark.parametrize(("width", "n_heads"), [(78, 4), (128, 8)])
def test_attention_over_one_token_is_two_projections(width, n_heads):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(16, width)).astype(np.float32)
    literal = keras.layers.MultiHeadAttention(n_heads, -(-width // n_heads))
    literal.build((None, 1, width), (None, 1, width))
    literal.set_weights([rng.normal(0, 0.1, weight.shape) for weight in literal.weights])

    inputs = keras.Input((width,))
    ours = keras.Model(inputs, attend(inputs, n_heads))
    copied = [*literal.value_dense.get_weights(), *literal.output_dense.get_weights()]
    ours.set_weights(
        [theirs.reshape(own.shape) for theirs, own in zip(copied, ours.weights, strict=True)]
    )
    np.testing.assert_allclose(ours(x), literal(x[:, None], x[:, None])[:, 0], atol=1e-5)


def dense(n_in, n_out):
    return n_in * n_out + n_out


def test_the_studys_models_have_the_sizes_that_their_description_gives(params):
    ftt_block = 4 * dense(32, 32) + dense(32, 128) + dense(128, 64) + dense(64, 32) + 4 * 32
    stb_block = (
        dense(78, 80)
        + dense(80, 78)
        + dense(78, 64)
        + dense(64, 128)
        + dense(128, 64)
        + dense(64, 78)
        + 4 * 78
    )
    sto_block = 2 * dense(128, 128) + dense(128, 256) + dense(256, 128) + 4 * 128
    expected = {
        "ftt": dense(1, 32) + 78 * 32 + 2 * ftt_block + dense(32, 64),
        "stb": 2 * stb_block + dense(78, 64),
        "sto": dense(78, 128) + 4 * 128 + 3 * sto_block + dense(128, 64) + 4 * 64,
    }
    for name, count in expected.items():
        assert build_network(params.network(name), FEATURES, 12).count_params() == count + dense(
            64, 12
        )


def test_a_text_feature_is_one_token_and_numbers_share_their_embedding(params):
    inputs = ["bytes", "packets", "service", "service", "service"]
    spec = changed(params.network("ftt"), tokens="feature_no_positions")
    network = build_network(spec, inputs, 2)
    tokens = keras.Model(network.input, network.layers[1].output)
    ftp, web = tokens(np.array([[2, 6, 1, 0, 0], [2, 6, 0, 1, 0]], np.float32)).numpy()
    assert ftp.shape == (3, 32)
    np.testing.assert_allclose(ftp[1], 3 * ftp[0], rtol=1e-6)
    np.testing.assert_array_equal(ftp[:2], web[:2])
    assert np.linalg.matrix_rank([ftp[0], ftp[2], web[2]]) == 3


KINDS = [
    ("ftt", {}),
    ("stb", {}),
    ("stb", {"batch_norm": True, "encoding": "quantile_bins", "bins": 2}),
    ("sto", {}),
    ("sieve", {}),
    ("mlp", {"encoding": "label_bins"}),
    ("ftt", {"tokens": "feature_own", "encoding": "label_bins", "bins": 3}),
    ("ftt", {"common_values": 3}),
    ("ftt", {"tokens": "group", "encoding": "signed_log", "batch_norm": True}),
    *(("sto", {"activation": name, "n_blocks": 1}) for name in get_args(Activation)[1:]),
]


def encoding_of(spec, split):
    return fit_encoding(
        spec, ENCODINGS[spec.encoding], split.schema, split.train.x, split.train.y, 0
    )


def random_model(spec, split):
    rng = np.random.default_rng(0)
    encoding = encoding_of(spec, split)
    keras.utils.set_random_seed(0)
    network = build_network(spec, [FEATURES[at] for at in encoding.sources], 12)
    # Fresh biases and norms are all 0 or 1, which would hide a wrong fold.
    network.set_weights(
        [weight + rng.uniform(-0.1, 0.1, weight.shape) for weight in network.get_weights()]
    )
    return encoding, network


@pytest.mark.parametrize(("name", "changes"), KINDS)
def test_onnx_agrees_with_keras(name, changes, params, split):
    encoding, network = random_model(changed(params.network(name), **changes), split)
    x = split.test.x.copy()
    x[:3, 5] = np.nan, np.inf, -np.inf
    expected = softmax(network(encoding.apply(x)).numpy(), axis=1)
    exported = softmax(Runner(export(encoding, network), "logits")(x), axis=1)
    np.testing.assert_allclose(exported, expected, atol=1e-4)
    np.testing.assert_array_equal(exported.argmax(axis=1), expected.argmax(axis=1))


@pytest.mark.parametrize("changes", [{}, {"common_values": 0, "d_embedding": 16, "n_blocks": 1}])
def test_int8_stays_near_keras_and_ignores_the_batch(changes, params, split):
    encoding, network = random_model(changed(params.network("sieve"), int8=True, **changes), split)
    x = split.test.x.copy()
    x[:5, 5] = np.nan, np.inf, -np.inf, 3e38, -3e38
    graph = export(encoding, network, int8=True)
    logits, expected = Runner(graph, "logits"), network(encoding.apply(x)).numpy()
    assert b"MatMulInteger" in graph
    assert np.linalg.norm(logits(x) - expected) < 0.03 * np.linalg.norm(expected)
    alone = np.concatenate([logits(row[None]) for row in x])
    np.testing.assert_allclose(alone, logits(x), atol=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"encoding": "signed_log"},
        {"head": []},
        {"n_blocks": 1},
        {"batch_norm": True},
        {"tokens": "group", "d_embedding": 8},
    ],
)
def test_int8_is_refused_where_bins_feed_no_dense_layer(changes, params):
    with pytest.raises(ValueError, match="int8 needs"):
        changed(params.network("sieve"), int8=True, **changes)


def test_the_standard_encoding_is_scikit_learns_scaler(split):
    encoding = encoding_of(NetworkSpec(), split)
    scaler = StandardScaler().fit(fill_gaps(split.train.x, encoding.medians).astype(float))
    expected = scaler.transform(fill_gaps(split.test.x, encoding.medians).astype(float))
    np.testing.assert_allclose(encoding.apply(split.test.x), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["quantile_bins", "label_bins", "forest_bins"])
def test_bins_are_ramps_that_skip_constant_and_hidden_columns(kind, split):
    spec = NetworkSpec(encoding=kind, bins=4, without=["dst port"])
    encoding = encoding_of(spec, split)
    assert not {AT["Bwd PSH Flags"], AT["Destination Port"]} & set(encoding.sources)

    rising = np.tile(split.train.x[:1], (50, 1))
    rising[:, AT["Flow Duration"]] = np.r_[-1, np.geomspace(1, 1e30, 49)]
    ramps = (encoding.apply(rising) + encoding.centres)[:, encoding.sources == AT["Flow Duration"]]
    np.testing.assert_allclose(ramps[[0, -1]].mean(axis=1), [0, 1], atol=1e-6)
    assert (np.diff(ramps, axis=0) >= 0).all()
    assert (np.diff(ramps, axis=1) <= 1e-6).all()


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: keras.layers.Dense(8, "softsign"), "activation softsign"),
        (keras.layers.UnitNormalization, "UnitNormalization"),
        (lambda: keras.layers.Dense(8, use_bias=False), "Dense"),
        (lambda: lambda x: x * 2, "Multiply"),
        (lambda: lambda x: (twice := keras.layers.Dense(x.shape[1]))(twice(x)), "applied twice"),
    ],
)
def test_what_cannot_be_exported_is_an_error(layer, message, split):
    encoding, _ = random_model(NetworkSpec(), split)
    inputs = keras.Input((len(encoding.sources),))
    with pytest.raises(NoOnnx, match=f"cannot export .*{message}"):
        export(encoding, keras.Model(inputs, keras.layers.Dense(12)(layer()(inputs))))


def test_a_run_whose_graph_differs_from_its_network_fails(split, monkeypatch):
    monkeypatch.setattr("flowsieve.models.to_onnx._activated", lambda layer, x: x)
    with pytest.raises(FlowsieveError, match="differs from the trained model"):
        run_experiment(NetworkSpec(training=Training(epochs=1)), split)


def test_the_activation_is_that_of_every_hidden_layer(params):
    spec = changed(params.network("sto"), activation="gelu")
    layers = build_network(spec, FEATURES, 12).layers
    used = {layer.activation.__name__ for layer in layers if hasattr(layer, "activation")}
    assert used == {"gelu", "linear"}


class Waves(keras.layers.Layer):
    """Each input becomes its sine and its cosine."""

    def call(self, x):
        return keras.ops.reshape(keras.ops.sin(x[..., None] + [0, np.pi / 2]), (-1, 2 * x.shape[1]))

    def to_onnx(self, x):
        return (
            x.op("Reshape", [0, -1, 1]).op("Add", [0, np.pi / 2]).op("Sin").op("Reshape", [0, -1])
        )


def test_an_encoding_and_a_block_of_ones_own_need_only_a_row_each(split, monkeypatch):
    def scaled_residual(spec, x):
        return keras.layers.Add()([x, keras.layers.BatchNormalization()(x), x])

    monkeypatch.setitem(ENCODINGS, "waves", Encoder(layer=Waves))
    monkeypatch.setitem(BLOCKS, "scaled", scaled_residual)
    own = {"encoding": "waves", "block": "scaled", "n_blocks": 2, "tokens": "feature_own"}
    training = Training(epochs=6, batch_size=64, learning_rate=0.02)
    outcome = run_experiment(NetworkSpec(**own, d_embedding=16, training=training), split)
    assert outcome.state.weights[0].shape == (2 * len(FEATURES), 1, 16)
    assert outcome.record.history[-1]["accuracy"] > 0.8


def test_the_other_readings_of_ftt_change_what_they_name(params, split):
    def built(tokens):
        return build_network(
            changed(params.network("ftt"), tokens=tokens, n_blocks=1), FEATURES, 12
        )

    (positions,) = built("feature_fixed_positions").non_trainable_weights
    assert positions.shape == (78, 32)
    x, without = np.random.default_rng(0).normal(size=(4, 78)), built("feature_no_positions")
    np.testing.assert_allclose(without(x), without(x[:, ::-1]), atol=1e-5)
    unscaled = encoding_of(NetworkSpec(encoding="unscaled"), split)
    np.testing.assert_array_equal(
        unscaled.apply(split.test.x), fill_gaps(split.test.x, unscaled.medians)
    )
