"""The cost of polling nodes over SSH: on the node beside node_exporter, and in the exporter beside bare asyncssh."""

import asyncio
import os
import re
import subprocess
import time
from contextlib import AsyncExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import asyncssh

from benchmarks.measuring import CpuAccount, exporter, report, scratch_folder
from forewarn_common.config.settings import ExporterConfig
from tests.support.exposition import Scrape
from tests.support.processes import fetch, free_port, program, running, wait_for
from tests.support.slurm import slurm_lab
from tests.support.sshd import sshd

NODES = 40
# Both default intervals are shortened alike, so that each kind of read has its usual share of the polls.
INTERVAL = 3
SLOW_INTERVAL = INTERVAL * ExporterConfig().slow_interval / ExporterConfig().interval
# Whole cycles of the look at busy jobs, which comes at every fourth poll, and of the slow reads, at every fifth.
POLLS = 20
# A new job is looked at three times in a row.
WARM_UP_POLLS = 6
JOBS = 8
# forewarn does the same for any job that keeps 0.02 CPUs busy, so each of a job's two workers takes only 0.015.
WORKER = """
import time
while True:
    end = time.process_time() + 0.015
    while time.process_time() < end:
        sum(range(10000))
    time.sleep(1)
"""
SCRAPES_OF_PEER = 8
"""In each interval."""


class PollCost(NamedTuple):
    """Means for one node and poll."""

    seconds_of_peer: float
    seconds_on_node: float
    seconds_in_exporter: float
    bytes_sent: float
    bytes_received: float


def ticks(per_interval=1):
    """Count the ticks of POLLS intervals, and end with the last of these."""
    started = time.monotonic()
    for count in range(POLLS * per_interval):
        yield count
        time.sleep(max(started + (count + 1) * INTERVAL / per_interval - time.monotonic(), 0))


def exact_cpu(pid):
    """/proc/PID/stat counts in hundredths of a second, and the scheduler in nanoseconds."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def traffic(port):
    """Give the bytes that all connections to a port have sent and received."""
    sockets = subprocess.check_output([program("ss"), "-Hti", f"dport = :{port}"], text=True)
    return [sum(map(int, re.findall(rf"bytes_{way}:(\d+)", sockets))) for way in ("acked", "received")]


@contextmanager
def scraping(url):
    """Yield a function that scrapes as Prometheus does: with gzip, and over one connection."""

    def scrape():
        connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        assert connection.getresponse().read()

    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        yield scrape


@contextmanager
def node_exporter(folder, prefix):
    """Yield its CPU account, and a function that scrapes it."""
    address = f"127.0.0.1:{free_port()}"
    with CpuAccount("peer") as account:
        argv = [*account.prefix, *prefix, program("prometheus-node-exporter"), f"--web.listen-address={address}"]
        with running(argv, folder / "node_exporter.log"), scraping(address) as scrape:
            wait_for(lambda: fetch(f"http://{address}/metrics"), "node_exporter")
            yield account, scrape


def poll_cost(folder, server, account, peer, settings, jobs):
    """Scrape node_exporter between the polls, so that both find the machine in the same state."""
    peers_account, scrape_peer = peer
    (folder / ".ssh").mkdir()
    (folder / ".ssh/config").write_text(f"Host node*\n HostName 127.0.0.1\n Port {server.port}\n")
    settings = {"slurm": "none", "nodes": f"node[1-{NODES}]", "ssh": server.settings, **settings}
    settings |= {"interval": f"{INTERVAL}s", "slow_interval": f"{SLOW_INTERVAL:g}s"}
    with exporter(folder, settings, env=os.environ | {"HOME": str(folder)}) as (pid, url), scraping(url) as scrape:

        def served():
            return Scrape(fetch(f"{url}/metrics"))

        def totals():
            return (
                peers_account.seconds() * NODES / SCRAPES_OF_PEER,
                account.seconds(),
                exact_cpu(pid),
                *traffic(server.port),
            )

        wait_for(lambda: sum(served().by("hpc_node_up", "node").values()) == NODES, "every node to be polled")
        # Polls start at whole intervals of this clock, so the count starts and ends in the quiet before one.
        time.sleep((WARM_UP_POLLS + 0.9) * INTERVAL - time.monotonic() % INTERVAL)
        first, before = served(), totals()
        for tick in ticks(SCRAPES_OF_PEER):
            scrape_peer()
            if tick % SCRAPES_OF_PEER == 0:
                scrape()
        after, last = totals(), served()
    assert sum(last.by("hpc_node_up", "node").values()) == server.logins() == NODES
    assert all(sample.value for sample in last.select("forewarn_collector_up"))
    earlier, later = (each.by("hpc_job_cpu_seconds_total", "job_id") for each in (first, last))
    assert sum(later[job] - earlier[job] > 0.02 * POLLS * INTERVAL for job in later) == jobs
    return PollCost(*((end - start) / (NODES * POLLS) for start, end in zip(before, after, strict=True)))


class BareSession(asyncssh.SSHClientSession):
    async def round_trip(self, request, reply_size):
        self._missing, self._done = reply_size, asyncio.get_running_loop().create_future()
        self._channel.write(request)
        await self._done

    def connection_made(self, chan):
        self._channel = chan

    def data_received(self, data, datatype):
        self._missing -= len(data)
        if not self._missing:
            self._done.set_result(None)


async def bare_round_trip(folder, server, cost):
    """Give asyncssh's CPU seconds to send and receive a poll's bytes, with the exporter's cipher and pace."""
    request, size = b"x" * int(cost.bytes_sent) + b"\n", int(cost.bytes_received)
    (folder / "reply").write_bytes(b"x" * size)
    login = {"client_keys": [server.key_file], "known_hosts": str(server.known_hosts), "config": None}
    async with AsyncExitStack() as stack:
        sessions = []
        for _ in range(NODES):
            connecting = asyncssh.connect("127.0.0.1", server.port, encryption_algs=["aes256-gcm@openssh.com"], **login)
            connection = await stack.enter_async_context(connecting)
            answering = f"while read -r _; do cat {folder}/reply; done"
            sessions.append((await connection.create_session(BareSession, answering, encoding=None))[1])
        before = time.process_time()
        for _ in ticks():
            await asyncio.gather(*(session.round_trip(request, size) for session in sessions))
        return (time.process_time() - before) / (NODES * POLLS)


