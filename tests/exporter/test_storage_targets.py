"""Folders' quotas, Lustre's targets, and the choice of the node that reads them. The hosts are synthetic."""

import os
from pathlib import Path

import pytest

from forewarn_common.config.settings import load_config
from forewarn_common.transport import CommandResult, MountUsage, Reply, TransportError
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from tests.support.exposition import Scrape

STAT = """#!/bin/sh
# A folder's answer is in its file `usage`.
shift 3
for folder; do
    [ ! -e "$folder/hangs" ] || exec sleep 600
    [ ! -e "$folder" ] || printf '1 %s %s\\0' "$(cat "$folder/usage" || echo 1000 500 1000 500)" "$folder"
done
"""
LFS_DF = (Path(__file__).with_name("fixtures") / "lfs-df.txt").read_text()


@pytest.fixture
def folders(write, tmp_path):
    async def folders(files, pattern="/data/*", **settings):
        write("root/proc/mounts", "/dev/a / ext4 rw 0 0\n/dev/b /data ext4 rw 0 0\n/dev/c /data/mounted xfs rw 0 0\n")
        for path, text in files.items():
            write(f"root/data/{path}", text)
        write("bin/stat", STAT).chmod(0o755)
        settings |= {"slurm": "none", "nodes": [], "environment": {"PATH": f"{tmp_path}/bin:{os.defpath}"}}
        config = load_config(write("c.yml", {"exporter": settings | {"quotas": {"folders": pattern}}}))
        poller = Poller(config, str(tmp_path / "root"))
        await poller.poll_once()
        return Scrape(assemble(poller.results()))

    return folders


async def test_only_folders_with_a_quota_count_and_their_names_stay_text(folders, tmp_path):
    odd = 'a "b"\n$(touch made) \\n * ;é'
    (tmp_path / "root/data").mkdir(parents=True)
    (tmp_path / "root/data/zlink").symlink_to("space")
    scrape = await folders(
        {
            "space/usage": "100 5 1000 500",
            "files/usage": "1000 500 10 1",
            f"{odd}/usage": "100 50 1000 500",
            "none/usage": "999 499 998 498",
            "mounted/usage": "50 1 50 1",
            "above the room that is left/usage": "900 500 1000 500",
        }
    )
    assert scrape.by("hpc_quota_used", "name", resource="bytes") == {"/data/space": 95, f"/data/{odd}": 50}
    assert scrape.by("hpc_quota_used", "name", resource="files", filesystem="/data") == {"/data/files": 9}
    assert scrape.value("hpc_quota_limit", name="/data/above the room that is left") == 900
    assert scrape.value("forewarn_storage_up") == 1
    assert not list(tmp_path.rglob("made"))


async def test_folders_that_inherit_one_quota_count_once(folders):
    usages = dict.fromkeys(("p/usage", "p/a/usage", "p/b/usage"), "100 5 1000 500") | {"p/c/usage": "10 9 1000 500"}
    assert (await folders(usages, "/data/p/?")).by("hpc_quota_used", "name") == {"/data/p": 95, "/data/p/c": 1}


async def test_a_folder_that_hangs_costs_only_itself(folders):
    scrape = await folders({"a/hangs": "", "b/usage": "100 5 1000 500"}, timeout="2s")
    assert scrape.by("hpc_quota_used", "name") == {"/data/b": 95}
    assert scrape.by("forewarn_storage_fault_info", "reason") == {"hung": 1}


async def test_a_folder_in_the_homes_is_not_named_without_user_labels(folders):
    usages = {"home/ana/usage": "100 5 1000 500", "work/lab/usage": "100 7 1000 500"}
    scrape = await folders(usages, "/data/*/???", user_labels="none")
    assert scrape.by("hpc_quota_used", "name") == {"/data/work/lab": 93}


