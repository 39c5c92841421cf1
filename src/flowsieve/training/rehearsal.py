"""Keep a network's old answers while it is fine-tuned."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from flowsieve.datasets.split import Rows
from flowsieve.models.backend import keras
from flowsieve.models.encodings import Encoding
from flowsieve.models.export import export
from flowsieve.runtime import Runner
from flowsieve.training.fit import Examples

# Of each epoch's examples.
_REHEARSED_SHARE = 0.5


def with_rehearsal(
    examples: Callable[[], Examples],
    network: keras.Model,
    encoding: Encoding,
    train: Rows,
    n_old_classes: int,
    rng: np.random.Generator,
) -> Callable[[], Examples]:
    """Add blends of old attack flows, labelled by the network as it is now.

    Replay alone does not hold a rare class: its few rows stay right while the border moves.
    """
    teacher = Runner(export(encoding, network), "logits")
    attacks = train[(train.y > 0) & (train.y < n_old_classes)]
    chances = 1 / np.bincount(attacks.y)[attacks.y]
    count = round(len(train) * _REHEARSED_SHARE)

    def rehearsing() -> Examples:
        own = examples()
        first, second = (
            attacks.x[rng.choice(len(attacks), count, p=chances / chances.sum())] for _ in range(2)
        )
        # Most features come from the first flow, so that blends lie near real ones.
        blends = np.where(rng.random(first.shape) < rng.uniform(0, 0.4, (count, 1)), second, first)
        targets = np.zeros((count, own.targets.shape[1]), np.float32)
        targets[:, :n_old_classes] = softmax(teacher(blends)[:, :n_old_classes], axis=1)
        return Examples(
            np.concatenate([own.x, encoding.apply(blends)]),
            np.concatenate([own.targets, targets]),
            np.concatenate([own.weights, np.ones(count, np.float32)]),
        )

    return rehearsing if len(attacks) else examples
