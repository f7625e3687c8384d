"""A maintenance, and then an outage of the same nodes, in the real lab with Prometheus and the example Alertmanager."""

import subprocess
import time
from contextlib import ExitStack, contextmanager

import yaml

from drills.alertmanager import EXAMPLE
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.settings import Config
from forewarn_common.durations import parse_duration
from tests.support.alertmanager import real_alertmanager
from tests.support.exposition import Scrape
from tests.support.monitoring import prometheus
from tests.support.processes import FOREWARN, PATIENCE, fetch, fetch_json, free_port, running, wait_for
from tests.support.sshd import sshd

NODES = ("n1", "n2", "g1")
MINUTE = 60


class WatchedLab:
    """With a `speed` of 1 every setting is the default. Otherwise waits and intervals are that many times shorter."""

    def __init__(self, stack, lab, speed):
        self.lab, self.speed, self._ssh = lab, speed, stack.enter_context(ExitStack())
        folder, (exporter, alerter) = lab.folder, (f"127.0.0.1:{free_port()}" for _ in range(2))
        self._exporter, self._alerter = f"http://{exporter}", f"http://{alerter}"
        (folder / "example.yml").write_text(yaml.safe_dump(self._example()))
        self._alertmanager = stack.enter_context(real_alertmanager(folder, folder / "example.yml"))
        reading = {"listen": exporter, "slurm": "local", "nodes": "slurm", "ssh": self._start_sshd()}
        alerting = {"listen": alerter, "data_dir": "data", "alertmanagers": [self._alertmanager._url]}
        alerting["prometheus"] = stack.enter_context(prometheus(folder, exporter))
        # The lab's nodes are this machine, whose own load and disks are no part of the story.
        reading["drop"] = ["hpc_node_load*", "hpc_slurm_node_load", "hpc_filesystem_*", "hpc_stray_*", "*_node_gpus*"]
        if speed > 1:
            reading |= {"interval": "2s", "slow_interval": "2s"}
            rules = [rule for group in load_groups(Config()) for rule in group.alerts]
            alerting |= {"interval": "2s", "overrides": {r.name: {"for": self._shorter(r.hold)} for r in rules}}
        config = folder / "forewarn.yml"
        config.write_text(yaml.safe_dump({"cluster": "lab", "exporter": reading, "alerter": alerting}))
        for command in ("exporter", "alerter"):
            stack.enter_context(
                running([*lab.inside, FOREWARN, command, "--config", config], folder / f"{command}.log")
            )
        self._wait_until_well()
        self._wait(lambda: self._alertmanager.messages, "the heartbeat")

    def _shorter(self, seconds):
        return f"{round(seconds / self.speed)}s"

    def _example(self):
        config = yaml.safe_load(EXAMPLE.read_text())
        for route in (config["route"], *config["route"]["routes"]):
            for key in ("group_wait", "group_interval"):
                route[key] = self._shorter(parse_duration(route[key]))
        return config

    def _start_sshd(self):
        server = sshd(self.lab.folder / "ssh", port=22, names=NODES, prefix=self.lab.inside)
        return self._ssh.enter_context(server).settings | {"user": "carol"}

    def _wait(self, condition, what):
        return wait_for(condition, what, PATIENCE + 20 * MINUTE / self.speed)

    def _wait_for_metric(self, name, value):
        expected = dict.fromkeys(NODES, value)
        self._wait(lambda: Scrape(fetch(f"{self._exporter}/metrics")).by(name, "node") == expected, f"{name} {value}")

    def _wait_until_well(self):
        self._wait(lambda: self.lab.run("sinfo", "-h", "-p", "batch", "-o", "%D %t").strip() == "3 idle", "idle nodes")
        self._wait_for_metric("hpc_node_up", 1)

    def _stop(self, daemon):
        pid = (self.lab.folder / f"run/{daemon}.pid").read_text().strip()
        self.lab.run("kill", pid)
        wait_for(
            lambda: subprocess.run([*self.lab.inside, "test", "-e", f"/proc/{pid}"]).returncode, f"{daemon} to end"
        )

    def switch_nodes_off(self, *, slurm_notices_first=False):
        for node in NODES:
            self._stop(node)
        if slurm_notices_first:
            self._wait(lambda: not self.lab.run("sinfo", "-hN", "--responding"), "Slurm to miss the nodes")
        self._ssh.close()
        self.lab.run("pkill", "-u", "carol")  # The lab's own processes only: it has a PID namespace.
        self._wait_for_metric("hpc_node_up", 0)

    @contextmanager
    def maintenance(self):
        self.lab.run(
            *("scontrol", "create", "reservation=work", "starttime=now", "duration=120"),
            *("users=root", "flags=maint,ignore_jobs", "nodes=ALL"),
        )
        self._wait_for_metric("hpc_slurm_node_maintenance_info", 1)
        self.switch_nodes_off()
        self._stop("slurmctld")
        yield
        if self.speed > 1:
            with (self.lab.folder / "slurm.conf").open("a") as conf:
                conf.write("SlurmdTimeout=20\n")
        self.lab.run("slurmctld")
        for node in NODES:
            self.lab.run("slurmd", "-N", node)
        self._start_sshd()
        self._wait(lambda: not self.lab.run("scontrol", "delete", "reservation=work"), "slurmctld")
        self._wait_until_well()

    def pass_minutes(self, minutes):
        """Wait until the alerter has evaluated that much later."""
        until = time.time() + minutes * MINUTE / self.speed

        def evaluated_at():
            return Scrape(fetch(f"{self._alerter}/metrics")).value("forewarn_evaluation_timestamp_seconds")

        wait_for(lambda: evaluated_at() > until, "later evaluations", until - time.time() + PATIENCE)
        groups = fetch_json(f"{self._alerter}/api/v1/rules")["data"]["groups"]
        assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}

    def told(self):
        return [
            (message["receiver"], alert["status"], alert["labels"]["alertname"], alert["annotations"]["summary"])
            for message in self._alertmanager.messages
            if message["receiver"] != "heartbeat"
            for alert in message["alerts"]
        ]

    def wait_until_told(self):
        self._wait(self.told, "a message")


def maintenance_then_outage(lab, speed):
    """Give what anybody was told by the end of each."""
    with ExitStack() as stack:
        watched = WatchedLab(stack, lab, speed)
        with watched.maintenance():
            watched.pass_minutes(15)
        watched.pass_minutes(2)
        during_maintenance = watched.told()
        # The rules leave Slurm minutes to notice. Its retries cannot be sped up as their waits are.
        watched.switch_nodes_off(slurm_notices_first=speed > 1)
        watched.wait_until_told()
        watched.pass_minutes(16)
        return during_maintenance, watched.told()
