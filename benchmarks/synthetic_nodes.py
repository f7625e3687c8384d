"""Synthetic nodes of unlike kinds, with known faults, on which the anomaly model's threshold is checked."""

import numpy as np
from scipy.signal import lfilter

from forewarn_alerting.models.node_anomaly.features import History

STEP, DAY, METRICS = 300, 288, 24
FAULTS_EVERY = 4 * DAY


def _wander(random, shape, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=shape), axis=0)


def calm(random, count):
    """Every metric follows one load, which has a daily course."""
    load = np.sin(np.arange(count) * 2 * np.pi / DAY) + 0.3 * _wander(random, count, 0.95)
    return 10 + load[:, None] * random.uniform(0, 2, METRICS) + 0.2 * random.normal(size=(count, METRICS))


def spiky(random, count):
    """The noise has heavy tails, and half of the metrics are 0 but for bursts of up to 15 minutes."""
    values = calm(random, count) + 0.2 * random.standard_t(2, (count, METRICS))
    values[:, ::2] = 0
    for start in random.integers(count, size=count // 20):
        values[start : start + random.integers(1, 4), 2 * random.integers(METRICS // 2)] = random.lognormal(0, 1.5)
    return values


def batch(random, count):
    """It is idle or runs one of six programs, for about three hours at a time. A quarter of the metrics never move."""
    programs = random.uniform(0.3, 1, (6, 3)) @ random.dirichlet(np.full(3, 0.5), METRICS).T
    programs = np.vstack([programs * random.uniform(0.9, 1.1, programs.shape), np.zeros((3, METRICS))])
    running = random.integers(len(programs), size=count)[np.cumsum(random.random(count) < 1 / 36)]
    values = 1 + 10 * programs[running] * (1 + 0.03 * random.standard_t(3, (count, METRICS)))
    values[:, ::4] = random.integers(0, 3, METRICS // 4)
    return values


def shifting(random, count):
    """Every five days or so, one metric moves to a new level and another becomes noisier or quieter."""
    values, noise = calm(random, count), np.full((count, METRICS), 0.1)
    for start in np.flatnonzero(random.random(count) < 1 / (5 * DAY)):
        values[start:, random.integers(METRICS)] += random.normal(0, 3)
        noise[start:, random.integers(METRICS)] = random.lognormal(-1, 1)
    return values + noise * random.standard_t(3, noise.shape)


KINDS = calm, spiky, batch, shifting


def _add_faults(random, values, spread):
    """A fault moves a quarter of the metrics by 3 to 10 standard deviations, for 40 minutes to 8 hours."""
    is_faulty = np.zeros(len(values), bool)
    for start in range(0, len(values), FAULTS_EVERY):
        first = start + random.integers(min(FAULTS_EVERY, len(values) - start))
        rows = slice(first, first + int(8 * 12 ** random.random()))
        moved = random.choice(METRICS, METRICS // 4, replace=False)
        values[rows, moved] += random.uniform(3, 10) * spread[moved]
        is_faulty[rows] = True
    return is_faulty


def synthetic_nodes(kind, nodes, past_days, has_past_faults, days=24):
    """Give each node's past, its next `days`, and which samples of those are in a fault."""
    past, later, labels, cut = {}, {}, {}, int(past_days * DAY)
    for number in range(nodes):
        random, node = np.random.default_rng(number), ("", f"n{number}")
        values = kind(random, cut + days * DAY).astype(np.float32)
        spread = np.maximum(values.std(axis=0), 0.2)
        labels[node] = _add_faults(random, values[cut:], spread)
        if has_past_faults:
            _add_faults(random, values[:cut], spread)
        history = History(STEP * np.arange(len(values), dtype=float), values)
        past[node], later[node] = history.part(0, cut), history.part(cut)
    return past, later, labels
