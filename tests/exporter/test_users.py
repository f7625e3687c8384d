"""Who uses a login node. The real script reads trees that the tests write."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from forewarn_common.accounts import name_of
from forewarn_common.config.settings import load_config
from forewarn_exporter.collectors.base import JobsOnNode
from forewarn_exporter.collectors.users import UsersCollector
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from tests.support.collectors import process
from tests.support.exposition import Scrape
from tests.support.processes import running, wait_for

CPUS, MEMORY, GIB = "hpc_node_user_cpus", "hpc_node_user_memory_bytes", 1 << 20
INIT = process(1, "init", parent=0, uid=0)


@pytest.fixture
def read(write, tmp_path):
    """Give a function that polls a host with these files, 100 s after the last time."""
    passwd = "ana:x:2001:1::/:/bin/sh\\nbo:x:2002:1::/:/bin/sh\\n"
    write("bin/getent", f"#!/bin/sh\nprintf '{passwd}'\n").chmod(0o755)
    pollers, reads = [], []

    async def read(files, **settings):
        if not pollers:
            usual = {"slurm": "none", "environment": {"PATH": f"{tmp_path}/bin:{os.defpath}"}}
            config = load_config(write("c.yml", {"exporter": usual | settings}))
            pollers.append(Poller(config, root=str(tmp_path / "root")))
        reads.append(files)
        shutil.rmtree(tmp_path / "root", ignore_errors=True)
        for path, text in (files | {"/proc/uptime": f"{100 * len(reads)} 0\n"}).items():
            write(f"root{path}", text)
        for target in pollers[0].targets.values():
            target._kept.clear()
        await pollers[0].poll_once()
        return Scrape(assemble(pollers[0].results()))

    return read


def slice_v2(uid, seconds, held):
    folder = f"/sys/fs/cgroup/user.slice/user-{uid}.slice"
    memory = f"anon {held}\nfile {9 << 30}\ninactive_anon 0\nactive_anon {held}\nactive_file {9 << 30}\n"
    return {f"{folder}/cpu.stat": f"usage_usec {seconds * 10**6}\nuser_usec 1\n", f"{folder}/memory.stat": memory}


def slice_v1(uid, seconds, held):
    folder = f"/sys/fs/cgroup/{{}}/user.slice/user-{uid}.slice"
    return {
        folder.format("cpuacct") + "/cpuacct.usage": f"{seconds * 10**9}\n",
        folder.format("memory") + "/memory.stat": f"active_anon 0\ntotal_cache {9 << 30}\ntotal_active_anon {held}\n",
    }


@pytest.mark.parametrize("of", [slice_v1, slice_v2])
async def test_slices_give_peoples_use_without_page_cache(read, of):
    first = await read(of(2001, 500, 1 << 30) | of(0, 0, 1 << 32), login_nodes="local")
    assert (first.select(CPUS), first.value("forewarn_collector_pending", collector="users")) == ([], 1)
    found = await read(of(2001, 800, 1 << 30) | of(0, 900, 1 << 32) | of(2003, 50, 1) | of(65534, 900, 1 << 32))
    assert (found.by(CPUS, "user"), found.by(MEMORY, "user")) == ({"ana": 3, "2003": 0.5}, {"ana": 1 << 30})
    assert (found.value("hpc_node_login_info"), found.select("forewarn_collector_pending")) == (1, [])


async def test_processes_count_with_the_children_that_came_and_went(read):
    forged = "x\n./proc/9/st"
    await read(INIT | process(7, "make", uid=2001) | process(8, parent=7, ticks=900, uid=2001) | slice_v2(0, 1, 1))
    found = await read(
        INIT
        | process(7, "make", children_ticks=40_900, uid=2001)
        | process(9, forged, ticks=10_000, uid=2002, kib=GIB)
        | process(10, "mysqld", ticks=90_000, uid=27, kib=9 * GIB)
    )
    assert (found.by(CPUS, "user"), found.by(MEMORY, "user")) == ({"ana": 4, "bo": 1}, {"bo": 1 << 30})
    assert found.value("hpc_node_login_info") is None


async def test_pages_that_forks_share_count_once_and_only_the_top_few_people_are_listed(read):
    files = INIT | {"/proc/meminfo": f"AnonPages: {30 * GIB} kB\n", "/etc/login.defs": "#UID_MIN 9\nUID_MIN\t500\n"}
    for pid in range(100, 150):
        files |= process(pid, uid=2001, kib=9 * GIB)
    for number in range(1, 7):
        files |= process(200 + number, uid=500 + number, kib=number * GIB)
    found = (await read(files)).by(MEMORY, "user")
    assert found == {"ana": 9 << 30} | {str(500 + number): number << 30 for number in range(3, 7)}


async def test_a_jobs_processes_are_nobodys_hogging(read, monkeypatch):
    collect = UsersCollector.collect

    def with_a_job(self, reply, samples):
        self.context.jobs = JobsOnNode(by_pid={7: 1})
        collect(self, reply, samples)

    monkeypatch.setattr(UsersCollector, "collect", with_a_job)
    files = INIT | process(2, "slurmd", uid=0) | process(7, uid=2001, kib=GIB) | process(8, uid=2002, kib=GIB)
    assert (await read(files, login_nodes="local")).by(MEMORY, "user") == {"bo": 1 << 30}


@pytest.mark.parametrize(("uid", "users"), [(0, []), (2001, ["ana"])])
async def test_roots_slurmd_marks_a_compute_node(read, uid, users):
    found = await read(INIT | process(2, "slurmd", uid=uid) | process(7, uid=2001, kib=GIB))
    assert list(found.by(MEMORY, "user")) == users


async def test_hidepid_is_reported_and_is_no_failure(read):
    found = await read(process(7, uid=2001, kib=GIB), login_nodes="local")
    assert (found.select(MEMORY), found.value("forewarn_hidden_data_info", data="processes")) == ([], 1)
    assert found.value("forewarn_collector_up", collector="users") == 1


@pytest.mark.parametrize(("setting", "count"), [("hashed", 1), ("none", 0)])
async def test_names_are_hashed_or_left_out(read, write, setting, count):
    found = await read(slice_v2(2001, 1, 1 << 30), user_labels=setting, user_hash_key_file=str(write("key", "k")))
    assert (len(found.select(MEMORY)), '"ana"' in found.text) == (count, False)


def test_a_login_node_is_polled_once_whether_or_not_it_is_listed(write, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "l1.example.org")
    settings = {"slurm": "none", "nodes": ["local", "u@l2", "l3:2222"], "login_nodes": "l[1-4]"}
    config = load_config(write("c.yml", {"exporter": settings}))
    plans = Poller(config)._factory.plans(config)
    assert [(plan.node, bool(plan.address)) for plan in plans] == [("l1", 0), ("l2", 1), ("l3:2222", 1), ("l4", 1)]
    assert all(config.exporter.login_nodes.has(plan.node, is_local=False) for plan in plans)


@pytest.mark.skipif(any(Path("/sys/fs/cgroup").glob("user.slice/user-*")), reason="users here are measured by slice")
def test_a_real_process_is_counted_for_its_user(site, tmp_path):
    uid = os.geteuid() or 54321
    site.exporter |= {"login_nodes": "local", "slow_interval": "1s"}
    site.start("exporter")
    stand_in = ["timeout", "300", "dd", "if=/dev/zero", "of=/dev/null", "bs=64M"]
    with running(stand_in, tmp_path / "dd.log", user=uid, cwd="/"):
        wait_for(lambda: site.scrape().value(CPUS, user=name_of(uid)), "its CPU use")
        wait_for(lambda: (site.scrape().value(MEMORY, user=name_of(uid)) or 0) >= 60 << 20, "its memory")
