"""What the alerter's queries cost a real Prometheus on a large synthetic cluster, beside those of release 0.1.0.

Each alerter runs as it is, with its defaults, but on a clock that moves on only when it has nothing left to do. A proxy
passes its queries on one at a time, so that none is slowed by another, and adds up Prometheus' own timings of them.
"""

import json
import os
import re
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlencode

import yaml

from benchmarks.filled_prometheus import empty_prometheus, fill
from benchmarks.large_cluster import Cluster
from benchmarks.measuring import own_cpu, report, scratch_folder
from benchmarks.release import unpack_release
from forewarn_alerting.jobs.sampling.queries import JobQuery, window_of
from forewarn_alerting.jobs.sampling.sampler import SECONDS_PER_JOB
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.server.wiring import job_queries_of, load_groups, queries_of
from forewarn_common.config.settings import Config
from forewarn_common.durations import parse_duration
from tests.support.exposition import Scrape
from tests.support.monitoring import http_server
from tests.support.processes import fetch, free_port, running, wait_for

NODES, INTERVAL = int(os.environ.get("NODES", "5000")), 30
JOBS = 10 * NODES
WARM_UP, MEASURED = 3, {"0.1.0": 10, "today": 20}
"""In intervals. Whatever an alerter asks only now and then, it asks within as many."""
MIN_PAST, MAX_PAST = 300, 6 * 3600

_ON_OUR_CLOCK = """
import mmap, os, runpy, struct, sys, time
clock = mmap.mmap(os.open(sys.argv.pop(1), os.O_RDWR), 8)
time.time = lambda: struct.unpack("d", clock)[0]
time.monotonic = time.clock_gettime = lambda *_, start=time.time(): time.time() - start
runpy.run_module("forewarn", run_name="__main__")
"""


class Proxy:
    def __init__(self, url, now):
        self.now, self.seconds, self.counts, self.lock = now, Counter(), Counter(), threading.Lock()
        self._url = url

    def answer(self, path, body):
        if not path.startswith("/api/v1/query"):  # It also stands for the exporter, which has no feed of jobs.
            return 404, b""
        fields = {"time": self.now} | dict(parse_qsl(body.decode())) | {"stats": "all", "timeout": "2m"}
        with self.lock:
            reply = fetch(self._url + path, body=urlencode(fields).encode())
            stats = json.JSONDecoder().raw_decode(reply[reply.rindex(b'"timings":') + 10 :].decode())[0]
            self.seconds[fields["query"]] += stats["execTotalTime"]
            self.counts[fields["query"]] += 1
        return 200, reply


def everyday_faults():
    """Give lines that replace the healthy ones. A rule with alerts costs more, and a large cluster always has some."""
    lines = []
    for first in range(0, NODES, 250):
        gpu, drained, silent, full, faulty = (f'node="n{first + index:04}"' for index in range(5))
        lines += [
            f'hpc_gpu_utilization_ratio{{{gpu},gpu="0000:01:00.0"}} 0',
            f'hpc_gpu_temperature_celsius{{{gpu},gpu="0000:11:00.0"}} 88',
            f'hpc_slurm_node_flag{{{drained},flag="drain"}} 1',
            f'hpc_slurm_node_reason_info{{{drained},reason="bad DIMM"}} 1',
            f"hpc_node_up{{{silent}}} 0",
            f'hpc_filesystem_available_bytes{{{full},mountpoint="/tmp",fstype="xfs"}} 2e10',
            f'hpc_node_kernel_event_quiet_seconds{{{faulty},kind="disk",event="I/O error",class="fault"}} 600',
        ]
    return "".join(f"{line}\n" for line in lines).encode()


