"""What the collectors make of synthetic nodes, and what the bundled rules then say."""

import pytest

from forewarn_alerting.offline.rule_tests.runner import run_suite
from forewarn_alerting.offline.rule_tests.suite import load_suites
from forewarn_common.config.settings import Config
from forewarn_common.transport import MountUsage
from tests.support.collectors import Host, collect

GIB = 1 << 30


def memory(total, available, more="", **files):
    text = f"MemTotal: {total << 20} kB\nMemAvailable: {available << 20} kB\nSwapTotal: 0 kB\n{more}"
    return collect("memory", files={"/proc/meminfo": text} | files)


def sensors(*chips):
    """A chip is its name, and for each sensor its degrees and its limit."""
    files = {}
    for number, (name, *readings) in enumerate(chips):
        files[f"hwmon{number}/name"] = name
        for index, (degrees, limit) in enumerate(readings, 1):
            files[f"hwmon{number}/temp{index}_input"] = degrees * 1000
            files |= {f"hwmon{number}/temp{index}_crit": limit * 1000} if limit else {}
    return collect("sensors", files={f"/sys/class/hwmon/{path}": f"{text}\n" for path, text in files.items()})


@pytest.mark.parametrize(
    ("lines", "gibibytes"),
    [
        pytest.param(
            "HugePages_Total: 0\nHugepagesize: 2048 kB\nHugetlb: 503316480 kB\n", 480, id="not the usual size"
        ),
        pytest.param("HugePages_Total: 480\nHugepagesize: 1048576 kB\n", 480, id="an old kernel"),
        pytest.param(
            "AnonHugePages: 4096 kB\nHugePages_Total: 0\nHugepagesize: 2048 kB\nHugetlb: 0 kB\n", 0, id="none"
        ),
    ],
)
def test_huge_pages_are_told_apart(lines, gibibytes):
    scrape = memory(500, 12, lines)
    assert scrape.value("hpc_node_memory_huge_pages_bytes") == (gibibytes * GIB or None)
    assert scrape.value("hpc_node_memory_bytes") == 500 * GIB


@pytest.mark.parametrize(("size", "available"), [(90, 89), (1, 2), (200, 100)])
def test_what_zfs_would_hand_back_is_available(size, available):
    stats = f"9 1 0x01\nname type data\nc_min    4    {3 * GIB}\nsize    4    {size * GIB}\nl2_size    4    7\n"
    scrape = memory(100, 2, **{"/proc/spl/kstat/zfs/arcstats": stats})
    assert scrape.value("hpc_node_memory_available_bytes") == available * GIB


@pytest.mark.parametrize(
    ("chips", "hottest", "nearest", "limit"),
    [
        pytest.param([("nvme", (36, 82), (83, None))], 83, 36, 82, id="a second sensor with no limit"),
        pytest.param([("nvme", (80, 95)), ("nvme", (40, 75))], 80, 80, 95, id="two drives"),
        pytest.param([("amdgpu", (70, 100), (99, 115), (92, 95))], 99, 92, 95, id="a limit for each sensor"),
        pytest.param([("acpitz", (17, 20), (88, 90))], 88, 88, 90, id="an absurd limit hides no other"),
        pytest.param([("k10temp", (71, None))], 71, None, None, id="no limit"),
    ],
)
def test_a_sensor_is_paired_with_its_own_limit(chips, hottest, nearest, limit):
    scrape = sensors(*chips)
    found = [scrape.value(f"hpc_node_temperature_{kind}celsius") for kind in ("", "nearest_limit_", "critical_")]
    assert found == [hottest, nearest, limit]


@pytest.mark.parametrize(
    ("readings", "served"),
    [
        pytest.param([20000, 19999, 19999, 20003], [20000, 20000, 20000, 20003], id="a slip"),
        pytest.param([20000, 15000, 15004], [20000, 20000, 20004], id="a part that has gone"),
        pytest.param([20000, 15000, 7, 9], [20000, 20000, 7, 9], id="a reboot"),
    ],
)
@pytest.mark.parametrize("column", ["idle", "iowait", "steal", "errors", "retransmits"])
def test_a_counter_falls_only_when_it_starts_again(column, readings, served):
    def poll(host, count):
        if column == "errors":
            files = {"/proc/net/dev": f"\n\n bond0: 9 9 {count}{' 0' * 13}\n"}
            return host.collect("network", files=files).value("hpc_node_network_errors_total", direction="receive")
        if column == "retransmits":
            stats = f"device s:/ mounted on /h with fstype nfs4 statvers=1.1\n\t READ: 5 {5 + count} 0 0 0 0 0 0\n"
            files = {"/proc/mounts": "s:/ /h nfs4 rw 0 0\n", "/proc/self/mountstats": stats}
            return host.collect("nfs", files=files).value("hpc_node_nfs_retransmits_total")
        files = {"/proc/stat": f"cpu  1 1 1 {count}00 {count}00 1 1 {count}00 0 0\n"}
        return host.collect("cpu", files=files).value("hpc_node_cpu_seconds_total", mode=column)

    host = Host()
    assert [poll(host, count) for count in readings] == served


