"""The cost of polling nodes over SSH, on the node and in the exporter, beside a scrape of node_exporter."""

import os
import time

from benchmarks.measuring import CpuAccount, exporter, own_cpu, report, scratch_folder
from tests.support.processes import fetch, free_port, program, running, wait_for
from tests.support.slurm import slurm_lab
from tests.support.sshd import sshd

NODES = 200
INTERVAL = 10
# As long as the default `slow_interval` is in default intervals, so that the rarer probes have their share.
POLLS = 4
JOBS = 8
JOB = "sleep 900 & sleep 900 & wait"


def node_exporter_scrape(folder, prefix):
    address = f"127.0.0.1:{free_port()}"
    with CpuAccount("peer") as account:
        argv = [*account.prefix, *prefix, program("prometheus-node-exporter"), f"--web.listen-address={address}"]
        with running(argv, folder / "node_exporter.log"):
            wait_for(lambda: fetch(f"http://{address}/metrics"), "node_exporter")
            before = account.seconds()
            # At the pace of the polls, so that both find the CPU's caches equally cold.
            for _ in range(NODES):
                fetch(f"http://{address}/metrics", headers={"Accept-Encoding": "gzip"})
                time.sleep(INTERVAL / NODES)
            return (account.seconds() - before) / NODES


def forewarn_poll(folder, prefix):
    """Give the CPU seconds for each node and poll, on the node and in the exporter."""
    with CpuAccount("node") as account, sshd(folder / "ssh", prefix=[*account.prefix, *prefix]) as server:
        (folder / ".ssh").mkdir()
        (folder / ".ssh/config").write_text(f"Host node*\n HostName 127.0.0.1\n Port {server.port}\n")
        settings = {"slurm": "none", "nodes": f"node[1-{NODES}]", "ssh": server.settings}
        settings |= {"interval": f"{INTERVAL}s", "slow_interval": f"{POLLS * INTERVAL - 1}s"}
        with exporter(folder, settings, env=os.environ | {"HOME": str(folder)}) as (pid, url):

            def nodes_up():
                lines = fetch(f"{url}/metrics").splitlines()
                return sum(line.startswith(b"hpc_node_up") and line.endswith(b" 1") for line in lines)

            wait_for(lambda: nodes_up() == NODES, "every node to be polled", 180)
            time.sleep(2 * INTERVAL)
            before = account.seconds(), own_cpu(pid)
            time.sleep(POLLS * INTERVAL)
            after = account.seconds(), own_cpu(pid)
            assert nodes_up() == server.logins() == NODES
    return [(end - start) / (NODES * POLLS) for start, end in zip(before, after, strict=True)]


def measure(title, prefix=(), *, has_targets):
    with scratch_folder() as folder:
        peer = node_exporter_scrape(folder, prefix)
        on_node, in_exporter = forewarn_poll(folder, prefix)
    return all(
        [
            report(f"{title}: node_exporter's CPU for a scrape", peer * 1000, "ms"),
            report(f"{title}: CPU on the node for a poll, sshd included", on_node * 1000, "ms"),
            report(f"{title}: the same, over node_exporter's", on_node / peer, "x", 1 if has_targets else None),
            report(
                f"{title}: the exporter's CPU for each node and poll",
                in_exporter * 1000,
                "ms",
                2 if has_targets else None,
            ),
        ]
    )


def run():
    met = measure("No jobs", has_targets=True)
    with slurm_lab() as lab:
        for job_id in [lab.submit(JOB, "-w", "n1") for _ in range(JOBS)]:
            lab.wait_for_state(job_id, "RUNNING")
        measure(f"{JOBS} jobs", lab.inside, has_targets=False)
    return met
