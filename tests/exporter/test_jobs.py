from types import SimpleNamespace

import pytest

from forewarn_exporter.collectors import base
from forewarn_exporter.replies import NotApplicableError
from tests.support.collectors import NOW, Host, collect, node_record, process, slurm

LOCAL_ONLY = {"/proc/1/comm": "init\n", "/proc/mounts": "/dev/a / xfs rw 0 0\n"}
WITH_NFS = LOCAL_ONLY | {"/proc/mounts": "/dev/a / xfs rw 0 0\ns:/h /home nfs rw 0 0\n"}


def v1(slurm="slurm", limit=4000):
    job = f"{slurm}/uid_1000/job_42"
    return {
        f"/sys/fs/cgroup/memory/{job}/memory.stat": "cache 0\nactive_anon 0\ntotal_inactive_anon 700\n"
        "total_active_anon 200\ntotal_inactive_file 8000\ntotal_active_file 1000\ntotal_unevictable 100\n",
        f"/sys/fs/cgroup/memory/{job}/memory.limit_in_bytes": f"{limit}\n",
        f"/sys/fs/cgroup/memory/{job}/step_0/task_0/memory.oom_control": "oom_kill_disable 0\noom_kill 2\n",
        f"/sys/fs/cgroup/cpuacct/{job}/cpuacct.usage": "2500000000\n",
    }


def v2(scope="slurmstepd.scope", limit=4000, name="job_42", **more):
    files = {
        "memory.stat": "anon 600\nfile 9300\nshmem 300\nfile_dirty 50\ninactive_anon 700\nactive_anon 200\n"
        "inactive_file 8000\nactive_file 1000\nunevictable 100\n",
        "memory.max": f"{limit}\n",
        "memory.events": "oom 1\noom_kill 2\n",
        "cpu.stat": "usage_usec 2500000\nuser_usec 2000000\n",
        "step_0/user/task_0/cgroup.procs": more.get("pids", ""),
        "io.stat": more.get("io", ""),
    }
    folder = f"/sys/fs/cgroup/{more.get('slice', 'system.slice')}/{scope}"
    return {f"{folder}/{name}/{file}": text for file, text in files.items()} | {
        f"{folder}/system/cpu.stat": "usage_usec 1"
    }


@pytest.mark.parametrize("files", [v1(), v1("slurm_n1"), v2(), v2("n1_slurmstepd.scope"), v2(slice="hpc.slice")])
def test_every_layout_gives_the_same_job_though_it_has_no_process(files):
    scrape = collect("jobs", files=files)
    assert {s.name: s.value for s in scrape.samples} == {
        "hpc_job_memory_bytes": 1000,
        "hpc_job_memory_limit_bytes": 4000,
        "hpc_job_cpu_seconds_total": 2.5,
        "hpc_job_oom_kills_total": 2,
        "hpc_job_processes": 0,
    }
    assert {(s.labels["job_id"], s.labels["node"]) for s in scrape.samples} == {("42", "n1")}


def test_a_sluid_is_looked_up_in_the_queue():
    host, files = Host(), v2(name="s8G5M22WGXB100")
    assert not host.collect("jobs", files=files).samples
    host.collect("slurm_queue", output=slurm({"JobID": "77", "Sluid": "s8G5M22WGXB100"}))
    assert host.collect("jobs", files=files).by("hpc_job_memory_bytes", "job_id") == {"77": 1000}


@pytest.mark.parametrize("files", [v1(limit=9223372036854771712), v2(limit="max")])
def test_no_limit_is_absent(files):
    scrape = collect("jobs", files=files)
    assert (scrape.value("hpc_job_memory_limit_bytes"), scrape.value("hpc_job_memory_bytes")) == (None, 1000)


def test_each_slurmd_of_a_host_is_its_own_node():
    scrape = Host("n1.cluster:2222").collect("jobs", files=v1("slurm_n1") | v1("slurm_gpu_2"))
    assert set(scrape.by("hpc_job_memory_bytes", "node")) == {"n1.cluster:2222", "gpu_2"}


def test_a_host_without_slurm_is_skipped():
    with pytest.raises(NotApplicableError):
        collect("jobs", files=LOCAL_ONLY)


