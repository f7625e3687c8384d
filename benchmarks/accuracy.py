"""The figures of docs/forecasts.md: the default forecast beside `predict_linear`."""

import numpy as np

from benchmarks.traces.memory import HELD_OUT, TRACES
from tests.support.forecasts import DAY, file_systems, forecast, job_memory, predict_linear, real_programs, score

LIMITS = (0.6, 0.75, 0.85, 0.95, 1.03, 1.1, 1.25, 1.5, 2)


def other_limits(series):
    """Put the same fullness against limits that lie between the data's own."""
    return {
        f"{name} {limit}": (times, values * 50 / limit)
        for name, (times, values) in series.items()
        if name.endswith("-50")
        for limit in np.arange(51, 95)
        if limit % 5
    }


def levelling_off(series):
    """Hold each series at its peak for five minutes, as a task does that works on what it has loaded."""
    held = {}
    for name, (times, values) in series.items():
        longer = np.append(values[: values.argmax()], np.full(150, values.max()))
        held[name] = (times[1] - times[0]) * np.arange(len(longer)), longer
    return held


def run():
    real, programs, met = file_systems(), real_programs(TRACES, HELD_OUT, LIMITS), True
    for title, series, horizon, lead in (
        ("File systems", real, 7 * DAY, DAY),
        ("The same, other limits", other_limits(real), 7 * DAY, DAY),
        ("Synthetic job memory", job_memory(seed=100, count=1000), 1800, 180),
        ("Real programs, 1m", programs, 60, 10),
        ("Real programs, 2m", programs, 120, 10),
        ("Real programs, 5m", programs, 300, 30),
        ("The same, held at their peaks, 2m", levelling_off(programs), 120, 10),
    ):
        ours, theirs = (score(rule(horizon), series, horizon, lead) for rule in (forecast, predict_linear))
        for name, s in (("forecast", ours), ("predict_linear", theirs)):
            figures = f"warned {s.warned:.3f}, precision {s.precision:.3f}, F1 {s.f1:.3f}, {s.false} false"
            print(f"{title}, {name}: {s.crossings} crossings, {figures}", flush=True)
        met &= ours.f1 > theirs.f1 and ours.false < theirs.false
    return met
