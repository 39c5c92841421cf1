"""Draw scenes, record them with all kinds of sensor, and label their windows."""

import numpy as np

from flowsieve.capture.arrays import Array, Columns, hashed, joined
from flowsieve.hosts import traits
from flowsieve.hosts.tallies import Groups
from flowsieve.hosts.traits import Candidates, candidates
from flowsieve.hosts.windows import Windows
from flowsieve.simulation.attacks import ATTACKS
from flowsieve.simulation.habits import HABITS
from flowsieve.simulation.scene import Scene, kind_of
from flowsieve.simulation.sensors import Sensor

# These share a sensor, and a part of the split.
SCENES_A_BATCH = 20
# So far apart that no window holds two scenes.
_DAYS_A_SCENE = 30
# Of one actor, in one view and length. A day of polling must not outweigh all else.
_WINDOWS_AN_ACTOR = 3
_UNSURE = -1


def _drawn(scene: Scene, weights: list[float], count: int) -> Array:
    return scene.rng.choice(len(weights), count, p=np.divide(weights, sum(weights)))


def _scene(seed: int, number: int) -> Columns:
    scene, habits, attacks = Scene([seed, number]), list(HABITS), list(ATTACKS)
    # Either may be all that a recording holds, so that its emptiness gives nothing away.
    n_habits, n_attacks = scene.one_of(
        (0, 1), (0, 2), (1, 0), (1, 1), (2, 0), (2, 2), (4, 1), (6, 0), (6, 2)
    )
    cast = [(habits[at], traits.BENIGN) for at in _drawn(scene, list(HABITS.values()), n_habits)]
    for at in _drawn(scene, [weight for _, weight in ATTACKS.values()], n_attacks):
        cast.append((attacks[at], ATTACKS[attacks[at]][0]))
    for act, scene.kind in cast:
        scene.actor = number % SCENES_A_BATCH * 100 + [*habits, *attacks].index(act)
        act(scene)
    return scene.connections(number % SCENES_A_BATCH * _DAYS_A_SCENE)


def _sensor(rng: np.random.Generator) -> Sensor:
    luck = rng.random(3)
    return Sensor(
        lost_requests=1 if luck[0] < 0.06 else 0.15 * (luck[0] < 0.12),
        lost_replies=1 if luck[0] > 0.8 else 0.15 * (luck[0] > 0.72),
        has_flags=luck[1] > 0.25,
        has_packets=luck[2] > 0.1,
        interval_seconds=60 * (luck[1] < 0.05),
    )


def simulated_batch(seed: int, batch: int) -> Columns:
    """Connections as a sensor recorded them. `tag` tells which actor of what kind made each."""
    first = batch * SCENES_A_BATCH
    truth = joined([_scene(seed, number) for number in range(first, first + SCENES_A_BATCH)])
    seen = _sensor(np.random.default_rng([seed, batch, 0])).record(truth)

    def ends(rows: Columns) -> Array:
        """The same whichever side the sensor took for the source."""
        sides = hashed(rows.src, rows.src_port), hashed(rows.dst, rows.dst_port)
        is_icmp = rows.protocol == 1
        return np.where(is_icmp, hashed(rows.src) + hashed(rows.dst), sides[0] + sides[1])

    keys = Groups(np.concatenate([ends(truth), ends(seen)]))
    tags = keys.reduce(np.maximum, np.concatenate([truth.tag, np.zeros(len(seen), np.int64)]))
    return seen.with_(tag=tags[keys.of_row[len(truth) :]])


def _labels(found: Candidates) -> Array:
    """The kind of attack that by itself makes a group worth judging, if one does."""
    members, groups = found.members, found.groups
    kinds, labels = kind_of(members.tag), np.zeros(groups.count, np.int64)
    for kind in found.view.kinds:
        own = np.flatnonzero(kinds == kind)
        at = Groups(groups.of_row[own])
        group = groups.of_row[own][at.firsts]
        is_enough = traits.is_enough(found.view, members[own], at)
        labels[group] = np.where(is_enough, kind, np.where(labels[group], labels[group], _UNSURE))
    # An attack in a view that is not its own is judged elsewhere.
    is_astray = (labels == 0) & (groups.sum(kinds > 0) > groups.sum() / 2)
    return np.where(is_astray & (found.view is not traits.TARGET), _UNSURE, labels)


def labelled_windows(connections: Columns) -> Columns:
    parts = []
    for found in candidates([connections], Windows()):
        y, tag = _labels(found), found.totals.tag
        # Of an attack, the windows that hold most of it: its last few packets prove nothing.
        luck = np.random.default_rng(0).random(len(y))
        order = np.lexsort((luck, -found.totals.connections * (y > 0), tag))
        order = order[y[order] != _UNSURE]
        rank = np.arange(len(order)) - np.searchsorted(tag[order], tag[order])
        parts.append(Columns(x=found.x, y=y, tag=tag)[order[rank < _WINDOWS_AN_ACTOR]])
    return joined(parts)
