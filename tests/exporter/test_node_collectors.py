"""Node collectors that remember something from poll to poll, or that the fixture tree cannot show."""

import subprocess

import pytest

from forewarn_common.transport import CommandResult, MountUsage, Request
from forewarn_exporter.collectors.base import JobsOnNode
from forewarn_exporter.node.processes import Process
from forewarn_exporter.replies import NotApplicableError
from tests.support.collectors import NOW, Host, collect, process
from tests.support.processes import program

USAGE = MountUsage(100, 40, 0, 0)


def test_each_way_in_which_a_mount_can_fail_has_its_series():
    host = Host()
    table = "/dev/a / xfs {} 0 0\ns:/a /dead nfs rw 0 0\ns:/b /stale nfs rw 0 0\n" + "/dev/b /media xfs ro 0 0\n" * 2
    for options in ("rw", "ro"):
        scrape = host.collect(
            "filesystems",
            files={"/proc/mounts": table.format(options)},
            mounts={"/": USAGE, "/dead": None, "/media": USAGE},
        )
    assert scrape.by("hpc_filesystem_hung", "mountpoint") == {"/": 0, "/dead": 1, "/stale": 0, "/media": 0}
    assert scrape.by("hpc_filesystem_unreadable", "mountpoint") == {"/stale": 1}
    assert scrape.by("hpc_filesystem_remounted_readonly", "mountpoint") == {"/": 1}
    assert scrape.by("hpc_filesystem_available_bytes", "mountpoint") == {"/": 40, "/media": 40}
    assert not scrape.select("hpc_filesystem_inodes")


def rapl(energy, uptime=100):
    files = {"0/name": "package-0", "0:1/name": "dram", "0/max_energy_range_uj": "10000000"}
    files |= {"0/energy_uj": energy, "0:1/energy_uj": "1000000"} if energy else {}
    return {f"/sys/class/powercap/intel-rapl:{path}": f"{text}\n" for path, text in files.items()} | {
        "/proc/uptime": f"{uptime} 0"
    }


def test_energy_keeps_rising_when_its_counter_wraps():
    host = Host()
    host.collect("rapl", files=rapl("9000000"))
    energy = host.collect("rapl", files=rapl("2000000")).by("hpc_node_energy_joules_total", "zone")
    assert energy == {"package-0": 12, "package-0/dram": 1}
    assert (
        host.collect("rapl", files=rapl("1000000", uptime=20)).value("hpc_node_energy_joules_total", zone="package-0")
        == 1
    )
    assert set(collect("rapl", files=rapl(None)).hidden) == {"cpu_energy"}


@pytest.mark.parametrize(("node_time", "offset"), [(NOW - 0.05, 0), (NOW + 30, 30), (NOW - 30.1, -30)])
def test_the_polls_own_delay_is_no_clock_offset(node_time, offset):
    scrape = collect("clock", files={"/proc/stat": "cpu 1\nbtime 17\n"}, output=f"{node_time}\n")
    assert (scrape.value("hpc_node_clock_offset_seconds"), scrape.value("hpc_node_boot_timestamp_seconds")) == (
        offset,
        17,
    )


def poll_strays(host, second, *, stray_ticks, job_seconds):
    """Give the strays at a poll, and whether it searched."""
    processes = (
        process(50, "hog", ticks=stray_ticks, uid=7) | process(60, ticks=job_seconds * 100) | process(70, ticks=500)
    )
    user_ticks = stray_ticks + job_seconds * 100
    files = processes | {"/proc/stat": f"cpu  {user_ticks} 0 5\n", "/proc/uptime": f"{second} 0\n"}
    host.context.jobs, searches = JobsOnNode({60: 1}, {1: job_seconds}), []
    listing = "".join(text for path, text in processes.items() if path.endswith("/stat"))
    scrape = host.collect("strays", files=files, output=lambda command: searches.append(command) or listing)
    return [(s.labels["name"], s.labels["uid"], s.value) for s in scrape.samples], bool(searches)


