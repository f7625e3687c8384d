"""Replaying one rule over series, scoring its episodes, and the series to do it on."""

import asyncio
import csv
import gzip
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from forewarn_alerting.offline.backtest.replay import Replay
from forewarn_alerting.rules.templates import External
from forewarn_alerting.series.files import Track, read_series
from forewarn_alerting.series.labels import NAME, to_labels
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.settings import Config
from tests.support.alerting import rule_file
from tests.support.markers import slow
from tests.support.processes import SHARED_DATA, lacking

DAY = 86400


def forecast(within, **settings):
    return {"expr": "used", "forecast": {"reaches": 1, "within": f"{within}s", **settings}}


def predict_linear(within):
    return {"expr": f"predict_linear(used[{within}s], {within}) >= 1 or used >= 1"}


def episodes_of(rule, series):
    """`series` holds times and values by name. Give each one's episodes as starts and ends."""
    slow("replays a forecast over hours of samples")
    with tempfile.NamedTemporaryFile("w") as file:
        yaml.safe_dump(rule_file({"alert": "Full", **rule}), file)
        replay = Replay(load_groups(Config(), [Path(file.name)]), External(), with_curves=False)
    tracks = {to_labels({NAME: "used", "series": str(name)}): Track(*track) for name, track in series.items()}
    asyncio.run(replay.at_own_times(tracks))
    assert replay.errors == {}
    episodes = defaultdict(list)
    for episode in next(iter(replay.records.values())).episodes:
        episodes[dict(episode.labels)["series"]].append((episode.starts_at, episode.ends_at or np.inf))
    return {name: episodes[str(name)] for name in series}


class Score(NamedTuple):
    crossings: int
    warned: float
    precision: float
    f1: float
    false: int


def score(rule, series, horizon, lead):
    """Score a rule against a limit of 1, as docs/forecasts.md defines the figures."""
    crossings = warned = early = right = false = 0
    for name, episodes in episodes_of(rule, series).items():
        times, values = series[name]
        at_limit = times[values >= 1]
        comes_true = np.append(at_limit, np.inf)[np.searchsorted(at_limit, times)] - times <= 2 * horizon
        for time in at_limit[(np.diff(at_limit, prepend=-np.inf) > horizon) & (at_limit > times[0] + 2 * lead)]:
            crossings += 1
            warned += any(start <= time - lead and end > time - horizon for start, end in episodes)
        for start, end in episodes:
            under = (start <= times) & (times < end) & (values < 1)
            early, right = early + under.sum(), right + comes_true[under].sum()
            false += bool(under[np.searchsorted(times, start)] and not comes_true[under].any())
    recall, precision = warned / crossings, right / early
    return Score(crossings, recall, precision, 2 * recall * precision / (recall + precision), false)


def file_systems():
    slow("replays a year of real series")
    path = SHARED_DATA / "filesystems/usage.csv.gz"
    tracks = read_series(path) if path.exists() else lacking(f"no {path}")
    return {dict(labels)["series"]: track for labels, track in tracks.items()}


def real_programs(path, programs, limits):
    """Put each program's recorded memory against made-up limits, which are multiples of its own peak."""
    samples = defaultdict(list)
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            samples[row["program"]].append((float(row["timestamp"]), float(row["resident_kib"])))
    tracks = {program: np.array(samples[program]).T for program in programs}
    return {f"{name} {limit}": (t, used / used.max() / limit) for name, (t, used) in tracks.items() for limit in limits}


def job_memory(seed, count):
    """Synthetic jobs of 15 to 150 minutes, sampled every 30 s. One that reaches its limit of 1 ends there."""
    rng, jobs = np.random.default_rng(seed), {}
    for number in range(count):
        sample = np.arange(rng.integers(30, 300), dtype=float)
        loaded = np.minimum((sample + rng.random()) / rng.choice([1, 2, 3, 5, 8, 14]), 1)
        values = _JOB_KINDS[number % len(_JOB_KINDS)](rng, sample, rng.uniform(0.1, 0.9)) * loaded
        values += rng.normal(0, rng.choice([0, 0.001, 0.003, 0.01]), len(sample))
        end = np.append(values >= 1, True).argmax() + 1
        jobs[number] = 30 * sample[:end], values[:end]
    return jobs


def in_steps(seed, count, limits, ramp):
    """Synthetic tasks of 2 to 20 minutes, sampled every 2 s, that load in steps of up to `ramp` samples and level off.

    The limits are multiples of each task's own peak.
    """
    rng, tasks = np.random.default_rng(seed), {}
    for number in range(count):
        sample = np.arange(round(60 * 10 ** rng.random()))
        starts = np.append(0, rng.uniform(0, rng.uniform(0.2, 0.9) * len(sample), rng.integers(1, 10)))
        sizes, lengths = rng.gamma(2, size=len(starts)), ramp ** rng.random(len(starts))
        used = np.clip((sample[:, None] - starts) / lengths, 0, 1) @ sizes
        used *= 1 + rng.normal(0, rng.choice([0, 0.0003, 0.003]), len(sample))
        tasks |= {f"{number} {limit}": (2.0 * sample, used / used.max() / limit) for limit in limits}
    return tasks


def _flat(_rng, sample, level):
    return np.full(len(sample), level)


def _leak(rng, sample, level):
    return 0.7 * level + rng.uniform(0.25, 1.8) * (1 - 0.7 * level) * sample / len(sample)


def _late_leak(rng, sample, level):
    return 0.8 * level + np.maximum(sample - rng.uniform(0.2, 0.7) * len(sample), 0) * rng.uniform(0.002, 0.02)


def _filling_cache(rng, sample, level):
    return level * (1 - np.exp(-sample / rng.uniform(3, 40)))


def _collected(rng, sample, level):
    period, leak = rng.integers(4, 40), rng.choice([0, 0, rng.uniform(0, 0.8)])
    return level * (1 - rng.uniform(0.05, 0.4) * (1 - sample % period / period)) + leak * sample / len(sample)


def _allocations(rng, sample, level):
    sizes = rng.exponential(rng.uniform(0.01, 0.08), len(sample))
    return 0.6 * level + np.cumsum(sizes * (rng.random(len(sample)) < rng.uniform(0.01, 0.15)))


def _wandering(rng, sample, level):
    return level + np.cumsum(rng.normal(0, rng.uniform(0.001, 0.01), len(sample)))


def _phases(rng, sample, _level):
    return rng.uniform(0.2, 0.95, len(sample))[(sample // rng.integers(8, 60)).astype(int)]


_JOB_KINDS = (_flat, _flat, _leak, _leak, _late_leak, _filling_cache, _collected, _allocations, _wandering, _phases)