def measure(title, prefix, settings=None, jobs=0):
    with (
        scratch_folder() as folder,
        CpuAccount("node") as account,
        sshd(folder / "ssh", prefix=[*account.prefix, *prefix]) as server,
    ):
        with node_exporter(folder, prefix) as peer:
            cost = poll_cost(folder, server, account, peer, settings or {}, jobs)
        floor = asyncio.run(bare_round_trip(folder, server, cost))
    print(f"{title}: a poll sends {cost.bytes_sent:.0f} bytes and receives {cost.bytes_received:.0f}")
    return all(
        [
            report("  node_exporter's CPU for a scrape", cost.seconds_of_peer * 1000, "ms"),
            report("  CPU on the node for a poll, sshd included", cost.seconds_on_node * 1000, "ms"),
            report(
                "  the same, over node_exporter's",
                cost.seconds_on_node / cost.seconds_of_peer,
                "x",
                1 if jobs else None,
            ),
            report("  bare asyncssh's CPU for a round trip", floor * 1000, "ms"),
            report("  the exporter's CPU for each node and poll", cost.seconds_in_exporter * 1000, "ms"),
            report("  the same, over bare asyncssh's", cost.seconds_in_exporter / floor, "x", 6 if jobs else None),
        ]
    )


def run():
    with slurm_lab() as lab:
        measure("A compute node with no jobs", lab.inside)
        measure("A login node", lab.inside, {"login_nodes": f"node[1-{NODES}]"})
        (lab.folder / "work/worker.py").write_text(WORKER)
        script = f"/usr/bin/python3 {lab.folder}/work/worker.py & " * 2 + "wait"
        for job_id in [lab.submit(script, "-w", "n1") for _ in range(JOBS)]:
            lab.wait_for_state(job_id, "RUNNING")
        return measure(f"A compute node with {JOBS} busy jobs", lab.inside, jobs=JOBS)
