"""One step of gradient descent, as a TensorFlow graph."""

import math
from collections.abc import Callable
from typing import Any

from flowsieve.models.backend import keras, tf

# About what a core's cache holds of one layer's output.
_VALUES_A_PIECE = 640_000


def _rows_a_piece(network: keras.Model) -> int | None:
    """How many rows to take at a time, or None for the whole batch."""
    # Batch norm needs the whole batch, and without a token axis it is small enough.
    if any(isinstance(layer, keras.layers.BatchNormalization) for layer in network.layers):
        return None
    shapes = [layer.output.shape[1:] for layer in network.layers if len(layer.output.shape) == 3]
    return max(_VALUES_A_PIECE // max(map(math.prod, shapes)), 1) if shapes else None


def training_step(network: keras.Model, optimizer: Any) -> Callable[..., Any]:
    """A function of one batch that returns its summed loss, right answers and gradient norm."""
    weights, rows_a_piece = network.trainable_variables, _rows_a_piece(network)
    optimizer.build(weights)

    def whole(x: Any, targets: Any, row_weights: Any) -> list[Any]:
        """The summed loss, the right answers, and the gradients of the mean loss."""
        with tf.GradientTape() as tape:
            logits = network(x, training=True)
            losses = tf.nn.softmax_cross_entropy_with_logits(targets, logits) * row_weights
            loss = tf.add_n([tf.reduce_mean(losses), *network.losses])
        is_right = tf.cast(tf.argmax(logits, 1) == tf.argmax(targets, 1), tf.float32)
        return [tf.reduce_sum(losses), tf.reduce_sum(is_right), *tape.gradient(loss, weights)]

    def in_pieces(*batch: Any) -> list[Any]:
        n_rows = tf.shape(batch[0])[0]

        def add_piece(start: Any, totals: list[Any]) -> tuple[Any, list[Any]]:
            piece = [array[start : start + rows_a_piece] for array in batch]
            share = tf.cast(tf.shape(piece[0])[0] / n_rows, tf.float32)
            loss, right, *gradients = whole(*piece)
            parts = [loss, right, *(share * gradient for gradient in gradients)]
            return start + rows_a_piece, [
                total + tf.ensure_shape(part, total.shape)
                for total, part in zip(totals, parts, strict=True)
            ]

        zeros = [tf.zeros(shape) for shape in ((), (), *(weight.shape for weight in weights))]
        return list(tf.while_loop(lambda start, _: start < n_rows, add_piece, (0, zeros))[1])

    def step(*batch: Any) -> Any:
        loss, right, *gradients = (in_pieces if rows_a_piece else whole)(*batch)
        optimizer.apply(gradients, weights)
        return tf.stack([loss, right, tf.linalg.global_norm(gradients)])

    shapes = (network.input_shape, network.output_shape, (None,))
    signature = [tf.TensorSpec(shape) for shape in shapes]
    return tf.function(step, autograph=False).get_concrete_function(*signature)  # type: ignore[no-any-return]
