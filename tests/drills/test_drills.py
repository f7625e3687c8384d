"""Every drill passes, and a real Alertmanager treats its alerts as the simulated one did."""

import pytest

from drills.drill import all_drills, load_drill
from drills.runner import run, simulator
from tests.support.alertmanager import real_alertmanager
from tests.support.processes import end_with_parent


@pytest.fixture(scope="module")
def pool():
    with simulator() as pool:
        pool.submit(end_with_parent).result()
        yield pool


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with real_alertmanager(tmp_path_factory.mktemp("alertmanager")) as alertmanager:
        yield alertmanager


@pytest.mark.parametrize("name", all_drills())
def test_drill(pool, real, name):
    outcome = pool.submit(run, load_drill(all_drills()[name])).result()
    assert outcome.faults == [], f"python -m drills --log {name}"
    for alerts in dict.fromkeys(alerts for _, alerts in outcome.record.firing):
        real.assert_like_the_simulated(alerts)


def test_a_check_that_fails_on_every_node_is_one_message(pool):
    notices = pool.submit(run, load_drill(all_drills()["hardware-own-check-fails"])).result().record.notices
    first = next(firing for _, receiver, firing, _ in notices if receiver == "tickets")
    assert sorted(alert.labels["node"] for alert in first) == ["login1", "n1", "n2", "n3"]
