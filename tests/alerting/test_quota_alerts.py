"""A quota's alert ends only when the quota is known to be well, or is not watched. The series are synthetic."""

import pytest

from tests.support.alerting import Bench, rule_file

EXPORTER = "forewarn_exporter_info 1\n"
UP, DOWN = (f'forewarn_storage_up{{collector="quotas",origin="/r"}} {up}\n' for up in (1, 0))
LIMIT = 'hpc_quota_limit{origin="/r",name="ana",resource="bytes"} 100\n'
FULL, WELL = (LIMIT + f'hpc_quota_used{{origin="/r",name="ana",resource="bytes"}} {used}\n' for used in (95, 5))


@pytest.mark.parametrize(
    ("later", "is_held"),
    [
        pytest.param(UP + WELL, False, id="well"),
        pytest.param(DOWN + WELL, False, id="well, while another line is damaged"),
        pytest.param(UP, False, id="gone from the report"),
        pytest.param("", False, id="gone from the config"),
        pytest.param(DOWN, True, id="stale"),
        pytest.param(UP + LIMIT, True, id="half-written"),
        pytest.param('forewarn_unpolled_targets{scope="storage"} 1\n', True, id="not read since a restart"),
        pytest.param('forewarn_unpolled_targets{scope="slurm"} 1\n', True, id="no nodes known since a restart"),
    ],
)
async def test_what_holds_it(write, later, is_held):
    expr = "max by (origin, name, resource) (hpc_quota_used / hpc_quota_limit) > 0.9"
    bench = Bench(write("r.yml", rule_file({"alert": "Full", "expr": expr})))
    states = await bench.states([EXPORTER + text for text in [UP + FULL] * 2 + [later] * 8])
    assert (states[:2], states[-1]) == ("FF", "F" if is_held else ".")


async def test_a_forecast_does_not_flap_between_daily_reports(write):
    rule = {"alert": "Filling", "expr": "used", "forecast": {"reaches": 100, "within": "7d"}, "for": "1h"}
    bench = Bench(write("r.yml", rule_file(rule)), interval=1200)
    states = await bench.states(f"used {30 + 5 * (tick // 72)}\n" for tick in range(10 * 72))
    assert set(states[states.index("F") :]) == {"F"}
