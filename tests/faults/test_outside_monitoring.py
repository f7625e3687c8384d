"""Prometheus and Alertmanager are frozen, stopped and brought back, under an alert that must outlast it all."""

import signal
import time
from contextlib import ExitStack
from itertools import chain, repeat

from tests.support.alerting import rule_file
from tests.support.monitoring import alertmanager_process, webhook
from tests.support.outages import WITH_SHORT_LIMITS, alerter_metrics, answering, expecting_log, frozen
from tests.support.processes import fetch, fetch_json, free_port, program, running, wait_for
from tests.support.site import ALWAYS

CUT_SHORT = b'HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{"data": {"resultType": "vector", "result": []}}'
NO_LENGTH = b"HTTP/1.1 200 OK\r\n\r\n"


def test_no_fault_of_prometheus_or_alertmanager_resolves_an_alert(site, tmp_path, write):
    def start(argv, name, url):
        started = stack.enter_context(running(argv, tmp_path / f"{name}.log"))
        wait_for(lambda: fetch(f"{url}/-/ready"), name)
        return started

    def wait_for_rule(is_up, error=""):
        def rule():
            return fetch_json(f"{site.alerter_url}/api/v1/rules")["data"]["groups"][0]["rules"][0]

        wait_for(lambda: error in rule().get("lastError", ""), f"the error {error!r}")
        wait_for(lambda: alerter_metrics(site).value("forewarn_rule_up", rule="Loaded") == is_up, "the rule's health")
        assert site.alerts()["Loaded"]["activeAt"] == began

    def wait_for_delivery(is_up):
        wait_for(lambda: alerter_metrics(site).value("forewarn_alertmanager_up") == is_up, "Alertmanager's health")

    def at_alertmanager():
        return {a["labels"]["alertname"]: a["startsAt"] for a in fetch_json(f"{manager_url}/api/v2/alerts")}

    port = free_port()
    scraping = {"job_name": "forewarn", "static_configs": [{"targets": [site.exporter["listen"]]}]}
    config = write("prometheus.yml", {"global": {"scrape_interval": "1s"}, "scrape_configs": [scraping]})
    prometheus_url = f"http://127.0.0.1:{port}"
    prometheus_argv = [program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/tsdb"]
    prometheus_argv.append(f"--web.listen-address=127.0.0.1:{port}")
    with ExitStack() as stack:
        prometheus = start(prometheus_argv, "prometheus", prometheus_url)
        hook = stack.enter_context(webhook())
        manager_url, manager = stack.enter_context(alertmanager_process(tmp_path, hook, ["--cluster.listen-address="]))
        # The alerter's own interval stays long, as it sets how long Alertmanager keeps an alert that is not repeated.
        write("often.yml", rule_file(ALWAYS, interval="200ms"))
        site.alerter |= {"interval": "1m", "rules": ["often.yml"]}
        site.alerter |= {"prometheus": prometheus_url, "alertmanagers": [manager_url]}
        process = site.start("run", WITH_SHORT_LIMITS)
        hook.wait_for("firing", "Loaded")
        began, delivered = site.alerts()["Loaded"]["activeAt"], at_alertmanager()["Loaded"]

        wait_for_rule(1)
        with expecting_log(process, "All rules are evaluated again"), frozen(prometheus):
            wait_for_rule(0, "no answer in time")
            site.wait_for_evaluations(1)
        assert f"Cannot evaluate Loaded: {prometheus_url}" in process.output
        wait_for_rule(1)

        with expecting_log(process, "All rules are evaluated again"):
            prometheus.stop(signal.SIGTERM)
            wait_for_rule(0, "connection refused")
            with answering(port, lambda: [CUT_SHORT]):
                wait_for_rule(0, "the reply was cut short")
            with answering(port, lambda: chain([NO_LENGTH], repeat(b" " * 65536))):
                wait_for_rule(0, "the reply is over 4 MiB")
            start(prometheus_argv, "prometheus", prometheus_url)
        wait_for_rule(1)

        wait_for_delivery(1)
        with expecting_log(process, "Cannot send alerts", f"{manager_url} is back"), frozen(manager):
            wait_for_delivery(0)
            site.wait_for_evaluations(2)
        wait_for_delivery(1)

        with expecting_log(process, "Cannot send alerts", f"{manager_url} is back"):
            manager.stop()
            wait_for_delivery(0)
            write("often.yml", rule_file(ALWAYS, {"alert": "Meanwhile", "expr": "vector(1)"}, interval="200ms"))
            process.send(signal.SIGHUP)
            wait_for(lambda: "Meanwhile" in site.alerts(), "an alert during the outage")
            restarted = time.time()
            start(manager.argv, "alertmanager", manager_url)
        wait_for_delivery(1)
        hook.wait_for("firing", "Meanwhile")
        assert wait_for(lambda: at_alertmanager().get("Loaded"), "the older alert") == delivered
        assert alerter_metrics(site).value("forewarn_alert_start_timestamp_seconds", alertname="Meanwhile") < restarted
        assert not hook.seen("resolved", "Loaded")
    assert "Traceback" not in process.output
