"""The evidence of mining: in made-up replies, and in real processes of this account."""

import os
import shutil
import socket
import sys
from ipaddress import ip_address

import pytest

from forewarn_common.config.settings import MiningConfig, load_config
from forewarn_common.problems import InputError
from forewarn_common.transport import CommandResult, Request
from forewarn_exporter.mining.connections import read_sockets
from forewarn_exporter.mining.inspection import Inspection, Program, signs_of
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.shell import ShellSettings
from tests.support.collectors import Host, process, slurm
from tests.support.processes import program, running, wait_for
from tests.support.stand_ins import WALLET, mock_pool

URL = "stratum+tcp://pool.example:3333"


@pytest.mark.parametrize(
    ("name", "line", "executable", "expected"),
    [
        ("xmrig", "./xmrig -c c.json", "", "miner_name"),
        ("a", "./a", "/home/a/XMRig-6.21.0", "miner_name renamed"),
        ("python3", "python3 cpuminer-opt.py", "", "miner_name"),
        ("app", f"app --url={URL}", "", "pool_address pool_option"),
        ("app", f"app -o{URL}", "", "pool_address pool_option"),
        ("python3", f"python3 scan.py --pattern {URL} logs", "", "pool_address"),
        ("app", "app -o gulf.moneroocean.stream:10128", "", "pool_address pool_option"),
        ("app", f"app -u {WALLET}.rig1", "", "wallet"),
        ("app", f"app --user=0x{'aB12' * 10}", "", "wallet"),
        ("kworker/0:1", "./app", "", "kernel_thread_name"),
        ("app", "[kswapd0]", "", "kernel_thread_name"),
        ("3", "/proc/self/fd/3", "", "memory_executable"),
        ("app", "app", "/memfd:x (deleted)", "memory_executable"),
        ("app", "./app", "/home/a/app (deleted)", "deleted_executable"),
        ("hasher", "gromacs", "", "renamed"),
        ("pdftotext", "pdftotext xmrig-paper.pdf", "/usr/bin/pdftotext", ""),
        ("python3", "python3 xmrig_detector.py xmrig", "/usr/bin/python3.11", ""),
        ("grep", f"grep -r xmrig {URL} {WALLET} /home", "/usr/bin/grep", ""),
        ("zgrep", f"/bin/sh /usr/bin/zgrep -o {URL} log.gz", "/usr/bin/dash", ""),
        ("xargs", f"xargs -P8 /bin/grep -o {URL}", "/usr/bin/xargs", ""),
        ("awk", f"awk -v url={URL} -f count.awk", "/usr/bin/gawk", ""),
        ("curl", "curl --url api.nanopool.org:443/v1/xmr", "/usr/bin/curl", ""),
        ("git", "git clone https://github.com/xmrig/xmrig", "/usr/bin/git", ""),
        ("app", "app --url https://api.nanopool.org:443/v1/xmr", "", ""),
        ("app", "app --about stratum+tcp:// https://nanopool.org/stats", "", ""),
        ("app", f"app 4{'a1b2' * 23}ff {'ab12' * 10} 0x{'ab12' * 16} {'MKVLAT' * 16}", "", ""),
        ("a_very_long_nam", "/usr/bin/perl -w ./a_very_long_name.pl", "/usr/bin/perl", ""),
        ("ray::IDLE", "ray::IDLE", "/opt/bin/python3.12", ""),
        ("mpirun", "mpirun -np 2 app", "/usr/bin/orterun", ""),
        ("migration", "./migration", "", ""),
        ("lmp", "lmp -in in", "/usr/bin/lmp_mpi", ""),
    ],
)
def test_signs(name, line, executable, expected):
    assert signs_of(Program(name, line.split(), executable), MiningConfig()) == set(expected.split())


def socket_line(peer, port, uid=1000, inode=77, own="10.0.0.5", own_port=40000, state="01"):
    def spelt(address, number):
        raw = ip_address(address).packed
        return f"{b''.join(raw[i : i + 4][::-1] for i in range(0, len(raw), 4)).hex().upper()}:{number:04X}"

    return f"  0: {spelt(own, own_port)} {spelt(peer, port)} {state} 0:0 00:0 0 {uid} 0 {inode} 1"


