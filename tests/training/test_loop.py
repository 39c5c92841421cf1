import numpy as np
import pytest

from flowsieve.flows.columns import FEATURES
from flowsieve.models.backend import keras, tf
from flowsieve.models.network import build_network
from flowsieve.models.specs import changed
from flowsieve.training.loop import training_step


@pytest.mark.parametrize("changes", [{"l1": 0.01}, {"batch_norm": True}])
def test_a_large_batch_of_tokens_takes_kerass_step(changes, params):
    """150 rows are two pieces and a short one, unless batch norm needs them together."""
    spec, rng = (
        changed(params.network("ftt"), n_blocks=1, dropout=0, **changes),
        np.random.default_rng(0),
    )
    x = rng.normal(size=(150, 78)).astype(np.float32)
    targets = np.eye(12, dtype=np.float32)[rng.integers(12, size=150)]
    row_weights = rng.uniform(0.1, 5, 150).astype(np.float32)
    ours, literal = (build_network(spec, FEATURES, 12) for _ in range(2))
    ours.set_weights(literal.get_weights())

    training_step(ours, keras.optimizers.SGD(1.0))(*map(tf.constant, (x, targets, row_weights)))
    literal.compile(
        keras.optimizers.SGD(1.0), keras.losses.CategoricalCrossentropy(from_logits=True)
    )
    literal.train_on_batch(x, targets, row_weights)
    for own, expected in zip(ours.get_weights(), literal.get_weights(), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-4)
