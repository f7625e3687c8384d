"""The recording rules give what forewarn's own collectors give, from a real node_exporter in a real Prometheus."""

import platform
import re
import shutil
import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_common.config.settings import load_config
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from tests.support.exposition import Scrape
from tests.support.monitoring import assert_prometheus, promtool
from tests.support.processes import REPOSITORY, fetch_json, free_port, lacking, need_root, running, wait_for
from tests.support.versions import assert_release, old, params

MAPPINGS = REPOSITORY / "rules/mappings"
FILES = ("node-exporter.yml", "dcgm-exporter.yml")
PAGE = (REPOSITORY / "docs/sources.md").read_text().partition("## node_exporter and DCGM")[2]
RECORDED = {r["record"] for name in FILES for r in yaml.safe_load((MAPPINGS / name).read_text())["groups"][0]["rules"]}
COLLECTORS = "uname cpu loadavg meminfo vmstat pressure stat time edac hwmon infiniband netdev diskstats filesystem"
# Gauges that move while a test runs, and may have turned back between two readings.
SLACK = {"hpc_node_load1": 3, "hpc_node_load5": 1, "hpc_node_load15": 1, "hpc_node_clock_offset_seconds": 0.1}
SLACK |= {"hpc_node_memory_available_bytes": 2 << 30, "hpc_node_swap_free_bytes": 1 << 30}
SLACK |= {"hpc_filesystem_available_bytes": 1 << 30, "hpc_filesystem_inodes_free": 1e5}
SLACK |= {"hpc_node_cpu_seconds_total": 1, "hpc_node_temperature_celsius": 30, "hpc_node_power_watts": 300}