def server_line(port, uid):
    return socket_line("0.0.0.0", 0, uid, 5, "0.0.0.0", port, "0A")


@pytest.mark.parametrize(
    ("lines", "counts"),
    [
        ([socket_line("8.1.2.3", 5555)], True),
        ([socket_line("::ffff:8.1.2.3", 5555, own="::ffff:10.0.0.5")], True),
        ([socket_line("10.0.0.6", 3333)], True),
        ([socket_line("127.0.0.1", 3333), server_line(3333, 0)], True),
        ([socket_line("::1", 5555, own="::1"), server_line(5555, 0)], True),
        ([socket_line("127.0.0.1", 5555), server_line(5555, 1000)], False),
        ([socket_line("10.0.9.6", 5555)], False),
        pytest.param([socket_line("10.0.9.6", 19999)], False, id="Netdata streams to its parent"),
        ([socket_line("8.1.2.3", 19999)], True),
        pytest.param([socket_line("10.0.0.5", 14444), server_line(14444, 1000)], False, id="PyTorch's ranks meet"),
        ([socket_line("10.0.0.5", 14444), server_line(14444, 0)], True),
        ([socket_line("8.1.2.3", 14444), server_line(14444, 1000)], True),
        ([socket_line("127.0.0.1", 14444), socket_line("0.0.0.0", 0, 1000, 5, "127.0.0.1", 14444, "0A")], False),
        ([socket_line("8.1.2.3", 5555, own="8.1.7.7")], False),
        ([socket_line("8.1.2.3", 8888)], False),
        ([server_line(3333, 1000), socket_line("8.1.2.3", 40000, own_port=3333)], False),
        ([server_line(22, 0), socket_line("8.1.2.3", 3333, own_port=22)], False),
    ],
)
def test_which_connections_count(lines, counts):
    assert bool(read_sockets(lines, MiningConfig()).connections) == counts


def far_end(address, port, uid, client="10.0.0.5", inode=6):
    """Give the server's side of `socket_line(address, port, own=client)`."""
    return socket_line(client, 40000, uid, inode, address, port)


@pytest.mark.parametrize("port", [3333, 4444, 5555, 14444, 8443])
@pytest.mark.parametrize(
    ("client", "server"), [("127.0.0.1", "127.0.1.1"), ("::1", "::1"), ("8.1.2.3", "8.1.2.3"), ("8.1.2.3", "9.1.2.3")]
)
def test_on_one_host_only_another_accounts_server_counts_even_once_it_has_stopped_listening(client, server, port):
    def counts(*others):
        lines = [socket_line(server, port, own=client), *others]
        return bool(read_sockets(lines, MiningConfig(ports=(8443,))).connections)

    assert not counts(far_end(server, port, 1000, client))
    assert counts(far_end(server, port, 1001, client))
    assert counts(far_end(server, port, 1001, client), server_line(port, 1000))


def test_a_connection_that_its_owners_server_has_yet_to_accept_does_not_count():
    lines = [socket_line("10.0.0.5", 4444), far_end("10.0.0.5", 4444, uid=0, inode=0), server_line(4444, 1000)]
    assert read_sockets(lines, MiningConfig()).connections == []


