"""Three shards on the real cluster, behind a password, found by a real Prometheus and read by one alerter."""

import base64
import json
import signal
import sys
from contextlib import ExitStack
from urllib.parse import quote

import bcrypt
import pytest

from forewarn_exporter.targets import shard_of
from tests.support.exposition import Scrape
from tests.support.processes import fetch, fetch_json, forewarn, free_port, program, running, wait_for
from tests.support.slurm import slurm_lab
from tests.support.sshd import sshd

NODES = ("n1", "n2", "g1")
# Slurm's three nodes need not fall on three shards, so the same host is also polled under further names.
ALIASES = tuple(f"login{number}" for number in range(1, 6))
LOGIN = {"username": "forewarn", "password": "secret"}
HEADERS = {"Authorization": "Basic " + base64.b64encode(b"forewarn:secret").decode()}
SLURM_COMMANDS = ("scontrol", "squeue", "sacct", "sdiag", "sshare")


class Shards:
    def __init__(self, stack, lab, ssh, folder, write):
        self.lab, self._stack, self._folder, self._write = lab, stack, folder, write
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(3)]
        write("web.yml", {"basic_auth_users": {"forewarn": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}})
        self.settings = {
            "shards": [{"url": f"http://{address}", "basic_auth": dict(LOGIN)} for address in self.addresses],
            "web_config": "web.yml",
            "interval": "1s",
            "slurm": "local",
            "nodes": ["slurm", *ALIASES],
            "ssh": ssh,
        }
        self.processes = {}

    def config(self, shard, **alerter):
        # Each shard reaches Slurm's commands through scripts that leave a mark.
        for name in SLURM_COMMANDS:
            script = f'#!/bin/sh\ntouch {self._folder}/ran-{shard}\nexec {program(name)} "$@"\n'
            self._write(f"bin{shard}/{name}", script).chmod(0o755)
        own = {"shard": shard, "listen": self.addresses[shard]}
        own["environment"] = {"PATH": f"{self._folder}/bin{shard}:/usr/bin:/bin"}
        return self._write(f"{shard}.yml", {"cluster": "lab", "exporter": self.settings | own, "alerter": alerter})

    def run(self, command, config, log):
        argv = [*self.lab.inside, sys.executable, "-m", "forewarn", command, "--config", config]
        return self._stack.enter_context(running(argv, self._folder / log))

    def start(self, shard):
        self.processes[shard] = self.run("exporter", self.config(shard), f"shard{shard}.log")

    def scrape(self, shard):
        return Scrape(fetch(f"http://{self.addresses[shard]}/metrics", HEADERS))


@pytest.fixture
def shards(tmp_path, write, own_home):
    with ExitStack() as stack:
        lab = stack.enter_context(slurm_lab(cgroups=False))
        server = stack.enter_context(sshd(lab.folder / "ssh", port=22, prefix=lab.inside))
        write(own_home / ".ssh/config", "Host *\n HostName 127.0.0.1\n")
        yield Shards(stack, lab, server.settings, tmp_path, write)


