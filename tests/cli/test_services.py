"""The commands that keep running."""

import gzip
import signal

import pytest

from tests.support.monitoring import alertmanager, promtool, webhook
from tests.support.outages import alerter_metrics
from tests.support.processes import fetch, fetch_json, free_port, wait_for
from tests.support.site import ALWAYS
from tests.support.sshd import sshd


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_run_says_what_it_watches_prints_alerts_and_ends_cleanly(site, stop):
    process = site.start("run")
    wait_for(lambda: " works\n" in process.output, "the alert")
    assert fetch(f"{site.exporter_url}/-/healthy") == fetch(f"{site.alerter_url}/-/healthy") == b"healthy\n"
    assert promtool("check", "metrics", stdin=fetch(f"{site.alerter_url}/metrics").decode()) == ""
    assert process.stop(stop) == 0
    for expected in (f"{site.exporter_url}/metrics", "collecting cpu", "FIRING Loaded{node="):
        assert process.output.count(expected) == 1
    assert process.output.endswith(" Stopped\n")
    assert "Traceback" not in process.output
    assert "Warning" not in process.output


def test_scrapes_come_from_memory(site):
    site.exporter["interval"] = "100y"
    site.start("exporter")
    plain = fetch(f"{site.exporter_url}/metrics", headers={"Accept-Encoding": "gzip;q=0"})
    assert b"hpc_node_cpu_seconds_total" in plain
    assert gzip.decompress(fetch(f"{site.exporter_url}/metrics", headers={"Accept-Encoding": "gzip"})) == plain


def test_a_node_keeps_one_connection_and_comes_back_unaided(site, tmp_path):
    def wait_for_polls(count):
        # Every mode counts: on a busy machine, idle time stands still.
        seen = set()
        wait_for(
            lambda: (
                seen.add(sum(s.value for s in site.scrape().select("hpc_node_cpu_seconds_total"))) or len(seen) > count
            ),
            "polls",
        )

    with sshd(tmp_path / "ssh") as server:
        site.exporter |= {"nodes": [server.host], "ssh": server.settings}
        process = site.start("exporter")
        wait_for_polls(3)
        process.send(signal.SIGHUP)
        wait_for(lambda: "Reloaded" in process.output, "the reload")
        wait_for_polls(2)
        assert server.logins() == server.process.output.count("Starting session") == 1
        # Or the exporter could log in again between the end of its session and the end of sshd.
        server.process.send(signal.SIGSTOP)
    wait_for(lambda: site.scrape().value("hpc_node_up") == 0, "the node to be down")
    assert site.scrape().value("hpc_node_load1") is None
    with sshd(tmp_path / "ssh", port=server.port):
        wait_for(lambda: site.scrape().value("hpc_node_up") == 1, "the node to be back")
        assert process.output.count(f"Node {server.host}: answers again") == 1
        assert "collecting cpu" not in process.output.partition("unreachable")[2]


def test_reload_takes_good_rules_and_refuses_bad_ones(site):
    process = site.start("run")
    before = wait_for(site.alerts, "the alert")["Loaded"]
    site.rules = [{"alert": "Added", "expr": "hpc_node_up"}, ALWAYS]
    site.save()
    process.send(signal.SIGHUP)
    wait_for(lambda: "Added" in site.alerts(), "the new rule")
    assert site.alerts()["Loaded"]["activeAt"] == before["activeAt"]

    site.rules = [{"alert": "Broken", "expr": "up =="}]
    site.save()
    process.send(signal.SIGHUP)
    wait_for(lambda: "r.yml:5: expr:" in process.output, "the refusal")
    site.wait_for_evaluations(2)
    assert set(site.alerts()) == {"Loaded", "Added"}

    def config_up():
        return {each.value("forewarn_config_up") for each in (site.scrape(), alerter_metrics(site))}

    wait_for(lambda: config_up() == {0}, "both parts to report the refusal")
    site.rules = [ALWAYS]
    site.save()
    process.send(signal.SIGHUP)
    wait_for(lambda: config_up() == {1}, "the next reload")
    rules = f"{site.alerter_url}/api/v1/rules?type="
    assert [len(fetch_json(rules + kind)["data"]["groups"]) for kind in ("alert", "record")] == [1, 0]


def test_neither_a_dead_exporter_nor_a_killed_alerter_resolves_an_alert(site, tmp_path):
    with webhook() as hook, alertmanager(tmp_path, hook) as manager:
        site.alerter["alertmanagers"] = [f"http://127.0.0.1:{free_port()}", manager]
        exporter, alerter = site.start("exporter"), site.start("alerter")
        fired = hook.wait_for("firing", "Loaded")
        exporter.stop()
        site.wait_for_evaluations(4)
        alerter.stop(signal.SIGKILL)
        alerter = site.start("alerter")
        site.wait_for_evaluations(4)
        assert site.alerts()["Loaded"]["state"] == "firing"
        assert not hook.seen("resolved", "Loaded")

        site.start("exporter")
        site.rules = [ALWAYS | {"expr": "hpc_node_load1 < 0"}]
        site.save()
        alerter.send(signal.SIGHUP)
        assert hook.wait_for("resolved", "Loaded")["startsAt"] == fired["startsAt"]
