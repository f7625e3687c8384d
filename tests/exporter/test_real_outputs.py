"""Output captured on other sites and Slurm releases is read with no line dropped. CONTRIBUTING.md says where it is."""

import csv
import re
from collections import defaultdict

import pytest

from forewarn_common.slurm.values import parse_gres, parse_node_state
from forewarn_exporter.collectors import gpus
from forewarn_exporter.slurm.accounting import read_rows
from tests.support.collectors import Host, collect, slurm
from tests.support.processes import SHARED_DATA, lacking

FOLDER = SHARED_DATA / "real-outputs"

SQUEUE_COLUMNS = {
    "jobs": ("|", "JobID Account UserName Partition State - - tres-alloc"),
    "all": ("|", "Partition State - Reason UserName"),
    "wide": (
        "|#",
        "- - - JobID Name TimeLimit - - - State UserName - - - - NodeList - - StartTime SubmitTime EligibleTime - - - "
        "Partition Account QOS Reason tres-alloc",
    ),
}
SACCT_COLUMNS = (
    "JobID JobIDRaw User Account State Start End - - - - - - ExitCode - MaxRSS - - - - - - Submit - - TimelimitRaw - "
    "NodeList Partition AllocTRES - JobName"
)
SSHARE_HEADER = "Account|User|RawShares|NormShares|RawUsage|NormUsage|FairShare\n"


def outputs(pattern):
    """Give the name and text of each file that matches."""
    return {path.name: path.read_text() for path in FOLDER.glob(pattern)}.items() or lacking(
        f"no {pattern} in {FOLDER}"
    )


def test_scontrol():
    for name, text in outputs("scontrol/*"):
        scrape = collect("slurm_nodes", output=text)
        assert scrape.bad_lines == [], name
        for metric in ("state", "cpus", "memory_bytes"):
            assert len(scrape.select(f"hpc_slurm_node_{metric}")) == text.count("NodeName="), name
        assert len(scrape.select("hpc_slurm_node_reason_info")) == text.count(" Reason="), name
        assert len({s.labels["node"] for s in scrape.select("hpc_slurm_node_gpus")}) == text.count(" Gres=gpu"), name


def test_the_gres_and_states_that_sinfo_prints():
    for name, text in outputs("sinfo/*"):
        for word in text.split():
            if match := re.fullmatch(r"gpu:(?:[^:]+:)?(\d+)(?:\(.*\))?", word):
                assert sum(parse_gres(word).values()) == int(match[1]), name
            if match := re.fullmatch(r"(idle|mixed|down)([*~#-]?)", word):
                state, flags = parse_node_state(word)
                assert (state, len(flags)) == (match[1], len(match[2])), name


def test_squeue():
    for name, text in outputs("squeue/*"):
        delimiter, columns = SQUEUE_COLUMNS[name.partition("-")[0]]
        rows = [dict(zip(columns.split(), line.split(delimiter), strict=False)) for line in text.splitlines()]
        host = Host()
        scrape = host.collect("slurm_queue", output=slurm(*({"JobID": str(n)} | row for n, row in enumerate(rows))))
        assert (scrape.bad_lines, len(host.cluster.queue.latest)) == ([], len(rows)), name


def test_sacct():
    for name, text in outputs("sacct/*"):
        if name.startswith("cluster"):
            rows = [dict(zip(SACCT_COLUMNS.split(), line.split("|"), strict=False)) for line in text.splitlines()]
        else:
            delimiter = "|#" if "|#" in text else "|"
            header, _, body = text.partition("\n")
            columns, lines = header.split(delimiter), []
            for line in body.splitlines():  # A value may hold newlines.
                is_open = lines and lines[-1].count(delimiter) < len(columns) - 1
                lines.append(f"{lines.pop()}\n{line}" if is_open else line)
            rows = [dict(zip(columns, line.split(delimiter), strict=True)) for line in lines]
        jobs, bad = read_rows(rows)
        assert (bad, len(jobs)) == ([], sum("." not in row["JobIDRaw"] for row in rows)), name


def test_sdiag():
    for name, text in outputs("sdiag/*"):
        scrape = collect("slurm_scheduler", output=text)
        assert scrape.bad_lines == [], name
        assert len(scrape.select("hpc_slurm_rpcs_total") + scrape.select("hpc_slurm_user_rpcs_total")) == text.count(
            " count:", text.find("Remote")
        ), name
        assert set(scrape.by("hpc_slurm_scheduler_last_cycle_seconds", "scheduler")) == {"main", "backfill"}, name


