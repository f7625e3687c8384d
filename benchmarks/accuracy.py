"""The figures of docs/forecasts.md: the default forecast beside `predict_linear`."""

import numpy as np

from benchmarks.traces.memory import PROGRAMS, TRACES
from tests.support.forecasts import (
    DAY,
    file_systems,
    forecast,
    in_steps,
    job_memory,
    predict_linear,
    real_programs,
    score,
)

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


def compare(title, series, horizon, lead):
    """Print and return the scores of the forecast and of `predict_linear`."""
    scores = [score(rule(horizon), series, horizon, lead) for rule in (forecast, predict_linear)]
    for name, s in zip(("forecast", "predict_linear"), scores, strict=True):
        figures = f"warned {s.warned:.3f}, precision {s.precision:.3f}, F1 {s.f1:.3f}, {s.false} false"
        print(f"{title}, {name}: {s.crossings} crossings, {figures}", flush=True)
    return scores


def run():
    real, programs = file_systems(), real_programs(TRACES, PROGRAMS, LIMITS)
    pairs = [
        compare("File systems", real, 7 * DAY, DAY),
        compare("The same, other limits", other_limits(real), 7 * DAY, DAY),
        compare("Synthetic job memory", job_memory(seed=100, count=1000), 1800, 180),
        compare("Real programs, 1m", programs, 60, 10),
        compare("Real programs, 2m", programs, 120, 10),
        compare("Real programs, 5m", programs, 300, 30),
        compare("The same, held at their peaks, 2m", levelling_off(programs), 120, 10),
    ]
    # Each step can be an episode of its own, so these have no target for false episodes.
    steps = [
        compare("Synthetic tasks, steps of up to a minute", in_steps(0, 60, LIMITS, ramp=30), 300, 30),
        compare("Synthetic tasks, sudden steps", in_steps(0, 60, LIMITS, ramp=1), 300, 30),
    ]
    has_fewer_false = all(ours.false < theirs.false for ours, theirs in pairs)
    return has_fewer_false and all(ours.f1 > theirs.f1 for ours, theirs in pairs + steps)