# Runs a program as the first process of its namespaces, beside two mounts that are read-only. One is a FUSE mount whose
# server never reads a request, so that statfs blocks in the kernel, as on a dead NFS server.
WITH_MOUNTS = """
import ctypes, os, sys
folder, mount, fuse = os.fsencode(sys.argv[1]), ctypes.CDLL(None).mount, os.open("/dev/fuse", os.O_RDWR)
os.set_inheritable(fuse, True)
assert mount(b"dead", folder + b"/dead", b"fuse.ceph", 1, b"fd=%d,rootmode=40000,user_id=0,group_id=0" % fuse) == 0
assert mount(b"apps", folder + b"/apps", b"tmpfs", 1, b"size=1m") == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture(params=params("node_exporter"))
def version(request):
    """Prometheus is as old as node_exporter."""
    return request.param


@pytest.fixture
def tree(tmp_path, write):
    """The fixture tree, with the further files that node_exporter insists on."""
    root = shutil.copytree(REPOSITORY / "tests/exporter/fixtures/tree", tmp_path / "tree")
    card = "sys/class/infiniband/mlx5_0"
    files = {f"{card}/{name}": "x" for name in ("board_id", "fw_ver", "hca_type", "node_guid")}
    files[f"{card}/ports/1/link_layer"] = "InfiniBand"
    files |= {f"{card}/ports/1/phys_state": "5: LinkUp", "proc/sys/kernel/osrelease": platform.release()}
    errors = ("link_downed", "link_error_recovery", "port_rcv_errors", "port_xmit_discards")
    files |= {f"{card}/ports/1/counters/{n}": str(len(n)) for n in (*errors, "local_link_integrity_errors")}
    files |= {f"{card}/ports/1/hw_counters/lifespan": "1", "sys/devices/system/edac/mc/mc1/ue_count": "1"}
    files |= {f"sys/devices/system/edac/mc/mc{n}/{kind}_noinfo_count": "0" for n in (0, 1) for kind in ("ce", "ue")}
    mounts = ("/ rw - xfs /dev/sda2", "/home rw - nfs4 files:/export/home", "/apps ro - lustre 10.0.0.1@o2ib:/apps")
    mounts += ("/local\\040scratch rw - ext4 /dev/nvme0n1",)
    files["proc/1/mountinfo"] = "".join(f"{n} 1 0:{n} / {line} rw\n" for n, line in enumerate(mounts))
    files["proc/1/mountstats"] = (root / "proc/self/mountstats").read_text()
    memory = re.sub(r"Hugetlb: +0", "Hugetlb: 4096", (root / "proc/meminfo").read_text())
    files["proc/meminfo"] = re.sub(r"HugePages_Total: +0", "HugePages_Total: 2", memory)
    files["proc/spl/kstat/zfs/arcstats"] = "9 1 0x01 2 0 0 0\nname type data\nc_min 4 1000\nsize 4 300000000"
    files["sys/devices/system/cpu/cpu0/online"] = "1"
    paths = {"nvme7n1": 0, "nvme7c7n1": 5, "nvme8n1": 6, "nvme8c8n1": 6}
    files["proc/diskstats"] = (root / "proc/diskstats").read_text() + "".join(
        f" 259 9 {name} {reads} 0 8 0 0 0 0 0 0 5 0\n" for name, reads in paths.items()
    )
    drive = {"name": "nvme", "temp1_input": "35850", "temp1_crit": "81850", "temp3_input": "82850"}
    files |= {f"sys/class/hwmon/hwmon3/{name}": text for name, text in drive.items()}
    for name, text in files.items():
        write(root / name, text.rstrip("\n") + "\n")
    shutil.rmtree(root / "proc/self")
    (root / "proc/self").symlink_to("1")
    # node_exporter tells chips apart by their devices.
    for number in (0, 1):
        (device := root / f"sys/devices/platform/coretemp.{number}").mkdir(parents=True)
        (root / f"sys/class/hwmon/hwmon{number}/device").symlink_to(device)
    write(root / "sys/class/hwmon/hwmon2/name", "power_meter\n")
    return root


@pytest.fixture
def scraping(tmp_path, write, version):
    """Give a function that starts a node_exporter's argv for each cluster, and Prometheus as the docs set it up.

    That gives a function from a query to its results.
    """
    address = f"127.0.0.1:{free_port()}"
    config = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[0])
    config["global"] = dict.fromkeys(config["global"], "500ms")
    for name in FILES:
        shutil.copy(MAPPINGS / name, tmp_path)

    def query(expr):
        groups = fetch_json(f"http://{address}/api/v1/rules")["data"]["groups"]
        assert [rule["name"] for group in groups for rule in group["rules"] if rule.get("lastError")] == []
        return fetch_json(f"http://{address}/api/v1/query?query={quote(expr)}")["data"]["result"]

    def start(name, argv, listen):
        stack.enter_context(running([*argv, f"--web.listen-address={listen}"], tmp_path / f"{name}.log"))
        return listen

    def scraping(**exporters):
        targets = [
            {"targets": [start(cluster, argv, f"127.0.0.1:{free_port()}")], "labels": {"cluster": cluster}}
            for cluster, argv in exporters.items()
        ]
        path = write("p.yml", config | {"scrape_configs": [{"job_name": "node", "static_configs": targets}]})
        start(
            "prometheus",
            [*version("prometheus"), f"--config.file={path}", f"--storage.tsdb.path={tmp_path}/tsdb"],
            address,
        )
        build = wait_for(lambda: query("node_exporter_build_info"), "a scrape")[0]
        assert_release("node_exporter", version, build["metric"]["version"])
        assert_prometheus(version, f"http://{address}")
        return query

    with ExitStack() as stack:
        yield scraping


@pytest.fixture
def mapped(scraping, tree, version):
    """Give a function from a cluster to its mapped series."""
    exporter = [*version("prometheus-node-exporter"), "--collector.disable-defaults"]
    exporter += [f"--collector.{name}" for name in (*COLLECTORS.split(), "mountstats", "zfs", "dmi")]
    exporter += ["--collector.filesystem.mount-points-exclude=^$"]
    on_tree = [f"--path.procfs={tree}/proc", f"--path.sysfs={tree}/sys", "--no-collector.netdev.netlink"]
    query = scraping(real=exporter, tree=exporter + on_tree)

    def mapped(cluster):
        # Under load a scrape may time out, and leave a hole in the results.
        own = f'cluster="{cluster}"'
        fresh = f"""
            {{__name__=~"hpc_.*", {own}}}
            and on () timestamp(node_load1{{{own}}} offset 2s) > {time.time()}
            and on () timestamp(hpc_filesystem_hung{{{own}}}) > time() - 1
            and on () min_over_time(up{{{own}}}[2s]) == 1
        """
        found = wait_for(lambda: query(fresh), "results from scrapes that began after this call")
        return {(s["metric"].pop("__name__"), *sorted(s["metric"].items())): float(s["value"][1]) for s in found}

    return mapped


async def own(write, cluster, root="/"):
    config = {"cluster": cluster, "exporter": {"slurm": "none", "collectors": {"gpus": False}}}
    poller = Poller(load_config(write("c.yml", config)), str(root))
    await poller.poll_once()
    samples = Scrape(assemble(poller.results())).samples
    return {
        (s.name, *sorted(s.labels.items())): s.value
        for s in samples
        if s.name in RECORDED and (s.labels.get("resource"), s.labels.get("tasks")) != ("cpu", "full")
    }


def is_bind_mount(key):
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    return any(("mountpoint", point) in key and root != "/" for _, _, _, root, point, *_ in mounts)


async def test_the_mapped_values_are_forewarns_own(mapped, write, tree, version):
    # The tree's mounts do not exist, so their sizes are compared on the real machine alone.
    def is_in_tree(key):
        return key[0] == "hpc_filesystem_shared_info" or not key[0].startswith(("hpc_filesystem", "hpc_node_clock"))

    theirs, ours = mapped("tree"), await own(write, "tree", tree)
    expected = {key: value for key, value in ours.items() if is_in_tree(key)}
    assert {key for key in theirs if is_in_tree(key)} == expected.keys()
    assert {key: value for key, value in theirs.items() if is_in_tree(key)} == pytest.approx(expected, rel=1e-3)

    before, theirs, after = await own(write, "real"), mapped("real"), await own(write, "real")
    assert theirs["hpc_node_up", ("cluster", "real"), ("node", socket.gethostname().partition(".")[0])] == 1
    # Of a disk's bind mounts, as a container has, each may choose another.
    for key in before.keys() & after.keys() - {key for key in before if is_bind_mount(key)}:
        if key[0] == "hpc_node_mounted":
            continue  # node_exporter cannot tell an automount or a container, which this machine may have or be.
        if key[0] == "hpc_filesystem_readonly" and key not in theirs and version is not old:
            continue  # node_exporter 1.11 cannot tell.
        low, high = sorted((before[key], after[key]))
        slack = SLACK.get(key[0], 0) + abs(high) * 1e-9
        assert low - slack <= theirs[key] <= high + slack, key
    compared = {key[0] for key in (*expected, *before)}
    assert {name for name in RECORDED - compared if name.startswith(("hpc_node", "hpc_filesystem"))} <= {
        "hpc_filesystem_remounted_readonly",
        "hpc_filesystem_unreadable",
    }


def test_a_mount_that_hangs_is_told_and_none_that_is_read_only_is_called_writable(scraping, tmp_path, version):
    need_root()
    if not Path("/dev/fuse").exists():
        lacking("needs /dev/fuse")
    for name in ("dead", "apps"):
        (tmp_path / name).mkdir()
    alone = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, "-c", WITH_MOUNTS, tmp_path]
    flags = ["disable-defaults", "filesystem", "filesystem.mount-points-exclude=^$", "filesystem.mount-timeout=500ms"]
    query = scraping(a=[*alone, *version("prometheus-node-exporter"), *(f"--collector.{flag}" for flag in flags)])
    fault = "hpc_filesystem_unreadable" if version is old else "hpc_filesystem_hung"

    def values(name, folder):
        return {each["value"][1] for each in query(f'{name}{{mountpoint="{tmp_path / folder}"}}')}

    wait_for(lambda: values(fault, "dead") == {"1"} and values("hpc_filesystem_size_bytes", "apps"), "the hang")
    assert query(f'min_over_time(hpc_filesystem_readonly{{mountpoint=~"{tmp_path}/.*"}}[1h]) == 0') == []
    if version is old:
        wait_for(lambda: values("hpc_filesystem_readonly", "apps") == {"1"}, "the mount to be read-only")


@pytest.mark.parametrize("version", params("prometheus"))
@pytest.mark.parametrize("name", FILES)
def test_promtool_passes_their_tests(name, version):
    assert "SUCCESS" in promtool("test", "rules", MAPPINGS / "tests" / name, version=version)


def test_they_record_only_documented_names_and_builtin_leaves_them_out():
    documented = set(re.findall(r"^\| `(\w+)`", (REPOSITORY / "docs/metrics.md").read_text(), re.MULTILINE))
    assert {name for name in RECORDED if ":" not in name} <= documented
    assert not {path.name for path in builtin_rule_files()} & {*FILES, "mappings"}


def test_the_docs_name_each_rule_that_is_left_with_no_data():
    def lacks_data(rule):
        # What a rule measures comes first in it.
        first = re.search(r"hpc_\w+", rule.get("expr", ""))
        return first and not first[0].startswith("hpc_slurm_") and first[0] not in RECORDED

    groups = [group for path in builtin_rule_files() for group in yaml.safe_load(path.read_text())["groups"]]
    rules = [rule for group in groups for rule in group["rules"]]
    expected = {
        r["alert"] for r in rules if lacks_data(r) or r.get("model", {}).get("name") in ("application", "mining")
    }
    assert set(re.findall(r"`(\w+)`", PAGE.partition("## Rules with no data")[2].partition("##")[0])) == expected