@pytest.mark.parametrize(
    ("through_disk", "devices"), [(0, {"nvme0c0n1", "nvme0c1n1"}), (7, {"nvme0n1"})], ids=["old kernel", "new kernel"]
)
def test_nvme_multipath_is_counted_once(through_disk, devices):
    counts = {"nvme0c0n1": 3, "nvme0c1n1": 4, "nvme0n1": through_disk, "nvme0n1p1": through_disk}
    text = "".join(f" 259 0 {name} {count} 0 8 0 0 0 0 0 0 5 0\n" for name, count in counts.items())
    reads = collect("disks", files={"/proc/diskstats": text}).by(
        "hpc_node_disk_operations_total", "device", direction="read"
    )
    assert (set(reads), sum(reads.values())) == (devices, 7)


@pytest.mark.parametrize(
    ("mount", "sources"),
    [
        ("beegfs_nodev /{0} beegfs rw,cfgFile=/etc/{0}.conf", ["beegfs_nodev:/a", "beegfs_nodev:/b"]),
        ("ceph-fuse /{0} fuse.ceph-fuse rw,user_id=0", ["ceph-fuse:/a", "ceph-fuse:/b"]),
        ("dfuse /{0} fuse.daos rw,user_id=0", ["dfuse:/a", "dfuse:/b"]),
        ("10.0.0.1:6789:/ /{0} ceph rw,name=x,mds_namespace={0}", ["a=10.0.0.1:6789:/", "b=10.0.0.1:6789:/"]),
        ("x@.{0}=/ /{0} ceph rw,mds_namespace={0}", ["x@.a=/", "x@.b=/"]),
        ("files:/one /{0} nfs rw", ["files:/one", "files:/one"]),
    ],
)
def test_no_two_file_systems_share_a_source(mount, sources):
    table = "".join(f"{mount.format(name)} 0 0\n" for name in "ab")
    scrape = collect("filesystems", files={"/proc/mounts": table}, mounts={"/a": MountUsage(9, 1, 0, 0)})
    assert [sample.labels["source"] for sample in scrape.select("hpc_filesystem_shared_info")] == sources


@pytest.mark.parametrize(
    ("uptimes", "joules"),
    [
        pytest.param([0, 30, 60, 180], [0, 12_000, 24_000, 72_000], id="one wrap"),
        pytest.param([0, 30, 230, 630], [0, 12_000, 92_000, 252_000], id="whole turns between two polls"),
        pytest.param([0, 200, 230], [0, None, 12_000], id="a gap with no power to go by"),
        pytest.param([0, 30, 4030, 4060], [0, 12_000, None, 12_000], id="a long outage"),
    ],
)
def test_no_turn_of_the_energy_counter_is_lost(uptimes, joules):
    def poll(host, uptime):
        zone = {"name": "package-0", "max_energy_range_uj": limit, "energy_uj": uptime * 400_000_000 % limit}
        files = {f"/sys/class/powercap/intel-rapl:0/{name}": f"{text}\n" for name, text in zone.items()}
        return host.collect("rapl", files=files | {"/proc/uptime": f"{uptime} 0"}).value("hpc_node_energy_joules_total")

    host, limit = Host(), 65_532_610_987
    assert [poll(host, uptime) for uptime in uptimes] == joules


HUGE_PAGES = f"Hugetlb: {480 << 20} kB\n"


@pytest.mark.parametrize(
    ("poll", "alert", "fires"),
    [
        pytest.param(lambda: memory(500, 12, HUGE_PAGES), "NodeMemoryLow", False, id="free huge pages"),
        pytest.param(lambda: memory(500, 0, HUGE_PAGES), "NodeMemoryLow", True, id="nothing left beside them"),
        pytest.param(lambda: sensors(("nvme", (36, 82), (83, None))), "NodeHot", False, id="a stuck second sensor"),
        pytest.param(lambda: sensors(("nvme", (80, 82), (83, None))), "NodeHot", True, id="a hot drive"),
    ],
)
async def test_the_bundled_rules_alert_only_on_a_real_fault(write, poll, alert, fires):
    lines = [line.rsplit(" ", 1) for line in poll().text.splitlines() if not line.startswith("#")]
    expected = [{"labels": '{node="n1"}', "value": 1}] if fires else []
    firing = f'count by (node) (ALERTS{{alertname="{alert}", alertstate="firing"}})'
    test = {"input_series": [{"series": series, "values": f"{value}x20"} for series, value in lines]}
    test["promql_expr_test"] = [{"eval_time": "20m", "expr": firing, "exp_samples": expected}]
    (suite,) = load_suites([write("t.yml", {"rule_files": ["builtin"], "tests": [test]})], Config())
    outcome = await run_suite(suite)
    assert not outcome.failures, str(outcome)
