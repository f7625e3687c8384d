"""A forecast rule in a running engine, on synthetic series with a sample a minute."""

from unittest.mock import AsyncMock

import numpy as np
import pytest

from forewarn_alerting.rules.forecast.condition import PROBABILITY, TIME_LEFT, VALUE
from forewarn_alerting.rules.forecast.history import MAX_SAMPLES, History
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.series.table import Table
from forewarn_alerting.server.predictions import render_predictions
from forewarn_alerting.server.wiring import keep_forecasts
from tests.support.alerting import Bench, rule_file
from tests.support.exposition import Scrape
from tests.support.forecasts import episodes_of, forecast

MINUTES = np.arange(400)
VARIABLES = {name: f"{{{{ ${name} }}}}" for name in ("eta", "probability", "rate", "acceleration")}
# A job's steady leak, in MiB of 350 from one evaluation to the next, as a real VictoriaMetrics gave it.
UNEVEN = np.cumsum([8, 8, 0, 16, 0, 16, 8, 8, 0, 0, 22, 0, 16, 0, 8, 16, 0, 8, 16, 8, 0, 14, 0, 8, 16, 0, 16]) / 350
LULL = 16
"""The evaluation at which its trend is lost."""
BOLD = {"within": "2h", "window": "4h"}
"""With so short a window, the youth of a series does not hold its forecast back."""


@pytest.fixture
def bench(write):
    def bench(hold="0s", **forecast):
        rule = {"alert": "Full", "expr": "used", "for": hold, "forecast": forecast or {"reaches": 1, "within": "1h"}}
        return Bench(write("r.yml", rule_file(rule | {"annotations": VARIABLES})))

    return bench


def scrapes(values):
    return ["" if np.isnan(value) else f"used {value}" for value in values]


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
    assert states[195:] == "." * 5


@pytest.mark.parametrize(("limit", "values"), [({"reaches": 1}, UNEVEN), ({"falls_to": 0}, 1 - UNEVEN)])
async def test_repeated_samples_do_not_end_an_alert(bench, limit, values):
    running = bench(**limit, **BOLD)
    assert set((await running.states(scrapes(values[: LULL + 1]))).lstrip(".")) == {"F"}
    assert running.active()[0].seen_at < running.now, "the trend was lost"
    assert set(await running.states(scrapes(values[LULL + 1 :]))) == {"F"}


def reload(running, other):
    keep_forecasts(running.engine.groups, other.engine.groups)
    running.engine.groups = other.engine.groups


@pytest.mark.parametrize("is_reloaded", [False, True])
async def test_the_metrics_repeat_the_last_forecast_in_a_lull(bench, is_reloaded):
    running = bench(reaches=1, **BOLD)
    await running.states(scrapes(UNEVEN[:LULL]))
    before = Scrape(render_predictions(running.engine.groups))
    if is_reloaded:
        reload(running, bench(reaches=1, **BOLD))
    assert await running.states(scrapes(UNEVEN[LULL : LULL + 1])) == "F"
    during = Scrape(render_predictions(running.engine.groups))
    assert during.value(VALUE.name) == UNEVEN[LULL]
    for gauge in (PROBABILITY, TIME_LEFT):
        assert during.value(gauge.name) == before.value(gauge.name) > 0


async def test_a_raised_limit_ends_an_alert_at_once(bench):
    running, ramp = bench(reaches=1, **BOLD), scrapes(MINUTES[:31] / 75)
    assert (await running.states(ramp[:-1])).endswith("F")
    reload(running, bench(reaches=100, **BOLD))
    assert await running.states(ramp[-1:]) == "."
    assert Scrape(render_predictions(running.engine.groups)).value(PROBABILITY.name) == 0


async def test_a_lull_outlasts_a_failed_query(bench, monkeypatch):
    running = bench(reaches=1, **BOLD)
    await running.states(scrapes(UNEVEN[: LULL + 1]))
    held = f"used {UNEVEN[LULL]}"
    with monkeypatch.context() as patch:
        patch.setattr(running.source, "instant", AsyncMock(side_effect=QueryError("no answer")))
        await running.tick(held)
    assert await running.states([held]) == "F"
    assert Scrape(render_predictions(running.engine.groups)).value(VALUE.name) == UNEVEN[LULL]