def test_sshare():
    for name, text in outputs("sshare/*"):
        table = text if text.startswith("Account|") else SSHARE_HEADER + text
        scrape = collect("slurm_fair_share", output=table)
        associations = {tuple(line.strip().split("|")[:2]) for line in table.splitlines()[1:]}
        assert (scrape.bad_lines, len(scrape.select("hpc_slurm_fair_share_shares_ratio"))) == ([], len(associations)), (
            name
        )


def as_asked(text, fields):
    """Cut a capture of every field down to the columns that forewarn asks for. Drivers renamed one."""
    header, *rows = csv.reader(text.splitlines(), skipinitialspace=True)
    names = [column.partition(" [")[0].replace("clocks_event_", "clocks_throttle_") for column in header]
    return "".join(", ".join(row[names.index(field)] for field in fields) + "\n" for row in rows)


def test_nvidia_smi():
    for name, text in outputs("nvidia-smi/*query-gpu.csv"):
        (gpu,), bad = gpus.parse_gpus(as_asked(text, gpus.FIELDS))
        is_mig = "mig" in name
        assert (bad, bool(gpu.mig_enabled), gpu.number("utilization.gpu") is None) == ([], is_mig, is_mig), name
        fields = ("memory.used", "temperature.gpu", "power.draw", "ecc.errors.uncorrected.volatile.total")
        assert None not in (*map(gpu.number, fields), gpu.throttle_bits), name
    for name, text in outputs("nvidia-smi/*compute-apps.csv"):
        assert len(gpus.parse_processes(as_asked(text, ("gpu_bus_id", "pid")))) == len(text.splitlines()) - 1, name
    for name, text in outputs("nvidia-smi/*list.txt"):
        assert gpus.parse_mig_devices(text).total() == text.count("  MIG "), name


def test_the_health_of_sound_gpus():
    for name, text in outputs("nvidia-smi/*query-gpu.csv"):

        def answer(command, text=text):
            option, _, fields = command.argv[1].partition("=")
            return as_asked(text, fields.split(",")) if option == "--query-gpu" else ""

        scrape, rows = collect("gpu_health", output=answer), None if "mig" in name else 0
        assert (scrape.fault, scrape.bad_lines, scrape.value("hpc_gpu_driver_info")) == ("", [], 1), name
        assert scrape.by("hpc_gpu_recovery_action_info", "action") == {"none": 1}, name
        assert scrape.by("hpc_gpu_worn_banks", "spare_rows") == {"low": 0, "none": 0}, name
        metrics = ("repair_pending", "repair_failed", "sram_threshold_exceeded", "pcie_lanes", "retired_pages")
        assert [scrape.value(f"hpc_gpu_{metric}") for metric in metrics] == [rows, rows, 0, 16, None], name


@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_cgroups(version, tmp_path, write, open_transport):
    ((_, values),), contents = outputs(f"cgroup/{version}-values.txt"), defaultdict(str)
    for line in values.splitlines():
        path, _, value = line.partition(":")
        contents[path] += value + "\n"
    for path, text in contents.items():
        write(f"root/sys/fs/cgroup/{path}", text)
    host = Host()
    reply = await open_transport("local", tmp_path / "root").fetch(host.collectors["jobs"].request())
    scrape, measured = host.collect("jobs", files=reply.files), set(re.findall(r"job_(\d+)/memory\.stat:", values))
    assert scrape.bad_lines == []
    assert set(scrape.by("hpc_job_memory_bytes", "job_id")) == measured != set()
    assert measured <= set(scrape.by("hpc_job_cpu_seconds_total", "job_id"))
    assert any(scrape.by("hpc_job_processes", "job_id").values())


def test_the_folders_of_several_slurmd():
    ((_, listing),) = outputs("cgroup/multiple-slurmd-dirs.txt")
    folders = [line for line in listing.splitlines() if re.search(r"job_\d+/$", line)]
    scrape = collect("jobs", files={f"/sys/fs/cgroup/{folder}cpu.stat": "usage_usec 1\n" for folder in folders})
    expected = {re.search(r"(host\d|node\d).*job_(\d+)", folder).groups() for folder in folders}
    assert {(s.labels["node"], s.labels["job_id"]) for s in scrape.samples} == expected
