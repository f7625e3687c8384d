"""Noticing a miner by what it cannot avoid: in synthetic conversations, and in what the real `ss` prints."""

import os
import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest

from drills.events.traffic import Conversation
from forewarn_common.config.settings import MiningConfig
from forewarn_common.transport import CommandResult, Request
from forewarn_exporter.mining import traffic
from forewarn_exporter.mining.connections import Owner
from forewarn_exporter.mining.traffic import LIST_SOCKETS, Traffic, read_clients
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.shell import ShellSettings
from tests.exporter.test_mining import Node
from tests.support.collectors import process
from tests.support.processes import program

POOL = Conversation(server="8.1.2.3:443", asks_every="30s", told_every="40s")
POLLS = 130
"""A little over an hour."""
FOUND = {1: "no_file_io pool_traffic"}


@pytest.mark.parametrize(
    ("changes", "counts"),
    [
        pytest.param({}, True, id="a pool"),
        pytest.param({"server": "[::ffff:8.1.2.3]:53"}, True, id="on any port"),
        pytest.param({"server": "[2a01::1]:443"}, True, id="over IPv6"),
        pytest.param({"server": "10.0.0.9:3128"}, True, id="through the site's proxy"),
        pytest.param({"server": "10.0.0.6:1025"}, False, id="another rank"),
        pytest.param({"server": "8.1.2.3:22"}, False, id="a remote screen that redraws itself"),
        pytest.param({"told_every": 0}, False, id="a server that only answers"),
        pytest.param({"told_every": 0, "answers_after": 9, "answer_bytes": 3000}, False, id="slowly, and at length"),
        pytest.param({"asks_every": 0}, False, id="a feed of news"),
        pytest.param({"told_bytes": 30, "answer_bytes": 0}, False, id="heartbeats from both ends"),
        pytest.param({"told_bytes": 1_000_000}, False, id="data"),
    ],
)
def test_which_traffic_is_a_pools(changes, counts):
    conversation, seen = POOL.model_copy(update=changes), Traffic(1800)
    for now in range(0, 3600, 120):
        seen.update(read_clients(conversation.socket(now, 1000, 77), ()), now)
        assert now >= 1800 or not seen.like_a_pools()
    assert bool(seen.like_a_pools()) == counts


def followed(sockets):
    seen = Traffic(1800)
    for now in range(0, 3600, 120):
        seen.update(read_clients(sockets(now), ()), now)
    return seen


REPORTS = Conversation(server="8.1.2.3:8786", asks_every="5s")


@pytest.mark.parametrize(
    ("second", "uid", "expected"),
    [
        pytest.param(REPORTS, 1000, [], id="a worker reports to its scheduler"),
        pytest.param(REPORTS, 1001, [77], id="another user does"),
        pytest.param(REPORTS.model_copy(update={"server": "8.1.2.4:443"}), 1000, [77], id="to another server"),
        pytest.param(POOL, 1000, [77, 78], id="two miners share a pool"),
    ],
)
def test_a_server_that_is_asked_on_a_second_connection_is_no_pool(second, uid, expected):
    seen = followed(lambda now: POOL.socket(now, 1000, 77) + second.socket(now, uid, 78, own="10.0.0.5:40001"))
    assert [client.inode for client in seen.like_a_pools()] == expected


@pytest.mark.parametrize(
    ("server", "job_id", "spans_nodes", "holders", "counts"),
    [
        pytest.param("10.0.0.6:8080", 1, False, {}, True, id="a proxy"),
        pytest.param("10.0.0.6:8080", 1, True, {}, False, id="perhaps the job's first rank"),
        pytest.param("8.1.2.3:443", 1, True, {}, True, id="a miner on many nodes"),
        pytest.param("8.1.2.3:443", 0, False, {}, False, id="a runaway process, perhaps beside a browser"),
        pytest.param("8.1.2.3:443", 0, False, {77: {102}}, False, id="root sees that the browser holds it"),
        pytest.param("8.1.2.3:443", 0, False, {77: {101}}, True, id="root sees that the busy process holds it"),
    ],
)
def test_a_connection_that_may_be_an_honest_ones_accuses_nobody(server, job_id, spans_nodes, holders, counts):
    owner = Owner(job_id, [SimpleNamespace(pid=101, started=0)], {1000}, True, spans_nodes, only_computes=True)
    conversation = POOL.model_copy(update={"server": server})
    followed(lambda now: conversation.socket(now, 1000, 77)).add_evidence([owner], holders, {})
    assert owner.evidence == ({"pool_traffic"} if counts else set())


@pytest.mark.parametrize(("uid", "counts"), [(1000, False), (0, True)])
def test_on_one_host_only_the_client_of_another_accounts_server_counts(uid, counts):
    client = Conversation(server="127.0.0.1:443").socket(0, 1000, 77, own="127.0.0.1:40000")
    server = Conversation(server="127.0.0.1:40000").socket(0, uid, 78, own="127.0.0.1:443")
    assert [each.inode for each in read_clients(client + server, ())] == ([77] if counts else [])


def mining_node(cgroup="", memory=2 << 30, cached=lambda uptime: 0, others=(), job=(), **settings):
    """Job 1 has a connection to a pool. With `cached` None, nothing is known of its files."""
    node = Node(**settings)
    for job_id, each in enumerate([dict(job), *others], 1):
        node.start(job_id, **each)

    def memory_stats():
        cache = f"total_cache {cached(node.uptime)}\n" if cached else ""
        folder = "/sys/fs/cgroup/memory/slurm/uid_1000"
        return {f"{folder}/job_{job_id}/memory.stat": f"{cache}total_active_anon {memory}\n" for job_id in node.jobs}

    node.more_files, node.traffic = memory_stats, lambda: POOL.socket(node.uptime, 1000, 77, cgroup)
    return node


