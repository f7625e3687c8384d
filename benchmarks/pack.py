"""A real alerter with the whole pack on the embedded source, beside a real Prometheus, on large synthetic clusters."""

import re
import sqlite3
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from threading import Event
from typing import NamedTuple

import yaml

from benchmarks.large_site import INTERVAL, large_exporter, store_the_past
from benchmarks.measuring import children_cpu, own_cpu, peak_resident_bytes, report, scratch_folder
from benchmarks.release import unpack_release
from forewarn_alerting.store.store import FILE_NAME
from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, fetch, free_port, running, wait_for
from tests.support.versions import old

SMALL, COMPARED, LARGE = 1000, 5000, 10_000
INTERVALS = 10
"""As many as there are between two samples of the anomaly model."""
TRAINED = ("job-failure", "node-anomaly")
PATIENCE = 3600
PAGE = "/alerts"


class Cost(NamedTuple):
    cpu: float
    """For each interval."""
    memory: float
    training_memory: float = 0.0
    """The peak of the alerter and its child together."""


def children_of(pid):
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def family_bytes(pid):
    """Give the memory of a process and its children at this moment."""
    pages = 0
    with suppress(OSError):
        for each in (pid, *children_of(pid)):
            pages += int(Path(f"/proc/{each}/statm").read_text().split()[1])
    return pages * 4096


def seconds_for(url):
    started = time.monotonic()
    fetch(url)
    return time.monotonic() - started


@contextmanager
def sampling(measure, pause):
    """Yield a list that gains a reading after each pause."""
    readings, done = [], Event()

    def keep_reading():
        while not done.wait(pause):
            readings.append(measure())

    with ThreadPoolExecutor(1) as thread:
        reader = thread.submit(keep_reading)
        try:
            yield readings
        finally:
            done.set()
        reader.result()


def evaluations(folder, since):
    """Yield the length of each evaluation, as soon as it has been saved."""
    query = "SELECT min(time) FROM frames WHERE metric = 'up' AND time > ?"
    with closing(sqlite3.connect(f"file:{folder / FILE_NAME}?mode=ro", uri=True)) as store:
        while True:
            since = wait_for(lambda after=since: store.execute(query, (after,)).fetchone()[0], "an evaluation", 600)
            yield time.time() - since


def working_rules(process, url):
    """Count the rules, all of which must have been evaluated."""
    rules = dict(re.findall(rb"^forewarn_rule_up(.*) (.*)$", fetch(f"{url}/metrics"), re.MULTILINE))
    assert set(map(float, rules.values())) == {1}, (rules, process.output[-2000:])
    return len(rules)


def train(name, argv, folder):
    """Let the alerter train its models, as it does once a day. Give the CPU time of that, and the peak memory."""
    with running(argv, folder / "training.log") as process:
        pid, stamps = process.popen.pid, [folder / "models" / f"{model}.last-training" for model in TRAINED]
        with sampling(lambda: family_bytes(pid), 0.1) as memory:
            wait_for(lambda: all(map(Path.exists, stamps)), "the trainings", PATIENCE)
            wait_for(lambda: "nodes are being scored" in process.output, "the new anomaly model", PATIENCE)
        cpu = children_cpu(pid)
        process.stop(15)
    for sign in ("a new node-anomaly model is in use", "job-failure model: on the newest"):
        assert sign in process.output, [line for line in process.output.splitlines() if "Training" in line]
    report(f"{name}: CPU of a day's training", cpu, "s")
    report(f"{name}: peak memory with the training", max(memory) / 1e6, "MB")
    return cpu, max(memory)


def restart(name, argv, folder, url):
    """Give the cost from then on, and whether the restart and the waits meet their targets."""
    ends = evaluations(folder, time.time())
    with running(argv, folder / "alerter.log") as process:
        pid = process.popen.pid
        wait_for(lambda: fetch(f"{url}/-/healthy"), "the alerter")
        with sampling(lambda: seconds_for(f"{url}/-/healthy"), 0.1) as health:
            next(ends)
            used, lengths = [own_cpu(pid)], []
            working_rules(process, url)
            with sampling(lambda: seconds_for(url + PAGE), INTERVAL / 7.1) as page:
                for _ in range(INTERVALS):
                    lengths.append(next(ends))
                    used.append(own_cpu(pid) + children_cpu(pid))
                    rules = working_rules(process, url)
        peak = peak_resident_bytes(pid)
    intervals = [after - before for before, after in pairwise(used)]
    report(f"{name}: rules", rules)
    report(f"{name}: peak memory", peak / 1e6, "MB")
    report(f"{name}: mean CPU of an interval", statistics.mean(intervals), "s")
    report(f"{name}: CPU from a restart to the end of an evaluation", used[0], "s")
    report(f"{name}: length of an evaluation", length := statistics.median(lengths), "s")
    met = [
        report(f"{name}: that restart, in median intervals", used[0] / statistics.median(intervals), "x", 5),
        report(f"{name}: longest wait of /-/healthy, in evaluations", max(health) / length, "x", 0.1),
        report(f"{name}: longest wait of a page, in evaluations", (max(page) - min(page)) / length, "x", 0.1),
    ]
    return Cost(statistics.mean(intervals), peak), all(met)


