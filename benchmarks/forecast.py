"""Forecasting 10,000 synthetic series of 240 samples, beside one vectorised least-squares fit of them."""

import statistics
import time

import numpy as np

from benchmarks.measuring import report
from forewarn_alerting.rules.forecast.predict import WINDOW_IN_HORIZONS, predict

SERIES, SAMPLES = 10_000, 240
STEP, WITHIN = 30.0, 1800.0
ROUNDS = 9


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run():
    rng, times = np.random.default_rng(0), STEP * np.arange(SAMPLES)
    # All of them grow, which is the costliest case: each is then searched for purge cycles too.
    values = 0.3 + rng.uniform(0, 0.7, (SERIES, 1)) * times / times[-1] + rng.normal(0, 0.005, (SERIES, SAMPLES))
    every_time = np.tile(times, (SERIES, 1))
    pairs = [
        (
            seconds(lambda: predict(every_time, values, 1, WITHIN, WINDOW_IN_HORIZONS * WITHIN)),
            seconds(lambda: np.polyfit(times, values.T, 1)),
        )
        for _ in range(ROUNDS)
    ]
    ours, floor = map(statistics.median, zip(*pairs, strict=True))
    report("Forecast: 10,000 series", ours * 1000, "ms")
    report("Forecast: numpy.polyfit", floor * 1000, "ms")
    return report("Forecast: over numpy.polyfit", ours / floor, "x", 20)