def test_evidence_takes_an_hour_and_ends_with_the_connection():
    node = mining_node()
    assert (node.polls(25), node.listings) == ({}, 0)
    assert node.polls(90) == {}
    assert node.polls(15) == FOUND
    assert node.listings < POLLS / 4
    node.traffic = lambda: CommandResult(None)
    assert node.polls(8) == FOUND
    node.traffic = lambda: ""
    assert node.polls(8) == {}


IN_JOB_1 = "/system.slice/slurmstepd.scope/job_1/step_0/user/task_0"
SHARED = "no_file_io shared_pool_traffic"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        pytest.param({"cached": lambda uptime: 200 * uptime}, FOUND, id="it writes a log"),
        pytest.param({"cached": None}, {1: "pool_traffic"}, id="its files cannot be seen"),
        pytest.param({"cached": lambda uptime: 50_000 * uptime}, {}, id="it reads or writes data"),
        pytest.param({"memory": 16 << 30}, {}, id="it is large"),
        pytest.param({"job": {"cpus": 0.1}}, {}, id="it mostly waits"),
        pytest.param({"mining": MiningConfig(allowed_ports=(443,))}, {}, id="the port is allowed"),
        pytest.param({"mining": MiningConfig(allowed_users=("ana",))}, {}, id="the user is allowed"),
        pytest.param({"others": [{"uid": 1001}]}, FOUND, id="beside another user's job"),
        pytest.param({"others": [{}]}, {1: SHARED, 2: SHARED}, id="either of two"),
        pytest.param({"others": [{"cpus": 0}]}, {}, id="an idle job may have it"),
        pytest.param({"others": [{"cpus": 0}], "cgroup": IN_JOB_1}, FOUND, id="the socket's cgroup tells"),
        pytest.param({"cgroup": f"/user.slice/user@1000.service{IN_JOB_1}"}, {}, id="a login session has it"),
    ],
)
def test_which_jobs_get_the_evidence(options, expected):
    assert mining_node(**options).polls(POLLS) == expected


@pytest.mark.parametrize(
    ("user_labels", "servers", "label"),
    [
        ("plain", ["[2a01::1]:443"], "[2a01::1]:443"),
        ("plain", [f"8.1.2.{n}:443" for n in (4, 3, 2, 1, 1)], "8.1.2.1:443 8.1.2.2:443 8.1.2.3:443"),
        ("none", ["8.1.2.3:443"], ""),
    ],
)
def test_the_evidence_names_a_few_servers_unless_users_are_hidden(user_labels, servers, label):
    node, pools = mining_node(user_labels=user_labels), [POOL.model_copy(update={"server": each}) for each in servers]
    node.traffic = lambda: "".join(
        pool.socket(node.uptime, 1000, 77 + n, own=f"10.0.0.5:{40000 + n}") for n, pool in enumerate(pools)
    )
    node.polls(POLLS)
    labels = [sample.labels for sample in node.scrape.select("hpc_job_mining_evidence")]
    assert {each["evidence"]: each.get("servers", "") for each in labels} == {"no_file_io": "", "pool_traffic": label}


def test_root_sees_reads_that_the_page_cache_answers():
    node = mining_node()
    stats = node.more_files
    node.more_files = lambda: stats() | {"/proc/101/io": process(101, io=(50_000 * node.uptime, 0, 0))["/proc/101/io"]}
    assert node.polls(POLLS) == {}


def test_a_node_with_no_connection_to_follow_is_asked_once():
    node = mining_node()
    node.traffic = lambda: ""
    assert (node.polls(POLLS), node.listings) == ({}, 1)


def test_a_node_without_ss_says_so():
    node = mining_node()
    node.traffic = lambda: CommandResult(127)
    assert (node.polls(50), list(node.scrape.hidden), node.scrape.fault) == ({}, ["traffic"], "")


async def test_the_real_counters_of_a_real_connection(monkeypatch):
    program("ss")
    transport = LocalTransport(ShellSettings(60))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        client, (server, _) = socket.create_connection(("127.0.0.1", port)), listener.accept()
    command = replace(LIST_SOCKETS, argv=tuple(word.replace(":3128", f":{port}") for word in LIST_SOCKETS.argv))
    with client, server:
        client.sendall(b"x" * 200)
        server.recv(200, socket.MSG_WAITALL)
        for _ in range(2):
            server.sendall(b"y" * 300)
            client.recv(300, socket.MSG_WAITALL)
        output = (await transport.fetch(Request(commands=(command,)))).commands[command].stdout
        inode, server_inode = (os.fstat(each.fileno()).st_ino for each in (client, server))
    await transport.close()
    monkeypatch.setattr(traffic, "GATEWAY_PORTS", {port})
    assert inode not in [each.inode for each in read_clients(output, ())], "the server is its own account's"
    found = read_clients(output.replace(f"ino:{server_inode} ", "ino:0 "), ())
    ((own, counters),) = ((each, counters) for each, counters in found.items() if each.inode == inode)
    assert (own.uid, counters[1:4]) == (os.getuid(), (600, 1, 2))
    assert counters.bytes_acked >= 200
