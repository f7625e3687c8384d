"""A site's own checks and a login node's users, seen over SSH by an account with no privileges."""

import pytest

from tests.support.guest import NODE
from tests.support.processes import wait_for


@pytest.fixture
def site(site):
    site.exporter |= {"slurm": "none", "slow_interval": "3s"}
    site.alerter["rules"] = ["builtin"]
    return site


def test_a_failing_check_raises_its_alert_and_a_passing_one_does_not(site):
    checks = [{"name": "fine", "command": "test -w /tmp"}, {"name": "etc", "command": "touch /etc/probe"}]
    site.exporter |= {"nodes": [NODE], "checks": checks}
    site.alerter["overrides"] = {"NodeCheckFailing": {"for": "0s"}}
    site.start("run")
    wait_for(lambda: site.scrape().by("hpc_node_check_status", "check") == {"fine": 0, "etc": 1}, "both results")
    alert = wait_for(lambda: site.alerts().get("NodeCheckFailing"), "the alert")
    assert alert["labels"] == {"alertname": "NodeCheckFailing", "node": NODE, "check": "etc", "severity": "warning"}
    line = "touch: cannot touch '/etc/probe': Permission denied"
    assert alert["annotations"]["summary"] == f"The check etc fails on {NODE}: {line}"
    assert site.scrape().by("hpc_node_check_failure_info", "check") == {"etc": 1}


def test_a_user_who_hogs_a_login_node_is_named(site, guest):
    site.exporter |= {"nodes": [], "login_nodes": NODE}
    # The stand-in takes little of the machine, and the thresholds are lowered to match.
    at_once = {"for": "0s", "threshold": 0.005}
    site.alerter["overrides"] = {"LoginNodeCpuHog": at_once, "LoginNodeMemoryHog": at_once}
    limits = "-p CPUQuota=30% -p RuntimeMaxSec=300"
    work = "dd if=/dev/zero of=/dev/null bs=40M"
    with guest.changed(
        f"systemd-run --unit=hog --uid=alice --slice=user-$(id -u alice).slice {limits} {work}",
        undo="systemctl stop hog user-$(id -u alice).slice",
    ):
        site.start("run")
        for name in ("LoginNodeCpuHog", "LoginNodeMemoryHog"):
            alert = wait_for(lambda name=name: site.alerts().get(name), name)
            assert (alert["labels"]["node"], alert["labels"]["user"]) == (NODE, "alice")