def test_a_node_whose_jobs_explain_its_load_is_never_searched():
    host = Host()
    assert [poll_strays(host, 10 * n, stray_ticks=0, job_seconds=40 * n) for n in range(1, 5)] == [([], False)] * 4


def test_a_busy_process_outside_the_jobs_is_found_followed_and_let_go():
    host, busy = Host(), [("hog", "7", 2.0)]
    seen = [poll_strays(host, 10 * n, stray_ticks=2000 * min(n, 5), job_seconds=40 * n) for n in range(1, 7)]
    assert seen == [([], False), ([], False), ([], True), (busy, False), (busy, False), ([], False)]


def test_a_jobs_time_in_the_kernel_hides_no_stray():
    host, searches = Host(), []
    for second in (10, 20, 30):
        reader = Process(60, "cat", 1, second, 0, 1, 0, user_seconds=0, virtual_bytes=0)
        host.context.jobs = JobsOnNode({60: 1}, {1: second}, {1: [reader]})
        files = {"/proc/stat": f"cpu  {100 * second} 0 {100 * second}\n", "/proc/uptime": f"{second} 0\n"}
        host.collect("strays", files=files, output=lambda command: searches.append(command) or "")
    assert len(searches) == 1


def perf_says(stderr, status=0):
    host = Host()
    host.context.jobs = JobsOnNode({10: 1}, {1: 0})
    host.collect("perf")
    return host.collect("perf", output=stderr if callable(stderr) else CommandResult(status, "", stderr))


def test_instructions_per_cycle_from_synthetic_counts():
    counts = "3000,,instructions:u,200,100.00,1.50,insn per cycle\n2000,,cycles:u,200,100.00,,\n"
    assert perf_says(counts).by("hpc_job_instructions_per_cycle", "job_id") == {"1": 1.5}
    assert set(perf_says("Error: Consider adjusting /proc/sys/kernel/perf_event_paranoid", 255).hidden) == {"job_perf"}
    with pytest.raises(NotApplicableError, match="no hardware counters"):
        perf_says("<not supported>,,instructions,0,100.00,,\n")


def test_the_real_perf_takes_the_command():
    perf, host = program("perf"), Host()
    with subprocess.Popen(["timeout", "30", "cat"], stdin=subprocess.PIPE) as job:
        host.context.jobs = JobsOnNode({job.pid: 1}, {1: 0})
        host.collect("perf")
        (command,) = host.collectors["perf"].request().commands
        said = subprocess.run([perf, *command.argv[1:]], capture_output=True, text=True).stderr
    assert ",instructions" in said or "perf_event_paranoid" in said


@pytest.mark.parametrize(("automounter", "delay"), [("/proc/sys/fs/binfmt_misc", 1), ("/home", 0)])
async def test_a_new_mount_may_wait_a_poll_but_is_never_unreadable(open_transport, write, tmp_path, automounter, delay):
    async def poll(*points):
        write("root/proc/mounts", f"a {automounter} autofs rw 0 0\n" + "".join(f"s {p} nfs rw 0 0\n" for p in points))
        reply = await transport.fetch(Request.combine([host.collectors["filesystems"].request()]))
        scrape = host.collect("filesystems", files=reply.files, mounts=reply.mounts)
        assert not scrape.select("hpc_filesystem_unreadable")
        return set(scrape.by("hpc_filesystem_size_bytes", "mountpoint"))

    for name in "ab":
        write(f"root/{name}/file", "")
    host, transport = Host(), open_transport("local", tmp_path / "root")
    assert [await poll("/a") for _ in range(3)] == [{"/a"}] * 3
    assert [await poll("/a", "/b") for _ in range(3)] == [{"/a"}] * delay + [{"/a", "/b"}] * (3 - delay)
    assert await poll("/b") == {"/b"}
