"""forewarn's processes on this machine, with a config that the test can change."""

import json

from tests.support.alerting import rule_file
from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, fetch, fetch_json, forewarn, free_port, running, wait_for

ALWAYS = {"alert": "Loaded", "expr": "hpc_node_load1 >= 0", "annotations": {"summary": "{{ $labels.node }} works"}}


class Site:
    def __init__(self, stack, folder, write):
        self._stack, self._folder, self._write, self._started = stack, folder, write, 0
        exporter, alerter = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.exporter_url, self.alerter_url = f"http://{exporter}", f"http://{alerter}"
        self.exporter = {"listen": exporter, "interval": "200ms", "slurm": "none"}
        self.alerter = {"listen": alerter, "interval": "200ms", "rules": ["r.yml"]}
        self.rules, self.tls = [ALWAYS], None

    def save(self):
        self._write("r.yml", rule_file(*self.rules))
        return self._write("c.yml", {"exporter": self.exporter, "alerter": self.alerter})

    def start(self, command, prefix=(), **options):
        self._started += 1
        log = self._folder / f"{command}-{self._started}.log"
        process = self._stack.enter_context(
            running([*prefix, FOREWARN, command, "--config", self.save()], log, **options)
        )
        url = self.exporter_url if command == "exporter" else self.alerter_url
        wait_for(lambda: fetch(f"{url}/-/ready", context=self.tls), command)
        return process

    def jobs(self):
        listed = forewarn("jobs", "--config", self._folder / "c.yml", "--output", "jsonl")
        assert listed.returncode == 0, listed.stderr
        return [json.loads(line) for line in listed.stdout.splitlines()]

    def scrape(self):
        return Scrape(fetch(f"{self.exporter_url}/metrics"))

    def alerts(self):
        return {a["labels"]["alertname"]: a for a in fetch_json(f"{self.alerter_url}/api/v1/alerts")["data"]["alerts"]}

    def wait_for_evaluations(self, count):
        def last():
            return Scrape(fetch(f"{self.alerter_url}/metrics")).value("forewarn_evaluation_timestamp_seconds")

        for _ in range(count):
            before = last()
            wait_for(lambda before=before: last() != before, "an evaluation")