class Node:
    """Jobs of one process each, whose id is 100 more than the job's, polled every 30 s."""

    def __init__(self, beside=None, **settings):
        self.host, self.uptime, self.inspections = Host(**settings), 1000, 0
        if beside:
            self.host.context.node, self.host.cluster.servers = "n2", beside.host.cluster.servers
        self.jobs, self.sockets, self.links, self.hangs = {}, [], "", False
        self.more_files, self.traffic, self.listings = dict, lambda: "", 0

    def start(self, job_id, line="./app", cpus=1.0, uid=1000, nodes=1):
        self.jobs[job_id] = line, cpus, uid, self.uptime + 1, nodes
        queue = [{"JobID": str(job), "tres-alloc": f"cpu=2,node={rest[-1]}"} for job, rest in self.jobs.items()]
        self.host.collect("slurm_queue", output=slurm(*queue))

    def polls(self, count):
        """Give the evidence by job, after the last."""
        for _ in range(count):
            self.uptime += 30
            files = self._files()
            self.job_series = self.host.collect("jobs", files=files)
            self.scrape = self.host.collect("mining", files=files, output=self._answer)
        found = {}
        for sample in self.scrape.select("hpc_job_mining_evidence"):
            found.setdefault(int(sample.labels["job_id"]), set()).add(sample.labels["evidence"])
        return {job_id: " ".join(sorted(kinds)) for job_id, kinds in found.items()}

    def _files(self):
        files = {"/proc/uptime": f"{self.uptime} 0", "/sys/fs/cgroup/memory/slurm/memory.limit_in_bytes": "1\n"}
        for job_id, (line, cpus, uid, started, _) in self.jobs.items():
            pid, ticks = job_id + 100, int(100 * cpus * (self.uptime - started))
            files |= process(pid, line.split()[0].removeprefix("./"), 9, ticks, started=100 * started, uid=uid)
            files[f"/proc/{pid}/cmdline"] = line.replace(" ", "\0") + "\0\n"
            files[f"/sys/fs/cgroup/memory/slurm/uid_{uid}/job_{job_id}/step_0/cgroup.procs"] = f"{pid}\n"
        return files | self.more_files()

    def _answer(self, command):
        if command.name == "traffic":
            self.listings += 1
            return self.traffic()
        self.inspections += 1
        files = {path: text for path, text in self._files().items() if path.split("/")[2] in command.argv}
        files["/proc/net/tcp"] = "\n".join(self.sockets)
        files["/proc/net/snmp"] = "5,3,2"
        lines = [f".{path}\0{line}\n" for path, text in files.items() for line in text.splitlines()]
        return CommandResult(None) if self.hangs else "".join([*lines, "\n", self.links])


def test_only_busy_jobs_are_looked_at_and_then_seldom():
    node = Node()
    node.start(1, "./xmrig", cpus=0)
    assert (node.polls(10), node.inspections) == ({}, 0)
    node.start(2, "./xmrig", cpus=0.05)
    assert node.polls(2) == {2: "miner_name"}
    node.polls(2)
    before = node.inspections
    assert (node.polls(12), node.inspections - before) == ({2: "miner_name"}, 3)
    del node.jobs[2]
    assert node.polls(1) == {}


def test_a_process_that_showed_no_sign_is_flagged_once_its_arguments_change():
    node = Node()
    node.start(1, "./app -o results")
    assert node.polls(5) == {}
    node.jobs[1] = ("./app stratum+tcp://pool.example:3333", *node.jobs[1][1:])
    assert node.polls(4) == {1: "pool_address"}


def test_a_connection_must_last_and_evidence_outlives_a_failed_look():
    node = Node()
    node.start(1)
    for inode in range(1, 9):
        node.sockets = [socket_line("8.1.2.3", 3333, inode=inode)]
        assert node.polls(1) == {}
    assert node.polls(2) == {1: "pool_connection"}
    node.hangs = True
    assert node.polls(4) == {1: "pool_connection"}
    assert node.scrape.fault


POOL, SHARED = "pool_connection", "shared_pool_connection"