def test_kills_are_remembered_after_their_step_has_gone():
    host = Host()
    host.collect("jobs", files=v1())
    later = {path: text for path, text in v1().items() if "step_0" not in path}
    assert host.collect("jobs", files=later).value("hpc_job_oom_kills_total") == 2


def test_processes_are_found_in_the_leaves_and_their_names_are_only_text():
    files = v2(pids="10\n11\n") | process(10, "a) R 1\n(b", threads=4, io=(5, 6, 7)) | process(11, io=(10, 20, 30))
    scrape = collect("jobs", files=files | LOCAL_ONLY)
    assert [scrape.value(f"hpc_job_{name}") for name in ("processes", "threads", "open_files")] == [2, 5, 6]
    assert scrape.value("hpc_job_virtual_memory_bytes") == 18
    assert scrape.by("hpc_job_io_bytes_total", "direction") == {"read": 15, "write": 26}
    assert scrape.by("hpc_job_stored_bytes_total", "storage") == {"local": 37, "network": 0}


def test_io_is_neither_lost_nor_counted_twice_as_processes_end():
    host = Host()

    def read(*processes):
        files = v2(pids="".join(f"{pid}\n" for pid, _, _ in processes))
        for pid, parent, count in processes:
            files |= process(pid, parent=parent, io=(count, 0, 0))
        return host.collect("jobs", files=files).value("hpc_job_io_bytes_total", direction="read")

    assert read((10, 5, 1), (11, 10, 100), (20, 6, 1000)) == 1101
    assert read((10, 5, 101), (20, 6, 1000)) == 1101, "10 has waited for 11, and has its count"
    assert read((10, 5, 103)) == 1103, "20 was another step's first process"


@pytest.mark.parametrize(
    ("io", "expected"),
    [("", {}), ("253:0 rbytes=1 wbytes=300 rios=1\n8:0 rbytes=1 wbytes=300 rios=1\n", {"local": 300, "network": 650})],
)
def test_writes_are_split_only_where_the_kernel_counts_local_ones(io, expected):
    files = WITH_NFS | v2(pids="10\n", io=io) | process(10, io=(0, 0, 1000))
    assert collect("jobs", files=files).by("hpc_job_stored_bytes_total", "storage") == expected


def test_what_the_account_may_not_read_is_absent_and_reported():
    scrape = collect("jobs", files=LOCAL_ONLY | v2(pids="10\n") | process(10))
    assert (set(scrape.hidden), scrape.value("hpc_job_threads")) == ({"job_io"}, 1)
    assert not scrape.select("hpc_job_io_bytes_total") + scrape.select("hpc_job_open_files")

    scrape = collect("jobs", files={"/proc/mounts": "proc /proc proc hidepid=2 0 0\n"} | v2(pids="10\n"))
    assert (set(scrape.hidden), scrape.value("hpc_job_processes")) == ({"processes"}, 1)


def test_a_process_that_hangs_its_reader_costs_only_the_counts_of_processes():
    scrape = collect("jobs", files=v2(), late=frozenset({"processes"}))
    assert "did not answer" in scrape.fault
    assert (scrape.value("hpc_job_memory_bytes"), scrape.value("hpc_job_processes")) == (1000, None)


def step(pid, job_id, uid=0):
    return process(pid, "slurmstepd", ticks=10, uid=uid) | {f"/proc/{pid}/cmdline": f"slurmstepd: [{job_id}.batch]\0\n"}


def test_without_cgroups_a_job_is_what_descends_from_its_daemons():
    host = Host()
    jobs = {"JobID": "7", "tres-alloc": "mem=2G,node=2", "NodeList": "n[1-2]"}, {"JobID": "8", "NodeList": "n2"}
    host.collect("slurm_partitions", output=slurm(*jobs, nodes=node_record()))
    files = step(5, 7) | process(10, parent=5, ticks=100, children_ticks=40, kib=1) | process(11, parent=10, kib=2)
    scrape = host.collect("jobs", files=files | step(6, 8) | step(30, 9, uid=1000) | process(31, parent=30))
    assert scrape.by("hpc_job_cpu_seconds_total", "job_id") == {"7": 1.5}, "8 runs elsewhere, and 9 is a user's fake"
    assert [scrape.value(f"hpc_job_{name}") for name in ("memory_bytes", "memory_limit_bytes", "processes")] == [
        3072,
        1 << 30,
        2,
    ]


