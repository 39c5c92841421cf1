"""Self-attention across a flow's tokens."""

from typing import Any

from flowsieve.models.backend import keras, tf


class SelfAttention(keras.layers.MultiHeadAttention):
    """Keras's weights and maths, as plain matrix products: its einsums are slow on a CPU."""

    def build(self, shape: tuple[int, ...]) -> None:
        super().build(shape, shape)

    def compute_output_spec(self, x: Any) -> Any:
        return keras.KerasTensor(x.shape)

    def call(self, x: Any) -> Any:
        _, n_tokens, width = x.shape

        def project(dense: Any) -> Any:  # (batch, heads, d_head, tokens)
            flat = tf.reshape(x, (-1, width)) @ tf.reshape(dense.kernel, (width, -1))
            rows = tf.reshape(flat + tf.reshape(dense.bias, (-1,)), (-1, n_tokens, flat.shape[1]))
            shape = (-1, self.num_heads, self.key_dim, n_tokens)
            return tf.reshape(tf.transpose(rows, (0, 2, 1)), shape)

        queries = project(self.query_dense) * self.key_dim**-0.5
        weights = tf.nn.softmax(tf.matmul(queries, project(self.key_dense), transpose_a=True))
        mixed = tf.matmul(project(self.value_dense), weights, transpose_b=True)
        joined = tf.transpose(mixed, (0, 3, 1, 2))
        kernel = tf.reshape(self.output_dense.kernel, (-1, width))
        output = tf.reshape(joined, (-1, kernel.shape[0])) @ kernel + self.output_dense.bias
        return tf.reshape(output, (-1, n_tokens, width))
