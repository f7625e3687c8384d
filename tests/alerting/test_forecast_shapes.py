"""What a forecast must and must not warn of. The shapes are synthetic and seeded, with a sample a minute."""

import numpy as np
import pytest

from benchmarks.traces.memory import PROGRAMS, TRACES
from tests.support.forecasts import (
    DAY,
    episodes_of,
    file_systems,
    forecast,
    job_memory,
    predict_linear,
    real_programs,
    score,
)

HOUR = 3600
MINUTES = np.arange(600.0)
SETTLED = 200
"""The minute from which a quiet shape must be quiet."""
EXAMPLES = 40


def sawtooth(rng):
    period, low = rng.integers(20, 240), rng.uniform(0.1, 0.7)
    return low + (0.9 - low) * (MINUTES % period) / (period - 1), 2 * period + 1


def gap(rng):
    start = rng.uniform(200, 400)
    return np.where((start < MINUTES) & (start + rng.uniform(10, 180) > MINUTES), np.nan, 0.8 + MINUTES / 20_000)


QUIET = {
    "flat noise": lambda rng: np.full(600, 0.85),
    "a step": lambda rng: np.where(rng.uniform(200, 500) > MINUTES, 0.5, 0.9),
    "a step over three samples": lambda rng: np.clip(0.5 + (MINUTES - rng.integers(200, 500)) * 0.4 / 3, 0.5, 0.9),
    "growth that levels off": lambda rng: 0.9 - rng.uniform(0.3, 0.7) * np.exp(-MINUTES / rng.uniform(30, 200)),
    "growth that stops": lambda rng: np.minimum(0.3 + 0.6 * MINUTES / rng.uniform(60, 140), 0.9),
    "an S curve": lambda rng: 0.4 + 0.5 / (1 + np.exp((300 - MINUTES) / rng.uniform(60, 100))),
    "a sawtooth": sawtooth,
    "a gap": gap,
    "a disk made larger": lambda rng: (0.85 + MINUTES / 10_000) / np.where(rng.uniform(200, 400) > MINUTES, 1, 2),
    "a disk made smaller": lambda rng: (0.4 + MINUTES / 10_000) * np.where(rng.uniform(200, 400) > MINUTES, 1, 1.8),
    "falling": lambda rng: 0.95 - MINUTES / 1000,
    "too slow to matter": lambda rng: 0.5 + MINUTES / 2000,
}