def scrapes(cluster, release_rules, start):
    """Yield each metric that either alerter reads, from as far back as its longest range."""
    needs = [*queries_of(load_groups(Config(), builtin_rule_files())), *job_queries_of(Config())]
    text, pasts = " ".join([release_rules, *(need.expr for need in needs)]), {}
    for name, span in re.findall(r'\b((?:hpc|forewarn)_\w+)(?:\{(?:"(?:\\.|[^"])*"|[^}"])*\})?(?:\[(\w+)\])?', text):
        pasts[name] = min(max(pasts.get(name, MIN_PAST), parse_duration(span or "0s")), MAX_PAST)
    faults = everyday_faults()
    for poll in range(MAX_PAST // INTERVAL + WARM_UP + max(MEASURED.values())):
        age = MAX_PAST - poll * INTERVAL
        wanted = {name for name, past in pasts.items() if age <= past}
        yield start - age, cluster.exposition(poll, wanted) + faults * (age <= MIN_PAST) + b"up{} 1"


def measure(folder, env, prometheus, start, intervals):
    """Run an alerter. Give the proxy, which has the measured queries' timings, and Prometheus' CPU time for them."""
    folder.mkdir()
    (pid, url), address = prometheus, f"127.0.0.1:{free_port()}"
    proxy = Proxy(url, start)

    def is_idle():
        used = own_cpu(alerter.popen.pid)
        asked = proxy.counts.total()
        time.sleep(0.4)
        return not proxy.lock.locked() and (own_cpu(alerter.popen.pid), proxy.counts.total()) == (used, asked)

    with ExitStack() as stack:
        front = stack.enter_context(http_server(proxy.answer))
        settings = {"listen": address, "prometheus": front, "exporters": [front], "data_dir": str(folder)}
        (folder / "config.yml").write_text(yaml.safe_dump({"alerter": settings}))
        clock = stack.enter_context((folder / "clock").open("wb", buffering=0))
        clock.write(struct.pack("d", start))
        argv = [sys.executable, "-c", _ON_OUR_CLOCK, clock.name, "alerter", "--config", folder / "config.yml"]
        alerter = stack.enter_context(running(argv, folder / "alerter.log", env=env))
        for step in range(WARM_UP + intervals):
            if step == WARM_UP:
                proxy.seconds, proxy.counts, used = Counter(), Counter(), own_cpu(pid)
            proxy.now = start + step * INTERVAL
            os.pwrite(clock.fileno(), struct.pack("d", proxy.now), 0)
            wait_for(lambda: fetch(f"http://{address}/-/healthy"), "the alerter", 300)  # This wakes it.
            while not is_idle():
                pass
        rules = Scrape(fetch(f"http://{address}/metrics")).by("forewarn_rule_up", "rule")
    assert proxy.counts["time()"] == intervals, alerter.output
    assert all(rules.values()), alerter.output
    return proxy, own_cpu(pid) - used, len(rules)


def sampling_cost(url, now):
    """With no feed, neither alerter knows of jobs to sample. Give an interval's share of one sampling."""
    proxy = Proxy(url, now)
    for query in JobQuery:
        proxy.answer("/api/v1/query", urlencode({"query": query.over(window_of(Config()))}).encode())
    return proxy.seconds.total() * min(1, INTERVAL / (SECONDS_PER_JOB * JOBS))


def run():
    start, costs = int(time.time()) - 3600, {}
    with scratch_folder() as folder, empty_prometheus(folder) as prometheus:
        argv, release = unpack_release(folder / "release")
        exported = subprocess.check_output([*argv, "export", "rules"], env=release, text=True)
        fill(prometheus[1], scrapes(Cluster(NODES, JOBS, INTERVAL), exported, start))
        sampling = sampling_cost(prometheus[1], start)
        report("Queries: sampling jobs, for each interval", sampling, "s")
        for name, env in (("0.1.0", release), ("today", None)):
            intervals = MEASURED[name]
            proxy, cpu, rules = measure(folder / name, env, prometheus, start, intervals)
            costs[name] = proxy.seconds.total() / intervals + sampling
            report(f"Queries, {name}: rules", rules)
            report(f"Queries, {name}: queries in an interval", proxy.counts.total() / intervals)
            report(f"Queries, {name}: Prometheus' timings for an interval", costs[name], "s")
            report(f"Queries, {name}: its CPU time, without sampling", cpu / intervals, "s")
    return report("Queries: today's timings over those of 0.1.0", costs["today"] / costs["0.1.0"], "x", 0.5)