def test_jobs_over_the_cap_are_counted():
    host = Host(max_jobs=1)
    scrape = host.collect("jobs", files=v2(name="job_100") | v2(name="job_99"))
    assert set(scrape.by("hpc_job_memory_bytes", "job_id")) == {"99"}
    assert host.dropped == {"job_cap": 5}


async def test_a_job_that_squeue_does_not_show_is_named_by_its_daemon(open_transport, write, tmp_path):
    """The layout is that of Slurm 26.05 with CgroupSlice=hpc.slice."""

    async def poll():
        reply = await transport.fetch(host.collectors["jobs"].request())
        return host.collect("jobs", files=reply.files).by("hpc_job_processes", "job_id")

    def start(sluid, job_id, daemon):
        files = v2(name=sluid, pids=f"{daemon + 1}\n", slice="hpc.slice") | step(daemon, job_id) | process(daemon + 1)
        files[f"/sys/fs/cgroup/hpc.slice/slurmstepd.scope/{sluid}/step_0/slurm/cgroup.procs"] = f"{daemon}\n"
        files |= {f"/proc/{daemon}/comm": "slurmstepd\n", "/proc/1/task/1/children": "10 20 "}
        for path, text in (files | LOCAL_ONLY).items():
            write(f"root{path}", text)

    start("s6P5MB75M2DE00", 1, daemon=10)
    host, transport = Host(), open_transport("local", tmp_path / "root")
    assert [await poll(), await poll()] == [{"1": 1}] * 2
    start("s6P5MB75M2K700", 2, daemon=20)
    assert (await poll(), host.context.jobs.has(21), host.context.jobs.has(22)) == ({"1": 1}, True, False)
    assert [await poll(), await poll()] == [{"1": 1, "2": 1}] * 2
    assert not host.collectors["jobs"].request().processes.daemon, "titles are read only while one is needed"


def test_the_device_mapper_is_known_by_its_name_and_not_its_number():
    devices = "Character devices:\n253 md\n\nBlock devices:\n  8 sd\n253 virtblk\n254 device-mapper\n"
    io = "".join(f"{major}:0 rbytes=1 wbytes={size}\n" for major, size in ((254, 300), (253, 300), (8, 20)))
    files = WITH_NFS | v2(pids="10\n", io=io) | process(10, io=(0, 0, 1000)) | {"/proc/devices": devices}
    assert collect("jobs", files=files).value("hpc_job_stored_bytes_total", storage="local") == 320


def test_an_automount_that_comes_and_goes_makes_no_count_of_writes_fall():
    def poll(mounts, stored):
        files = mounts | v2(pids="10\n", io="8:0 rbytes=1 wbytes=300\n") | process(10, io=(0, 0, stored))
        return tuple(host.collect("jobs", files=files).by("hpc_job_stored_bytes_total", "storage").values())

    host = Host()
    assert [poll(LOCAL_ONLY, 350), poll(WITH_NFS, 1000), poll(LOCAL_ONLY, 1000)] == [(350, 0), (350, 650), (350, 650)]


def test_a_job_s_own_stalls_come_from_its_cgroup():
    folder = "/sys/fs/cgroup/system.slice/slurmstepd.scope/job_42"
    line = "{} avg10=0.18 avg60=0.03 avg300=0.00 total={}\n".format
    files = {
        f"{folder}/{name}.pressure": line("some", total) + line("full", 7)
        for name, total in (("io", 2500000), ("cpu", 0))
    }
    assert collect("jobs", files=v2() | files).by("hpc_job_pressure_seconds_total", "resource") == {"io": 2.5, "cpu": 0}


def written(sectors, to_nfs, points=("/home",)):
    """A node's counters. Its disk is under the device mapper, and all its NFS mounts are of one export."""
    disks = (f" 8 0 {name} 1 0 8 0 1 0 {sectors} 0 0 0 0\n" for name in ("sda", "sda1", "dm-0"))
    mounts = (
        f"device s:/h mounted on {p} with fstype nfs4 statvers=1.1\n\tbytes:\t0 0 0 0 9 {to_nfs} 0 0\n" for p in points
    )
    return WITH_NFS | {
        "/proc/diskstats": "".join(disks),
        "/proc/self/mountstats": "".join(mounts),
        "/proc/self/mountinfo": "".join(f"30 1 0:52 / {p} rw shared:7 - nfs4 s:/h rw\n" for p in points),
    }


