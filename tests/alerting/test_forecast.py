"""Forecasts on synthetic series, one sample a minute, with `within: 1h`."""

import numpy as np
import pytest

from tests.support.alerting import Bench, rule_file

MINUTES = np.arange(400)
VARIABLES = {name: f"{{{{ ${name} }}}}" for name in ("eta", "probability", "rate", "acceleration")}


@pytest.fixture
def bench(write):
    def bench(**forecast):
        rule = {"alert": "Full", "expr": "used", "forecast": forecast or {"reaches": 1, "within": "1h"}}
        return Bench(write("r.yml", rule_file(rule | {"annotations": VARIABLES})))

    return bench


def scrapes(values):
    return ["" if np.isnan(value) else f"used {value}" for value in values]


def noisy(values, seed, size=0.002):
    return values + np.random.default_rng(seed).normal(0, size, len(values))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "values",
    [
        pytest.param(np.full(400, 0.85), id="flat"),
        pytest.param(np.where(MINUTES < 200, 0.5, 0.9), id="one step"),
        pytest.param(np.where(MINUTES < 2, 0.05, 0.9), id="a jump at start-up"),
        pytest.param(np.where((MINUTES > 200) & (MINUTES < 240), np.nan, 0.85), id="a gap"),
        pytest.param(0.95 - MINUTES / 1000, id="falling"),
        pytest.param(0.5 + MINUTES / 2000, id="too slow to matter"),
    ],
)
async def test_quiet(bench, values, seed):
    assert "F" not in await bench().states(scrapes(noisy(values, seed)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "values",
    [
        pytest.param(0.2 + MINUTES * 0.8 / 399, id="a ramp"),
        pytest.param(0.5 + np.maximum(MINUTES - 309, 0) * 0.5 / 90, id="a ramp after hours of calm"),
        pytest.param(0.2 + 0.8 * (MINUTES / 399) ** 3, id="accelerating"),
    ],
)
async def test_warns_once_and_in_time(bench, values, seed):
    states = await bench().states(scrapes(noisy(values, seed)))
    assert 30 <= len(states.lstrip(".")) <= 75
    assert "." not in states.lstrip(".")


async def test_templates_get_the_time_left_and_the_rate(bench):
    running = bench(falls_to=100, within="1h")
    await running.states(scrapes(1000 - 10.0 * MINUTES[:61]))
    (alert,) = running.active()
    said = {name: float(text) for name, text in alert.breach.annotations.items()}
    assert said == pytest.approx({"eta": 1800, "probability": 1, "rate": -10 / 60, "acceleration": 0})


async def test_a_limit_already_reached_fires_at_the_first_sample(bench):
    running = bench()
    (alert,) = await running.tick("used 1")
    assert (alert.state, alert.breach.annotations["eta"]) == ("firing", "0")
    assert await running.states(["used 0.5", "used NaN", "used +Inf"]) == "..."


async def test_minutes_of_history_do_not_forecast_a_week(bench):
    assert "F" not in await bench(reaches=1, within="7d").states(scrapes(0.3 + MINUTES[:20] / 2000))


async def test_growth_that_stops_resolves(bench):
    states = await bench().states(scrapes(np.minimum(0.3 + MINUTES[:200] / 250, 0.9)))
    assert states[150] == "F"
    assert states[170:] == "." * 30


async def test_a_newly_loaded_rule_fetches_the_past_once(bench, monkeypatch):
    running, ramp = bench(), scrapes(0.2 + MINUTES * 0.8 / 420)
    await running.states(ramp[:-5])
    running.engine.groups, running.engine.alerts = bench().engine.groups, {}
    ranges, fetch_range = [], running.source.range
    monkeypatch.setattr(running.source, "range", lambda *query: ranges.append(query) or fetch_range(*query))
    assert await running.states(ramp[-5:]) == "FFFFF"
    assert len(ranges) == 2, "one coarse and one fine query, both at the first evaluation"