@pytest.mark.parametrize(
    ("earlier", "jobs", "connections", "expected"),
    [
        pytest.param([], [{}, {"uid": 1001}], 1, {1: POOL}, id="another user's job"),
        pytest.param([{}], [{}], 1, {2: POOL}, id="an older job"),
        pytest.param([{}], [{"cpus": 0}], 1, {}, id="a new idle job has it"),
        pytest.param([], [{}, {"cpus": 0}], 1, {1: POOL}, id="beside an idle job"),
        pytest.param([], [{}, {}], 1, {1: SHARED, 2: SHARED}, id="either of two"),
        pytest.param([], [{}, {}], 2, {1: POOL, 2: POOL}, id="one each"),
        pytest.param([], [{}, {"line": "./xmrig"}], 1, {2: f"miner_name {POOL}"}, id="one is plainly a miner"),
        pytest.param([], [{"nodes": 2}], 1, {}, id="ranks on two nodes"),
    ],
)
def test_whose_a_connection_is_without_privileges(earlier, jobs, connections, expected):
    node = Node()
    for job in earlier:
        node.start(1, **job)
    node.polls(5)
    for job_id, job in enumerate(jobs, len(earlier) + 1):
        node.start(job_id, **job)
    node.sockets = [socket_line("10.0.0.6", 3333, inode=inode) for inode in range(1, connections + 1)]
    assert node.polls(4) == expected


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("address", ["10.0.0.6", "8.1.2.3"])
@pytest.mark.parametrize(("uid", "expected"), [(1000, {}), (1001, {1: POOL})])
def test_a_server_on_another_node_counts_only_if_it_is_another_accounts(uid, expected, address, nodes):
    node = Node()
    idle = Node(beside=node)
    node.start(1, nodes=nodes)
    node.sockets, idle.sockets = [socket_line(address, 4444)], [far_end(address, 4444, uid)]
    found = [idle.polls(1) | node.polls(1) for _ in range(8)]
    assert found == [{}] * 3 + [expected] * 5
    assert idle.inspections <= 2
    idle.sockets = []
    idle.polls(10)
    assert not node.host.cluster.servers.has_report_from("n2")


def test_a_server_that_takes_another_accounts_place_is_its_new_owners():
    node = Node()
    idle = Node(beside=node)
    for job_id, uid in enumerate((1000, 1001), 1):
        node.jobs.clear()
        node.start(job_id, uid=uid)
        node.sockets, idle.sockets = [socket_line("10.0.0.6", 4444, uid, job_id)], [far_end("10.0.0.6", 4444, uid)]
        assert [idle.polls(1) | node.polls(1) for _ in range(4)] == [{}] * 4


def test_a_job_on_several_nodes_is_not_excused_another_accounts_server_on_its_own():
    node = Node()
    node.start(1, nodes=2)
    node.sockets = [socket_line("10.0.0.5", 3333), server_line(3333, 0)]
    assert node.polls(4) == {1: POOL}


@pytest.mark.parametrize(("holder", "expected"), [(102, {2: POOL}), (999, {})])
def test_with_privileges_the_holder_of_the_socket_decides(holder, expected):
    node = Node()
    node.start(1)
    node.start(2)
    node.sockets, node.links = [socket_line("8.1.2.3", 3333)], f"./proc/{holder}/fd/3\0socket:[77]\0"
    assert node.polls(4) == expected


def test_no_cap_hides_a_suspect():
    node = Node(max_jobs=0, max_series_per_node=1)
    node.start(1, uid=1001)
    node.start(2, f"./xmrig {URL}")
    assert node.polls(3) == {2: "miner_name pool_address"}
    assert node.scrape.value("hpc_job_mining_evidence", user="ana", evidence="miner_name") == 1
    assert node.job_series.by("hpc_job_cpu_seconds_total", "job_id").keys() == {"2"}


def test_a_job_that_works_only_on_a_gpu_is_looked_at():
    node = Node()
    node.start(1, "./ethminer", cpus=0)
    gpus = "00000000:3B:00.0, 101\n00000000:3B:00.0, 555\n"
    for _ in range(2):
        node.uptime += 30
        node.host.collect("jobs", files=node._files())
        used = node.host.collect("gpus", output=lambda command: gpus if "apps" in command.argv[1] else "")
        scrape = node.host.collect("mining", files=node._files(), output=node._answer)
    assert scrape.by("hpc_job_mining_evidence", "evidence") == {"miner_name": 1}
    assert used.by("hpc_gpu_stray_process_info", "pid") == {"555": 1}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("{}", f"miner_name {POOL}"),
        ("{patterns: '--algo[= ]rx'}", f"miner_name {POOL} site_pattern"),
        ("{allowed_ports: 3333}", "miner_name"),
        ("{allowed_users: [ana]}", None),
        ("{allowed_users: 1000}", None),
        ("{allowed_programs: 'xm*'}", None),
    ],
)
def test_a_sites_settings(write, settings, expected):
    node = Node(mining=load_config(write("c.yml", f"exporter: {{mining: {settings}}}")).exporter.mining)
    node.start(1, "./xmrig --algo rx/0")
    node.sockets = [socket_line("8.1.2.3", 3333)]
    assert node.polls(4).get(1) == expected


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("patterns: '('", "not a regular expression"), ("patterns: 'a|'", "needs no text"), ("ports: 70000", "70000")],
)
def test_bad_settings_are_refused(write, setting, cause):
    with pytest.raises(InputError, match=f"(?s)c.yml:3.*{cause}"):
        load_config(write("c.yml", f"exporter:\n  mining:\n    {setting}\n"))