async def test_an_alert_whose_label_changes_is_not_in_a_lull(write):
    labels = {"severity": "{{ if lt $eta 1800.0 }}critical{{ else }}warning{{ end }}"}
    rule = {"alert": "Full", "expr": "used", "forecast": {"reaches": 1, "within": "1h"}, "labels": labels}
    running, seen = Bench(write("r.yml", rule_file(rule))), set()
    for scrape in scrapes(MINUTES[:100] / 100):
        seen.add(tuple(dict(alert.breach.labels)["severity"] for alert in await running.tick(scrape)))
    assert seen == {(), ("warning",), ("critical",)}


@pytest.mark.parametrize("step", [60, 300, 3600])
def test_a_backtest_waits_out_a_lull_at_any_step(step):
    rule = forecast(120 * step, window=f"{240 * step}s")
    ((start, end),) = episodes_of(rule, {0: (step * np.arange(len(UNEVEN), dtype=float), UNEVEN)})[0]
    assert (start < step * LULL, end) == (True, np.inf)


async def test_a_lull_ends_a_pending_alert(bench):
    assert (await bench(hold="3m", reaches=1, **BOLD).states(scrapes(UNEVEN[: LULL + 1]))).endswith(".ppp.")


@pytest.mark.parametrize("then", [0.1, np.nan])
async def test_a_series_that_turns_back_or_ends_is_not_waited_for(bench, then):
    assert (await bench(reaches=1, **BOLD).states(scrapes([*UNEVEN[:LULL], then]))).endswith("F.")


@pytest.mark.parametrize(
    ("within", "stood", "evaluations"),
    [
        pytest.param("4h", 1, 2, id="it had changed at every sample"),
        pytest.param("4h", 5, 10, id="twice as long as it stood before"),
        pytest.param("4h", 8, 12, id="at most twelve evaluations"),
        pytest.param("1h", 5, 6, id="at most a tenth of the horizon"),
    ],
)
async def test_a_lull_is_waited_out_for_a_stated_time(bench, within, stood, evaluations):
    running = bench(reaches=1, within=within)
    await running.states(scrapes(np.where((MINUTES > 30) & (30 + stood > MINUTES), 30, MINUTES)[:41] / 50))
    assert await running.states(scrapes([0.8] * 20)) == "F" * evaluations + "." * (20 - evaluations)


async def test_a_young_ramp_fires_only_past_halfway(bench):
    """Until then it may be loading. Its time left is served all the same."""
    running = bench()
    assert "F" not in await running.states(scrapes(MINUTES[:29] / 50))
    assert Scrape(render_predictions(running.engine.groups)).value(TIME_LEFT.name) == 22 * 60
    assert (await running.states(scrapes(MINUTES[29:39] / 50))) == "F" * 10


@pytest.mark.parametrize(("top", "last"), [(0.79, "."), (0.95, "F")])
async def test_memory_that_is_taken_back_fires_only_past_its_peak(bench, top, last):
    running = bench()
    await running.states(scrapes([0.8] * 40))
    states = await running.states(scrapes(np.arange(0.2, top, 0.02)))
    assert (set(states[:30]), states[-1]) == ({"."}, last)


async def test_a_ramp_that_levels_off_resolves_though_it_is_near_the_limit(bench):
    states = await bench().states(scrapes(np.minimum(MINUTES[:90] / 60, 0.97)))
    assert (states[58], set(states[68:])) == ("F", {"."})