def alerter_cost(nodes):
    name, port, address = f"Pack: {nodes:,} nodes", free_port(), f"127.0.0.1:{free_port()}"
    with scratch_folder() as folder:
        settings = {"listen": address, "exporters": [f"http://127.0.0.1:{port}"], "data_dir": str(folder)}
        (folder / "config.yml").write_text(yaml.safe_dump({"alerter": settings}))
        argv = [FOREWARN, "alerter", "--config", folder / "config.yml"]
        with large_exporter(port, nodes, store_the_past(folder, nodes, f"127.0.0.1:{port}")):
            training_cpu, training_memory = train(name, argv, folder)
            cost, met = restart(name, argv, folder, f"http://{address}")
        report(f"{name}: the store", (folder / FILE_NAME).stat().st_size / 1e6, "MB")
    return Cost(cost.cpu + training_cpu * INTERVAL / 86400, cost.memory, max(cost.memory, training_memory)), met


def prometheus_cost(nodes):
    """It starts empty, so its ranges hold only minutes, and it writes no block. Both make it cheaper than at a site."""
    port, address = free_port(), f"127.0.0.1:{free_port()}"
    with scratch_folder() as folder, large_exporter(port, nodes, time.time()):
        release, env = unpack_release(folder / "release")
        (folder / "rules.yml").write_bytes(subprocess.check_output([*release, "export", "rules"], env=env))
        every = dict.fromkeys(("scrape_interval", "scrape_timeout", "evaluation_interval"), f"{INTERVAL}s")
        job = {"job_name": "forewarn", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        config = {"global": every, "rule_files": ["rules.yml"], "scrape_configs": [job]}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"
        with running([*old("prometheus"), *flags, f"--web.listen-address={address}"], folder / "log") as process:

            def own(metric):
                return sum(each.value for each in Scrape(fetch(f"http://{address}/metrics")).select(metric))

            # Its first scrapes, which create the series, are left out.
            wait_for(lambda: own("prometheus_target_interval_length_seconds_count") >= 2, "Prometheus", 600)
            before = own_cpu(process.popen.pid)
            time.sleep(INTERVALS * INTERVAL)
            cost = Cost((own_cpu(process.popen.pid) - before) / INTERVALS, peak_resident_bytes(process.popen.pid))
            assert not own("prometheus_rule_evaluation_failures_total"), process.output
            report(f"Pack: {nodes:,} nodes: Prometheus' series", own("prometheus_tsdb_head_series"))
    report(f"Pack: {nodes:,} nodes: Prometheus' CPU for an interval", cost.cpu, "s")
    report(f"Pack: {nodes:,} nodes: Prometheus' peak memory", cost.memory / 1e6, "MB")
    return cost


def run():
    # Each of them mostly waits for its next interval, so two run at a time.
    with ProcessPoolExecutor(2) as pool:
        costs, peers = pool.map(alerter_cost, (LARGE, COMPARED, SMALL)), pool.submit(prometheus_cost, COMPARED)
        ((large, compared, small), met), peer = zip(*costs, strict=True), peers.result()
    ratios = [
        report("Pack: CPU, over Prometheus'", compared.cpu / peer.cpu, "x", 1 / 3),
        report("Pack: memory, over Prometheus'", compared.memory / peer.memory, "x", 1 / 4),
        report("Pack: the same during the daily training", compared.training_memory / peer.memory, "x", 1 / 4),
        report("Pack: CPU, with ten times the nodes", large.cpu / small.cpu, "x", 12),
        report("Pack: memory, with ten times the nodes", large.memory / small.memory, "x", 12),
        report("Pack: the same during the daily training", large.training_memory / small.training_memory, "x", 12),
    ]
    return all([*met, *ratios])