class Unprivileged:
    """Polls a node with job 42, whose processes' I/O may not be read. It has seen the job once."""

    def __init__(self):
        self.host, self.now = Host(), NOW
        assert self.poll(written(0, 0)) == {}

    def poll(self, files, after=30):
        self.now += after
        self.scrape = self.host.collect("jobs", files=v2(pids="10\n") | process(10) | files, now=self.now)
        return self.scrape.by("hpc_job_stored_bytes_total", "storage")


def test_a_node_s_writes_are_a_job_s_only_between_polls_at_which_it_was_alone():
    poll, other = Unprivileged().poll, v2(name="job_43")
    assert poll(written(100, 5000)) == {"local": 0, "network": 0}
    assert poll(written(102, 5700, points=("/home", "/bound"))) == {"local": 1024, "network": 700}
    assert poll(written(200, 9000) | other) == poll(written(300, 10_000)) == {}
    assert poll(written(400, 11_000)) == {"local": 1024, "network": 700}
    assert poll(written(400, 11_001)) == {"local": 1024, "network": 701}
    assert poll(written(900, 99_000), after=3600) == {"local": 1024, "network": 701}, "other jobs may have run"
    assert poll(written(900, 99_000) | v2(name="s8G5M22WGXB100")) == {}, "a job with no id yet is a job too"


def test_local_writes_are_those_of_slurm_s_scope_where_it_counts_them():
    def scope(size):
        return {"/sys/fs/cgroup/system.slice/slurmstepd.scope/io.stat": f"8:0 rbytes=1 wbytes={size}\n"}

    poll = Unprivileged().poll
    poll(written(0, 0) | scope(1000))
    assert poll(written(9999, 0) | scope(1300)) == {"local": 300, "network": 0}


@pytest.mark.parametrize(
    ("mount", "stats", "network", "is_hidden"),
    [
        ("lustre rw", "/sys/kernel/debug/lustre/llite/fs-ffff01/stats", 8392, False),
        ("lustre rw", "/proc/fs/lustre/llite/fs-ffff01/stats", 8392, False),
        ("lustre rw", "/elsewhere", None, True),
        ("gpfs rw", "/elsewhere", None, False),
        ("gpfs ro", "/elsewhere", 200, False),
    ],
)
def test_network_writes_are_unknown_unless_every_file_system_counts_them(mount, stats, network, is_hidden):
    node, mounts = Unprivileged(), {"/proc/mounts": f"{WITH_NFS['/proc/mounts']}fs /scratch {mount} 0 0\n"}
    before = "snapshot_time             1700000000.1 secs.nsecs\nread_bytes                1 samples [bytes] 9 9 9 81\n"
    node.poll(written(0, 0) | mounts | {stats: before})
    after = f"{before}write_bytes               2 samples [bytes] 4096 4096 8192 33554432\n"
    found = node.poll(written(1, 200) | mounts | {stats: after})
    assert (found["local"], found.get("network"), "lustre_io" in node.scrape.hidden) == (512, network, is_hidden)


def test_open_files_are_counted_for_a_new_job_and_then_every_slow_interval(monkeypatch):
    def poll(*jobs, count):
        files = dict(LOCAL_ONLY)
        is_asked = "fd" in host.collectors["jobs"].request().processes.files
        for job in jobs:
            files |= v2(name=f"job_{job}", pids=f"{job}\n") | process(job, io=(0, 0, 0))
            files[f"/proc/{job}/fd"] = f"{count}\n"
        scrape = host.collect("jobs", files={p: text for p, text in files.items() if is_asked or p[-3:] != "/fd"})
        assert not scrape.hidden
        return scrape.by("hpc_job_open_files", "job_id")

    host, clock = Host(), SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(base, "time", clock)
    assert [poll(10, count=1), poll(10, count=2)] == [{"10": 1}] * 2
    assert [poll(10, 20, count=3), poll(10, 20, count=4)] == [{"10": 1}, {"10": 4, "20": 4}]
    clock.monotonic = lambda: host.context.settings.slow_interval
    assert poll(10, 20, count=5) == {"10": 5, "20": 5}