def test_three_shards_share_the_nodes_and_outlast_each_other(shards, tmp_path, write):
    lab, everything = shards.lab, (*NODES, *ALIASES)
    shares = [{node for node in everything if shard_of(node, 3) == shard} for shard in range(3)]
    assert all(shares)
    far = next(node for node in NODES if shard_of(node, 3))
    other = shard_of(far, 3)
    # An alias would show shard 0 every job on the host, and it must hear of this one from another shard.
    shards.settings["nodes"] = ["slurm"]
    shards.start(0)
    shards.settings["nodes"] = ["slurm", *ALIASES]
    shards.start(1)
    shards.start(2)
    alerter = f"127.0.0.1:{free_port()}"
    alerter_config = write("alerter.yml", shards.config(1, listen=alerter, interval="1s", rules=[]).read_text())
    shards.run("alerter", alerter_config, "alerter.log")
    job = lab.submit("exec tail -f /dev/null", "-w", far, "--mem=300")
    discovery = [
        {"url": f"http://{address}/api/v1/targets", "refresh_interval": "1s", "basic_auth": dict(LOGIN)}
        for address in shards.addresses[1:]
    ]
    scraping = {"job_name": "forewarn", "http_sd_configs": discovery, "basic_auth": dict(LOGIN)}
    config = write("prometheus.yml", {"global": {"scrape_interval": "1s"}, "scrape_configs": [scraping]})
    address = f"127.0.0.1:{free_port()}"
    argv = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={address}"]

    def query(expr, label):
        result = fetch_json(f"http://{address}/api/v1/query?query={quote(expr)}")["data"]["result"]
        return {series["metric"][label]: float(series["value"][1]) for series in result}

    def history():
        listed = forewarn("jobs", "--config", alerter_config, "--output", "jsonl").stdout
        return [row for row in map(json.loads, listed.splitlines()) if row["state"] == "CANCELLED"]

    def alerter_metrics():
        return Scrape(fetch(f"http://{alerter}/metrics"))

    with running([program("prometheus"), *argv], tmp_path / "prometheus.log"):
        # With no cgroups, only the inventory can say what the job asked for.
        limit = "hpc_job_memory_limit_bytes"
        wait_for(lambda: shards.scrape(other).value(limit, job_id=job, node=far) == 300 << 20, "the job's limit")
        seen = f"http://{shards.addresses[0]}/api/v1/executables"
        wait_for(lambda: "tail" in json.loads(fetch(seen, HEADERS)).get(job, ()), "shard 0 to hear of it")
        assert not shards.scrape(0).select("hpc_job_processes")
        lab.run("scancel", job)
        assert "tail" in wait_for(history, "the job's end")[0]["executables"]

        shards.processes[0].stop()
        wait_for(lambda: shards.scrape(other).value("forewarn_inventory_up") == 0, "shard 0 to be missed")
        polled = {"node": far, "mode": "user"}
        before = shards.scrape(other).value("hpc_node_cpu_seconds_total", **polled)
        wait_for(lambda: shards.scrape(other).value("hpc_node_cpu_seconds_total", **polled) > before, "another poll")
        assert shards.scrape(other).by("hpc_node_up", "node") == dict.fromkeys(shares[other], 1)
        assert "still using the last inventory, of 3 nodes" in shards.processes[other].output
        checked = forewarn("check", "--connect", "--config", shards.config(other))
        assert checked.returncode == 1
        assert "there is no inventory yet" in checked.stdout

        shards.start(0)
        once = dict.fromkeys(everything, 1)
        wait_for(lambda: query("sum by (node) (hpc_node_up)", "node") == once, "Prometheus to have each node")
        assert query("count by (node) (hpc_node_up)", "node") == once
        assert query("up", "instance") == dict.fromkeys(shards.addresses, 1)
        assert len(fetch_json(f"http://{address}/api/v1/targets")["data"]["activeTargets"]) == 3
        assert wait_for(lambda: query("hpc_slurm_up", "instance"), "Slurm") == {shards.addresses[0]: 1}

    assert [shards.scrape(shard).by("hpc_node_up", "node").keys() for shard in range(3)] == shares
    wait_for(lambda: shards.scrape(other).value("forewarn_inventory_up"), "the inventory to be back")
    collected = forewarn("collect", "--config", shards.config(other))
    assert "Shard 0: gives an inventory of 3 nodes" in collected.stderr
    assert Scrape(collected.stdout).by("hpc_node_up", "node") == dict.fromkeys(shares[other], 1)
    assert [path.name for path in tmp_path.glob("ran-*")] == ["ran-0"]

    def feeds():
        return alerter_metrics().by("forewarn_feed_up", "exporter")

    shards.processes[other].stop(signal.SIGTERM)
    wait_for(lambda: feeds()[shards.addresses[other]] == 0, "the alerter to miss a shard")
    shards.start(other)
    wait_for(lambda: feeds() == dict.fromkeys(shards.addresses, 1), "every feed")
    gaps = alerter_metrics().by("forewarn_feed_gap_seconds", "state", exporter=shards.addresses[other])
    assert gaps == {"open": 0, "lost": 0}
