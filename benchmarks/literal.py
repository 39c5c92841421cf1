"""The study's networks as one would first write them: with a token axis and MultiHeadAttention."""

from flowsieve.flows.columns import FEATURES
from flowsieve.models.backend import keras
from flowsieve.models.network import build_network

layers = keras.layers


def literal_network(spec):
    network = _with_one_token(spec) if spec.tokens == "flow" else build_network(spec, FEATURES, 12)
    network.compile(
        "adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"]
    )
    return network


def _with_one_token(spec):
    def normed(x):
        return layers.BatchNormalization()(x) if spec.batch_norm else x

    def residual(x, change):
        return layers.LayerNormalization()(x + layers.Dropout(spec.dropout)(change))

    inputs = keras.Input((78,))
    x = layers.Reshape((1, 78))(inputs)
    x = normed(layers.Dense(spec.d_embedding, "relu")(x) if spec.d_embedding else x)
    width = x.shape[-1]
    for _ in range(spec.n_blocks):
        x = change = residual(
            x, layers.MultiHeadAttention(spec.n_heads, -(-width // spec.n_heads))(x, x)
        )
        for units in (
            spec.feed_forward[:-1] if spec.feed_forward[-1] == width else spec.feed_forward
        ):
            change = layers.Dense(units, "relu")(change)
        x = residual(x, layers.Dense(width)(change))
    x = normed(layers.Dense(64, "relu")(layers.GlobalAveragePooling1D()(x)))
    return keras.Model(inputs, layers.Dense(12)(layers.Dropout(spec.dropout)(x)))
