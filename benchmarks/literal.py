"""The networks as one would first write them: with a token axis and MultiHeadAttention."""

from flowsieve.models.backend import keras
from flowsieve.models.network import Positions

layers = keras.layers


def literal_network(spec, n_inputs=78):
    def normed(x):
        return layers.BatchNormalization()(x) if spec.batch_norm else x

    def residual(x, change):
        return layers.LayerNormalization()(x + layers.Dropout(spec.dropout)(change))

    inputs = keras.Input((n_inputs,))
    if spec.tokens == "flow":
        x = layers.Reshape((1, n_inputs))(inputs)
        x = normed(layers.Dense(spec.d_embedding, "relu")(x) if spec.d_embedding else x)
    else:
        x = Positions()(layers.Dense(spec.d_embedding)(layers.Reshape((n_inputs, 1))(inputs)))

    width = x.shape[-1]
    hidden = spec.feed_forward[:-1] if spec.feed_forward[-1:] == [width] else spec.feed_forward
    for _ in range(spec.n_blocks):
        attention = layers.MultiHeadAttention(spec.n_heads, -(-width // spec.n_heads))
        x = change = residual(x, attention(x, x))
        for units in hidden:
            change = layers.Dense(units, "relu")(change)
        x = residual(x, layers.Dense(width)(change))

    x = layers.GlobalAveragePooling1D()(x)
    for units in spec.head:
        x = layers.Dropout(spec.dropout)(normed(layers.Dense(units, "relu")(x)))
    network = keras.Model(inputs, layers.Dense(12)(x))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile("adam", loss, metrics=["accuracy"])
    return network
