"""The recording rules give what forewarn's own collectors give, from a real node_exporter in a real Prometheus."""

import re
import shutil
import socket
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
from tests.support.monitoring import promtool
from tests.support.processes import REPOSITORY, fetch_json, free_port, program, running, wait_for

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


@pytest.fixture
def tree(tmp_path, write):
    """The fixture tree, with the further files that node_exporter insists on."""
    root = shutil.copytree(REPOSITORY / "tests/exporter/fixtures/tree", tmp_path / "tree")
    card = "sys/class/infiniband/mlx5_0"
    files = {f"{card}/{name}": "x" for name in ("board_id", "fw_ver", "hca_type", "node_guid")}
    files[f"{card}/ports/1/link_layer"] = "InfiniBand"
    files |= {f"{card}/ports/1/phys_state": "5: LinkUp", f"{card}/ports/1/rate": "100 Gb/sec (4X EDR)"}
    errors = ("link_downed", "link_error_recovery", "port_rcv_errors", "port_xmit_discards")
    files |= {f"{card}/ports/1/counters/{n}": str(len(n)) for n in (*errors, "local_link_integrity_errors")}
    files |= {f"{card}/ports/1/hw_counters/lifespan": "1", "sys/devices/system/edac/mc/mc1/ue_count": "1"}
    files |= {f"sys/devices/system/edac/mc/mc{n}/{kind}_noinfo_count": "0" for n in (0, 1) for kind in ("ce", "ue")}
    mounts = ("/ rw - xfs /dev/sda2", "/home rw - nfs4 files:/export/home", "/apps ro - lustre 10.0.0.1@o2ib:/apps")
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
def mapped(tmp_path, write, tree):
    """Set Prometheus up as the docs say, and give a function from a cluster to its mapped series."""
    this, fixture, address = (f"127.0.0.1:{free_port()}" for _ in range(3))
    config = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[0])
    config["global"] = dict.fromkeys(config["global"], "500ms")
    targets = [
        {"targets": [this], "labels": {"cluster": "real"}},
        {"targets": [fixture], "labels": {"cluster": "tree"}},
    ]
    config["scrape_configs"] = [{"job_name": "node", "static_configs": targets}]
    for name in FILES:
        shutil.copy(MAPPINGS / name, tmp_path)
    exporter = [program("prometheus-node-exporter", "node_exporter"), "--collector.disable-defaults"]
    exporter += [f"--collector.{name}" for name in (*COLLECTORS.split(), "mountstats", "zfs")]
    exporter += ["--collector.filesystem.mount-points-exclude=^$"]
    on_tree = [f"--path.procfs={tree}/proc", f"--path.sysfs={tree}/sys", "--no-collector.netdev.netlink"]
    server = [program("prometheus"), f"--config.file={write('p.yml', config)}", f"--storage.tsdb.path={tmp_path}/tsdb"]

    def query(expr):
        return fetch_json(f"http://{address}/api/v1/query?query={quote(expr)}")["data"]["result"]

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
        groups = fetch_json(f"http://{address}/api/v1/rules")["data"]["groups"]
        assert [rule["name"] for group in groups for rule in group["rules"] if rule.get("lastError")] == []
        return {(s["metric"].pop("__name__"), *sorted(s["metric"].items())): float(s["value"][1]) for s in found}

    with ExitStack() as stack:
        for index, (argv, listen) in enumerate(((exporter, this), (exporter + on_tree, fixture), (server, address))):
            stack.enter_context(running([*argv, f"--web.listen-address={listen}"], tmp_path / f"{index}.log"))
        yield mapped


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


async def test_the_mapped_values_are_forewarns_own(mapped, write, tree):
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
        low, high = sorted((before[key], after[key]))
        slack = SLACK.get(key[0], 0) + abs(high) * 1e-9
        assert low - slack <= theirs[key] <= high + slack, key
    compared = {key[0] for key in (*expected, *before)}
    assert {name for name in RECORDED - compared if name.startswith(("hpc_node", "hpc_filesystem"))} <= {
        "hpc_filesystem_remounted_readonly",
        "hpc_filesystem_unreadable",
    }


@pytest.mark.parametrize("name", FILES)
def test_promtool_passes_their_tests(name):
    assert "SUCCESS" in promtool("test", "rules", MAPPINGS / "tests" / name)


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
