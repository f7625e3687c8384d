"""A job's bytes and GPU use, from its steps' TRESUsage columns, live and imported."""

import pytest

from forewarn_alerting.jobs.importing.attempts import LenientReader
from forewarn_alerting.jobs.importing.rows import Line, read_rows
from forewarn_exporter.slurm.accounting import SacctQuery
from tests.exporter.sacct import sacct_rows

MIB, GIB = 1 << 20, 1 << 30
JOB = {"JobIDRaw": "7", "User": "ana", "State": "COMPLETED", "Submit": "100", "Start": "1000", "End": "2000"}
UNKNOWN = (None, None, None, None)


def step(name, read="2G", written="1G", gpus="", start=1000, end=2000):
    usage = {
        "TRESUsageInTot": f"cpu=1-00:00:57,energy=0,fs/disk={read}{gpus},mem=77460K,pages=59,vmem=0",
        "TRESUsageOutTot": f"energy=0,fs/disk={written}",
    }
    return JOB | {"JobIDRaw": f"7.{name}", "Start": str(start), "End": str(end)} | (usage if read else {})


def live(*rows):
    query = SacctQuery()
    (job,), bad = query.parse(sacct_rows(query.command, *rows))
    assert not bad
    return job


def imported(*rows, delimiter="|", quote=""):
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = [names, *([row.get(name, "") for name in names] for row in rows)]
    lines = (Line(n, delimiter.join(f"{quote}{cell}{quote}" for cell in cells)) for n, cells in enumerate(table, 1))

    def reject(line, error):
        pytest.fail(f"{line}: {error}")

    ((_, job),) = LenientReader().read(read_rows(lines, None, reject), reject)
    return job


def from_a_spreadsheet(*rows):
    return imported(*rows, delimiter=",", quote='"')


def usage(job):
    return job.read_bytes, job.written_bytes, job.gpu_busy_seconds, job.gpu_memory_bytes


CASES = {
    "every step adds its own": (
        [step("batch", "4096", "1K"), step("extern", "2012", "1"), step(0), step(1, "512M", "0.50G")],
        (2 * GIB + 512 * MIB + 6108, GIB + 512 * MIB + 1025, None, None),
    ),
    "in every unit": ([step("batch", "1.50T", "2097152k")], (1536 * GIB, 2 * GIB, None, None)),
    "nothing written is zero": ([step("batch", "9000", "0")], (9000, 0, None, None)),
    "a site that gathers nothing": ([step("batch", None), step(0, None)], UNKNOWN),
    "a step that was lost with its node": ([step("batch"), step(0), step(1, None, start=1500)], UNKNOWN),
    "a step that is missing": ([step("batch"), step(1)], UNKNOWN),
    "steps that ended before a sample": (
        [step("batch"), *(step(n, "9210", "1", start=1000 + 20 * n, end=1020 + 20 * n) for n in range(9))],
        UNKNOWN,
    ),
    "one brief step beside the work": (
        [step(0, "0", "1", end=1001), step(1)],
        (2 * GIB, GIB + 1, None, None),
    ),
    "Slurm's mark for no value": ([step("batch", written=str(2**64 - 2))], (2 * GIB, None, None, None)),
    "a value that cannot be read": ([step("batch", written="1.2.3")], (2 * GIB, None, None, None)),
    "GPUs by each step's time": (
        [
            step("batch", gpus=",gres/gpumem=0,gres/gpuutil=0"),
            step(0, gpus=",gres/gpumem=2048M,gres/gpuutil=375", end=1200),
            step(1, gpus=",gres/gpumem=1G,gres/gpuutil=50", start=1200),
        ],
        (6 * GIB, 3 * GIB, 3.75 * 200 + 0.5 * 800, 2 * GIB),
    ),
    "GPUs that Slurm cannot measure": (
        [step("batch", gpus=",gres/gpumem=0,gres/gpuutil=0")],
        (2 * GIB, GIB, None, None),
    ),
}


@pytest.mark.parametrize("read", [live, imported, from_a_spreadsheet])
@pytest.mark.parametrize(("steps", "expected"), CASES.values(), ids=CASES)
def test_steps_add_up(read, steps, expected):
    assert usage(read(JOB, *steps)) == expected


@pytest.mark.parametrize("steps", [[], [step("batch")]])
def test_usage_on_the_job_s_own_row_counts_once(steps):
    assert usage(imported(step("") | JOB, *steps)) == (2 * GIB, GIB, None, None)