async def test_a_staircase_fires_through_its_usual_pauses(bench):
    states = await bench().states(scrapes(0.2 + MINUTES[:160] // 8 * 0.04))
    assert set(states[states.index("F") :]) == {"F"}


@pytest.mark.parametrize(("values", "last"), [([0.1] + [0.4] * 8 + [0.75], "F"), ([0.1] * 9 + [0.75], ".")])
async def test_a_second_step_of_loading_fires_but_a_first_does_not(bench, values, last):
    assert await bench().states(scrapes(values)) == "." * 9 + last


async def test_a_job_that_loads_in_four_minutes_raises_nothing(bench):
    """These are the bundled rule's settings, at half its speed."""
    running = bench(hold="2m", reaches=1, within="1h")
    assert "F" not in await running.states(scrapes(np.minimum(MINUTES[:60] / 8, 1) * 0.9))


async def test_acceleration_shortens_the_time_left(bench):
    running = bench()
    await running.states(scrapes((MINUTES[:100] / 130) ** 2))
    said = {name: float(text) for name, text in running.active()[0].breach.annotations.items()}
    expected = {"eta": 31 * 60, "rate": 2 * 99 / 130**2 / 60, "acceleration": 2 / (130 * 60) ** 2}
    assert {name: said[name] for name in expected} == pytest.approx(expected, rel=0.1)


async def test_acceleration_is_seen_within_a_horizon_of_few_samples(bench):
    running = bench(reaches=1, within="15m")
    await running.states(scrapes((MINUTES[:56] / 60) ** 4))
    assert float(running.active()[0].breach.annotations["acceleration"]) > 0


@pytest.mark.parametrize("steps", ["10111111021111111111", "1111111111100311111111111"])
async def test_samples_that_are_repeated_and_made_up_for_do_not_move_the_time_left(bench, steps):
    running = bench(reaches=1, **BOLD)
    for value in np.cumsum([int(step) for step in steps]) / 50:
        for alert in await running.tick(f"used {value}"):
            assert float(alert.breach.annotations["eta"]) == pytest.approx((1 - value) * 50 * 60, rel=0.2)
    assert running.active()


async def test_confidence_moves_the_start_and_a_short_window_makes_it_bolder(bench):
    ramp, short = scrapes(0.1 + MINUTES[:25] / 1000), {"reaches": 1, "within": "1d"}
    assert "F" not in await bench(**short).states(ramp)
    assert "F" in await bench(**short, window="20m").states(ramp)
    walk = scrapes(0.8 + np.cumsum(np.random.default_rng(0).normal(0.001, 0.004, 200)))
    starts = [(await bench(reaches=1, within="1h", confidence=c).states(walk)).index("F") for c in (0.3, 0.95)]
    assert starts[0] < starts[1]


@pytest.mark.parametrize("is_reload", [False, True])
async def test_the_past_is_fetched_once_and_a_reload_keeps_it(bench, monkeypatch, is_reload):
    running, ramp = bench(), scrapes(0.2 + MINUTES * 0.8 / 420)
    await running.states(ramp[:-5])
    groups = bench().engine.groups
    if is_reload:
        keep_forecasts(running.engine.groups, groups)
    running.engine.groups, running.engine.alerts = groups, {}
    ranges, fetch_range = [], running.source.range
    monkeypatch.setattr(running.source, "range", lambda *query: ranges.append(query) or fetch_range(*query))
    assert await running.states(ramp[-5:-4]) == "F"
    assert bool(ranges) != is_reload
    assert sum((end - start) / step for _, start, end, step in ranges) < 100
    ranges.clear()
    assert await running.states(ramp[-4:]) == "FFFF"
    assert ranges == []


async def test_a_clock_that_is_set_back_costs_no_alert(bench):
    running, ramp = bench(), scrapes(0.2 + MINUTES * 0.8 / 420)
    await running.states(ramp[:-5])
    running.now -= 150
    assert await running.states(ramp[-5:]) == "FFFFF"


def test_history_is_bounded_and_finest_near_the_present():
    history, series = History(window=86400), (("node", "n1"),)
    for time in range(0, 2 * 86400, 30):
        rows = history.add(time, Table.of({series: time, (("job_id", str(time // 600)),): 1}))
        history.forget(time - 1800)
    (times,), (values,) = history.of(rows[:1], time)
    assert (times == values).all()
    assert len(times) <= MAX_SAMPLES
    assert 0.9 * 86400 < time - times[0] <= 86400
    assert (np.diff(times) <= np.maximum(30, (time - times[:-1]) / 12)).all()
    assert rows.max() < 6, "the rows of ended jobs are used again"
