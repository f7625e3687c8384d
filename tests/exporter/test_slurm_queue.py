import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn_common.transport import CommandResult
from forewarn_exporter.collectors import slurm_queue
from forewarn_exporter.collectors.base import CollectorError
from forewarn_exporter.collectors.records import new_delimiter, split_records
from forewarn_exporter.inventory import Inventory
from tests.support.collectors import collect

DEFAULTS = {
    "JobID": "1",
    "ArrayTaskID": "N/A",
    "State": "RUNNING",
    "Partition": "batch",
    "UserName": "ana",
    "Account": "lab",
}


def queue(*jobs, stderr="", **options):
    def squeue(command):
        columns = [column.split(":") for column in command.argv[-1].split(",")]
        rows = ("".join((DEFAULTS | job)[field] + end for field, end in columns) + "\n" for job in jobs)
        return CommandResult(0, "".join(rows), stderr)

    return collect(slurm_queue.SlurmQueueCollector, output=squeue, **options)


def test_an_empty_queue_gives_zeros():
    scrape = queue(inventory=Inventory(partitions={"batch"}))
    assert scrape.by("hpc_slurm_jobs", "state", partition="batch") == {"pending": 0, "running": 0}


def test_each_array_task_counts_in_each_partition_it_waits_in():
    scrape = queue({"State": "PENDING", "ArrayTaskID": "1-100:3%2", "Partition": "batch,gpu"})
    assert scrape.by("hpc_slurm_jobs", "partition", state="pending") == {"batch": 34, "gpu": 34}
    assert not scrape.select("hpc_job_info")


def test_a_running_job_says_whose_it_is():
    scrape = queue({"JobID": "42", "ArrayTaskID": "7"}, stderr="squeue: error: something harmless")
    (info,) = scrape.select("hpc_job_info")
    assert info.labels == {"job_id": "42", "user": "ana", "account": "lab", "partition": "batch"}
    assert scrape.value("hpc_slurm_jobs", state="running") == 1


def test_a_bad_row_costs_only_itself():
    scrape = queue({"JobID": "2", "State": "PENDING", "ArrayTaskID": "1,8,15,2..."}, {"JobID": "3"})
    assert set(scrape.by("hpc_job_info", "job_id")) == {"3"}
    assert len(scrape.bad_lines) == 1


def test_output_that_is_not_the_table_is_a_failure():
    with pytest.raises(CollectorError, match="no job that could be read"):
        collect(slurm_queue.SlurmQueueCollector, output="JOBID PARTITION NAME\n")


def test_the_oldest_jobs_are_kept_at_the_cap(monkeypatch):
    monkeypatch.setattr(slurm_queue, "MAX_RUNNING_JOBS", 2)
    scrape = queue({"JobID": "10"}, {"JobID": "9"}, {"JobID": "11"})
    assert set(scrape.by("hpc_job_info", "job_id")) == {"9", "10"}
    assert scrape.value("hpc_slurm_jobs", state="running") == 3


@given(st.lists(st.tuples(st.integers(0).map(str), st.text("|\n a"), st.text())))
def test_users_text_cannot_move_a_field(rows):
    delimiter = new_delimiter()
    output = "".join("".join(field + delimiter for field in row) + "\n" for row in rows)
    assert list(split_records(output, delimiter, 3)) == [list(row) for row in rows]