# Each reaches 1 at its last minute.
LEFT = MINUTES[::-1]
FILLING = {
    "a ramp": lambda rng: 1 - rng.uniform(0.4, 0.9) * LEFT / 600,
    "a ramp after hours of calm": lambda rng: 1 - rng.uniform(0.2, 0.7) * np.minimum(LEFT / 90, 1),
    "a power": lambda rng: 0.3 + 0.7 * (MINUTES / 599) ** rng.uniform(2, 4),
    "an exponential": lambda rng: 0.3 + 0.7 * np.exp(-LEFT / rng.uniform(50, 150)),
    "a staircase": lambda rng: 1 - rng.uniform(0.6, 0.9) * (LEFT // 10) / 60,
    "a ramp after one purge": lambda rng: np.where(
        LEFT > 150, 0.5 + MINUTES / 2000, 1 - rng.uniform(3, 5) * LEFT / 1e3
    ),
    "a purge that fails to come": lambda rng: np.where(LEFT < 400, 1 - LEFT / 600, 0.35 + MINUTES % 70 / 200),
}


def sampled(values, rng):
    noisy = values + rng.normal(0, rng.choice([0, 0.001, 0.002, 0.005, 0.01]), len(values))
    return 60 * MINUTES[values == values], noisy[values == values]


@pytest.mark.parametrize("shape", QUIET)
def test_quiet(shape):
    rng, series = np.random.default_rng(0), {}
    for number in range(EXAMPLES):
        made = QUIET[shape](rng)
        values, settled = made if isinstance(made, tuple) else (made, SETTLED)
        series[number, settled] = sampled(values, rng)
    episodes = episodes_of(forecast(HOUR), series)
    assert {key: spans for key, spans in episodes.items() if any(end > 60 * key[1] for _, end in spans)} == {}


@pytest.mark.parametrize("shape", FILLING)
def test_warns_in_time_and_stays(shape):
    rng = np.random.default_rng(0)
    episodes = episodes_of(forecast(HOUR), {number: sampled(FILLING[shape](rng), rng) for number in range(EXAMPLES)})
    for spans in episodes.values():
        leads = [599 - start / 60 for start, _ in spans if start > 60 * SETTLED]
        assert spans[-1][1] == np.inf
        assert 30 <= leads[-1] <= leads[0] <= 120, leads


@pytest.mark.parametrize(("poll", "scrape", "jitter"), [(30, 30, 6), (30, 60, 3), (120, 15, 0.5)])
def test_a_ramp_fires_once_however_polls_scrapes_and_evaluations_fall(poll, scrape, jitter):
    rng, series = np.random.default_rng(0), {}
    for number in range(EXAMPLES):
        polls, scrapes, evaluations = (
            np.sort([time + rng.normal(0, jitter) for time in np.arange(rng.uniform(0, every), 2000, every)])
            for every in (poll, scrape, 30)
        )
        times = evaluations[(evaluations > 300) & (evaluations < 1800)]
        polled = polls[np.searchsorted(polls, scrapes[np.searchsorted(scrapes, times) - 1]) - 1]
        series[number] = times, polled / 1800
    for spans in episodes_of(forecast(HOUR), series).values():
        assert [end for _, end in spans] == [np.inf]


def test_a_leak_under_a_garbage_collector_is_not_taken_for_purges():
    values = 0.6 + 0.25 * MINUTES / 599 + 0.15 * (MINUTES % 30) / 29
    ((start, _), *_) = [span for span in episodes_of(forecast(HOUR), {0: (60 * MINUTES, values)})[0] if span[0] > HOUR]
    assert 30 <= 599 - start / 60 <= 120


def test_a_runaway_is_seen_long_before_the_horizon_would_allow():
    times = np.arange(0, 3 * DAY, 300.0)
    left = (times[-1] - times) / HOUR
    ((start, _),) = episodes_of(forecast(7 * DAY), {0: (times, 1 - 0.4 * np.minimum(left / 8, 1))})[0]
    assert times[-1] - start > 4 * HOUR


def test_a_daily_rhythm_is_no_trend():
    times = np.arange(0, 20 * DAY, 1800.0)
    (spans,) = episodes_of(forecast(7 * DAY), {0: (times, 0.7 + 0.1 * np.sin(2 * np.pi * times / DAY))}).values()
    assert [span for span in spans if span[1] > 2 * DAY] == []


def test_the_unit_and_the_direction_make_no_difference():
    rng = np.random.default_rng(0)
    series = {shape: sampled(make(rng), rng) for shape, make in FILLING.items()}
    falling = {"expr": "5e15 - 4e15 * used", "forecast": {"falls_to": 1e15, "within": "1h"}}
    assert episodes_of(falling, series) == episodes_of(forecast(HOUR), series)


def test_real_file_systems():
    ours = score(forecast(7 * DAY), file_systems(), 7 * DAY, DAY)
    assert ours.crossings == 68
    assert ours.warned >= 0.93
    assert ours.f1 >= 0.84
    assert ours.false <= 15


def test_synthetic_job_memory_beside_predict_linear():
    jobs = job_memory(seed=7, count=200)
    ours, theirs = (score(rule(1800), jobs, 1800, 180) for rule in (forecast, predict_linear))
    assert ours.f1 > theirs.f1
    assert ours.false < theirs.false


def test_real_programs_beside_predict_linear():
    programs = real_programs(TRACES, PROGRAMS, limits=(0.75, 0.95, 1.1, 1.5))
    ours, theirs = (score(rule(60), programs, 60, 10) for rule in (forecast, predict_linear))
    assert ours.f1 > theirs.f1
    assert ours.false < theirs.false