class Nodes:
    """Each mounts Lustre, and has the folder /apps/p if it is among `having`."""

    def __init__(self, having=()):
        self.having, self.dead, self.asked, self.lfs = having, set(), [], CommandResult(0, LFS_DF)

    def __call__(self, node):
        nodes = self

        class Host:
            async def fetch(self, request):
                if node in nodes.dead:
                    raise TransportError("the connection timed out")
                return nodes.answer(node, request)

            async def close(self):
                pass

        return Host()

    def answer(self, node, request):
        results = dict.fromkeys(request.commands, CommandResult(127))
        for command in request.commands:
            if command.argv[0] == "lfs" or command.argv[-1] == "./apps/p":
                self.asked.append((node, command.argv[0]))
                results[command] = self.lfs if command.argv[0] == "lfs" else CommandResult(0, "/apps/p\0")
        mounts = {"/apps": MountUsage(1000, 500, 0, 0)}
        mounts |= {"/apps/p": MountUsage(100, 5, 0, 0)} if node in self.having else {}
        return Reply({"/proc/mounts": "mgs@tcp:/apps /apps lustre rw 0 0\n"}, results, mounts)


async def started(write, nodes, /, **settings):
    poller = Poller(load_config(write("c.yml", {"exporter": {"slurm": "none"} | settings})), hosts=nodes)
    await poller.poll_once()
    return poller


async def again(poller):
    for target in poller.targets.values():
        if target.scope == "storage":
            await target.poll()
    return Scrape(assemble(poller.results()))


async def test_the_search_goes_on_until_a_node_has_the_path_and_moves_when_that_dies(write):
    nodes = Nodes(having={"n8", "n9"})
    poller = await started(write, nodes, nodes="n[1-9]", quotas={"folders": "/apps/p"})
    assert Scrape(assemble(poller.results())).by("forewarn_storage_fault_info", "reason") == {"missing": 1}
    before = await again(poller)
    assert before.value("hpc_quota_used") == 95
    assert before.value("hpc_quota_filesystem_info", filesystem="/apps", source="mgs@tcp:/apps") == 1
    nodes.asked.clear()
    await again(poller)
    assert sorted(nodes.asked) == [("n1", "lfs"), ("n1", "lfs"), ("n8", "realpath"), ("n8", "sh")]
    nodes.dead |= {"n1", "n8"}
    after = await again(poller)
    for metric in ("hpc_quota_used", "hpc_lustre_target_used_ratio", "forewarn_storage_up"):
        assert after.select(metric) == before.select(metric) != []


async def test_a_login_node_reads_them_if_no_other_node_is_polled(write):
    poller = await started(write, Nodes(having={"gate"}), nodes=[], login_nodes="gate", quotas={"folders": "/apps/p"})
    assert Scrape(assemble(poller.results())).value("hpc_quota_used") == 95


async def test_only_one_shard_reads_them_and_a_named_host_need_not_be_polled(write):
    nodes, shards = Nodes(having={"nas"}), ["http://a.invalid", "http://b.invalid"]
    for shard in range(2):
        quotas = {"folders": "/apps/p", "nodes": "nas"}
        await started(write, nodes, nodes="n[1-9]", shards=shards, shard=shard, quotas=quotas)
    assert sorted(program for _, program in nodes.asked) == ["lfs", "lfs", "realpath", "sh"]
    assert ("nas", "sh") in nodes.asked


async def test_lustres_targets_are_read_although_one_gives_an_error(write):
    nodes = Nodes()
    more = "apps-OST000a_UUID 100 50 50 50% /apps[OST:10] RS\nOST000b : Cannot send after transport endpoint shutdown\n"
    nodes.lfs = CommandResult(108, LFS_DF + more)
    scrape = await again(await started(write, nodes, nodes="n1"))
    ratios = scrape.by("hpc_lustre_target_used_ratio", "target", origin="apps", resource="bytes")
    assert ratios == {"MDT0000": 0.1, "OST0000": 0.5, "OST000a": 1}
    assert {sample.labels["target"]: sample.labels["state"] for sample in scrape.select("hpc_lustre_target_state")} == {
        "OST0000": "degraded",
        "OST0001": "inactive",
        "OST000a": "read-only",
        "OST000b": "unreachable",
    }


@pytest.mark.parametrize(("status", "up"), [(127, None), (None, 0), (1, 0)])
async def test_a_missing_lfs_is_no_fault_but_one_that_fails_is(write, status, up):
    nodes = Nodes()
    nodes.lfs = CommandResult(status)
    assert (await again(await started(write, nodes, nodes="n[1-3]"))).value("forewarn_storage_up") == up
