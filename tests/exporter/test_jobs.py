import pytest

from forewarn_exporter.collectors.base import NotApplicableError
from forewarn_exporter.collectors.jobs import JobsCollector
from tests.support.collectors import collect


def v1(slurm="slurm", limit=4000):
    job = f"{slurm}/uid_1000/job_42"
    return {
        f"/sys/fs/cgroup/memory/{job}/memory.stat": "cache 0\nactive_anon 0\ntotal_inactive_anon 700\n"
        "total_active_anon 200\ntotal_inactive_file 8000\ntotal_active_file 1000\ntotal_unevictable 100\n",
        f"/sys/fs/cgroup/memory/{job}/memory.limit_in_bytes": f"{limit}\n",
        f"/sys/fs/cgroup/cpuacct/{job}/cpuacct.usage": "2500000000\n",
    }


def v2(scope="slurmstepd.scope", limit=4000):
    job = f"/sys/fs/cgroup/system.slice/{scope}/job_42"
    return {
        f"{job}/memory.stat": "anon 600\nfile 9300\nshmem 300\ninactive_anon 700\nactive_anon 200\ninactive_file 8000\n"
        "active_file 1000\nunevictable 100\n",
        f"{job}/memory.max": f"{limit}\n",
        f"{job}/cpu.stat": "usage_usec 2500000\nuser_usec 2000000\n",
        f"/sys/fs/cgroup/system.slice/{scope}/system/cpu.stat": "usage_usec 1\n",
    }


@pytest.mark.parametrize("files", [v1(), v1("slurm_n1"), v2(), v2("n1_slurmstepd.scope")])
def test_every_layout_gives_the_same_job_without_its_page_cache(files):
    scrape = collect(JobsCollector, files=files)
    assert scrape.by("hpc_job_memory_bytes", "job_id", node="n1") == {"42": 1000}
    assert scrape.by("hpc_job_memory_limit_bytes", "job_id", node="n1") == {"42": 4000}
    assert scrape.by("hpc_job_cpu_seconds_total", "job_id", node="n1") == {"42": 2.5}


@pytest.mark.parametrize("files", [v1(limit=9223372036854771712), v2(limit="max")])
def test_no_limit_is_absent(files):
    scrape = collect(JobsCollector, files=files)
    assert scrape.value("hpc_job_memory_limit_bytes") is None
    assert scrape.value("hpc_job_memory_bytes") == 1000


def test_each_slurmd_of_a_host_is_its_own_node():
    scrape = collect(JobsCollector, files=v1("slurm_n1") | v1("slurm_gpu_2"), node="n1.cluster:2222")
    assert set(scrape.by("hpc_job_memory_bytes", "node")) == {"n1.cluster:2222", "gpu_2"}


def test_a_host_without_slurm_is_skipped():
    with pytest.raises(NotApplicableError):
        collect(JobsCollector, files={"/proc/loadavg": "0 0 0"})
