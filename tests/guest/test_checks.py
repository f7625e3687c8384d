"""A site's own checks and a login node's users, seen over SSH by an account with no privileges."""

from tests.support.guest import NODE
from tests.support.processes import wait_for


def test_a_failing_check_and_a_hog_raise_their_alerts_and_a_passing_check_does_not(site, guest):
    checks = [{"name": "fine", "command": "test -w /tmp"}, {"name": "etc", "command": "touch /etc/probe"}]
    site.exporter |= {"slurm": "none", "nodes": [], "login_nodes": NODE, "slow_interval": "2s"}
    site.exporter["checks"] = [check | {"interval": "1h", "timeout": "5m"} for check in checks]
    # The stand-in takes little of the machine, and the thresholds are lowered to match.
    hogs = {name: {"for": "0s", "threshold": 0.005} for name in ("LoginNodeCpuHog", "LoginNodeMemoryHog")}
    site.alerter |= {"rules": ["builtin"], "overrides": {"NodeCheckFailing": {"for": "0s"}, **hogs}}
    unit = "--unit=hog --uid=alice --slice=user-$(id -u alice).slice -p CPUQuota=50% -p RuntimeMaxSec=300"
    with guest.changed(
        f"systemd-run {unit} dd if=/dev/zero of=/dev/null bs=30M", undo="systemctl stop hog user-$(id -u alice).slice"
    ):
        site.start("run")
        alerts = wait_for(lambda: (found := site.alerts()).keys() >= {*hogs, "NodeCheckFailing"} and found, "alerts")
    assert {(alerts[name]["labels"]["node"], alerts[name]["labels"]["user"]) for name in hogs} == {(NODE, "alice")}
    labels = {"alertname": "NodeCheckFailing", "node": NODE, "check": "etc", "severity": "warning"}
    assert alerts["NodeCheckFailing"]["labels"] == labels
    line = "touch: cannot touch '/etc/probe': Permission denied"
    assert alerts["NodeCheckFailing"]["annotations"]["summary"] == f"The check etc fails on {NODE}: {line}"
    wait_for(lambda: site.scrape().by("hpc_node_check_status", "check") == {"fine": 0, "etc": 1}, "both results")
    assert site.scrape().by("hpc_node_check_failure_info", "check") == {"etc": 1}