FROM_MEMORY = """
import os, sys
file = os.memfd_create("x")
os.write(file, open(sys.argv[1], "rb").read())
os.execve(file, ["sleep", "60"], {})
"""


async def test_the_kernel_tells_whose_a_server_is_after_it_has_stopped_listening():
    transport = LocalTransport(ShellSettings(10))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        client, (server, _) = socket.create_connection(("127.0.0.1", port)), listener.accept()
    inspection = Inspection([], [], MiningConfig(ports=(port,)))
    with client, server:
        reply = await transport.fetch(Request(commands=(inspection.command,)))
    await transport.close()
    assert reply.commands[inspection.command].stdout.count(f":{port:04X} ") == 2
    assert port not in [connection.peer[1] for connection in inspection.read(reply).sockets.connections]


async def test_real_processes_and_a_real_connection(tmp_path):
    sleep, transport = shutil.copy(program("sleep"), tmp_path), LocalTransport(ShellSettings(10))
    forged = f"\n\n./proc/{os.getpid()}/cmdline\n{'x' * 100_000}"
    with (
        mock_pool() as port,
        socket.create_connection(("127.0.0.1", port)) as connection,
        running([sleep, 60], tmp_path / "log") as deleted,
        running([sys.executable, "-c", FROM_MEMORY, sleep], tmp_path / "log") as in_memory,
        running([sys.executable, "-c", "import time; time.sleep(60)", URL, forged], tmp_path / "log") as wordy,
    ):
        pids, inode = [each.popen.pid for each in (deleted, in_memory, wordy)], os.fstat(connection.fileno()).st_ino
        wait_for(lambda: "memfd" in os.readlink(f"/proc/{pids[1]}/exe"), "the program to start")  # noqa: PTH115
        (tmp_path / "sleep").unlink()
        settings = MiningConfig(ports=(port,))
        inspection = Inspection(pids, [inode], settings)
        findings = inspection.read(await transport.fetch(Request(commands=(inspection.command,))))
        await transport.close()
    signs = [signs_of(findings.processes[pid].program, settings) for pid in pids]
    assert signs == [{"deleted_executable"}, {"memory_executable"}, {"pool_address"}]
    assert len(" ".join(findings.processes[pids[2]].program.arguments)) < 5000
    assert inode not in [connection.inode for connection in findings.sockets.connections]
    assert findings.holders == {inode: {os.getpid()}}


async def test_connections_are_listed_only_if_some_have_come_or_gone_or_one_is_to_a_pool(write, tmp_path):
    async def inspect(opened, counts):
        write("proc/net/snmp", f"Tcp: RtoAlgorithm RtoMin\nTcp: 1 200 120000 -1 {opened} 3 0 0 2 900 800\n")
        inspection = Inspection([], [], MiningConfig(), counts)
        return inspection.read(await transport.fetch(Request(commands=(inspection.command,))))

    transport = LocalTransport(ShellSettings(60, root=str(tmp_path)))
    counts = (await inspect(5, "")).tcp_counts
    write("proc/net/tcp", "   0: 0100000A:9000 010200C0:0D05 01 00000000:00000000 00:00000000 00000000 1000 0 77 1\n")
    unchanged, changed = await inspect(5, counts), await inspect(6, counts)
    await transport.close()
    assert (unchanged.sockets.connections, unchanged.tcp_counts) == ([], counts)
    assert ([each.inode for each in changed.sockets.connections], changed.tcp_counts) == ([77], "")
