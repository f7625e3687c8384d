import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn_common.slurm.values import SEPARATOR, new_delimiter, split_rows
from forewarn_common.transport import CommandResult
from forewarn_exporter.replies import CollectorError
from tests.support.collectors import NOW, Host, collect, node_record, slurm

PENDING = {"State": "PENDING", "NodeList": "", "Reason": "Priority"}


def queue(*jobs, **options):
    return collect("slurm_queue", output=slurm(*jobs, **options))


def running(*jobs):
    return collect("slurm_running_jobs", output=slurm(*jobs))


def test_an_empty_queue_gives_zeros():
    host = Host()
    host.collect("slurm_nodes", output=node_record())
    scrape = host.collect("slurm_queue", output="")
    assert scrape.by("hpc_slurm_jobs", "state", partition="batch") == {"pending": 0, "running": 0}


@pytest.mark.parametrize("result", [CommandResult(1), CommandResult(None), CommandResult(0, "JOBID PARTITION\n")])
def test_a_failure_invents_no_zeros(result):
    with pytest.raises(CollectorError):
        collect("slurm_queue", output=result)


def test_each_array_task_counts_with_its_resources_in_each_partition_it_waits_in():
    scrape = queue(PENDING | {"ArrayTaskID": "1-100:3%2", "Partition": "batch,gpu"})
    assert scrape.by("hpc_slurm_jobs", "partition", state="pending") == {"batch": 34, "gpu": 34}
    assert scrape.by("hpc_slurm_user_jobs", "user") == {"ana": 34}
    assert scrape.by("hpc_slurm_account_cpus", "account") == {"lab": 68}
    assert scrape.by("hpc_slurm_qos_jobs", "qos", state="pending") == {"normal": 34}


def test_jobs_that_have_ended_are_not_in_the_queue():
    assert queue({"State": "FAILED"}).by("hpc_slurm_jobs", "state") == {"pending": 0, "running": 0}


@pytest.mark.parametrize(
    ("reason", "label"),
    [
        ("ReqNodeNotAvail, UnavailableNodes:n[2-9]", "ReqNodeNotAvail"),
        (
            "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
            "ReqNodeNotAvail",
        ),
        ("launch failed requeued held", "launch failed requeued held"),
    ],
)
def test_a_reason_loses_its_node_list(reason, label):
    assert queue(PENDING | {"Reason": reason}).by("hpc_slurm_pending_jobs", "reason") == {label: 1}


def test_the_oldest_wait_leaves_out_jobs_that_could_not_start():
    held = PENDING | {"JobID": "2", "EligibleTime": "5", "Reason": "JobHeldUser"}
    later = PENDING | {"JobID": "3", "EligibleTime": str(NOW + 500), "Partition": "gpu"}
    scrape = queue(PENDING, held, later, PENDING | {"JobID": "4", "EligibleTime": "N/A"})
    assert scrape.by("hpc_slurm_oldest_pending_seconds", "partition") == {"batch": 100, "gpu": 0}


def test_a_pending_job_has_no_start_and_no_series():
    host = Host()
    assert not host.collect("slurm_running_jobs", output=slurm(PENDING)).samples
    assert (host.cluster.queue.latest[0].start, host.cluster.queue.latest[0].end) == (None, None)


def test_a_running_job_has_what_tres_gives_it_in_all():
    scrape = running({"JobID": "42", "ArrayTaskID": "7", "tres-alloc": "cpu=2,mem=3000M,node=2,gres/gpu=1"})
    assert scrape.select("hpc_job_info")[0].labels == {
        "job_id": "42",
        "user": "ana",
        "account": "lab",
        "partition": "batch",
    }
    names = ("cpus", "memory_bytes", "nodes", "gpus", "start_timestamp_seconds", "time_limit_seconds")
    assert [scrape.value(f"hpc_slurm_job_{name}") for name in names] == [2, 3000 << 20, 2, 1, NOW - 50, 3600]


@pytest.mark.parametrize("limit", ["UNLIMITED", "NOT_SET", "INVALID", "Partition_Limit"])
def test_a_job_with_no_time_limit_is_kept(limit):
    scrape = running({"TimeLimit": limit})
    assert (scrape.value("hpc_job_info"), scrape.value("hpc_slurm_job_time_limit_seconds")) == (1, None)


def test_the_parts_of_a_heterogeneous_job_are_jobs_of_their_own():
    parts = [{"JobID": job_id, "ArrayJobID": job_id, "tres-alloc": f"cpu={job_id}"} for job_id in "45"]
    assert running(*parts).by("hpc_slurm_job_cpus", "job_id") == {"4": 4, "5": 5}


@pytest.mark.parametrize("name", ["a|b\nc", "\n2|RUNNING|", "caf\ufffd"])
def test_a_name_cannot_move_a_field(name):
    host = Host()
    scrape = host.collect("slurm_running_jobs", output=slurm({"Name": name}, {"JobID": "2"}))
    assert scrape.by("hpc_slurm_job_cpus", "job_id") == {"1": 2, "2": 2}
    assert host.cluster.running[1].name == name


def test_every_column_has_a_delimiter_and_hidden_partitions_are_asked_for():
    argv = Host().collectors["slurm_queue"].request().commands[0].argv
    assert "-a" in argv
    assert len({column.partition(":")[2] for column in argv[-1].split(",")} - {""}) == 1
    assert all(":" in column for column in argv[-1].split(","))


def test_a_bad_row_costs_only_itself():
    scrape = queue(PENDING | {"JobID": "2", "ArrayTaskID": "1,8,15,2..."}, {"JobID": "3"})
    assert scrape.by("hpc_slurm_jobs", "state") == {"pending": 0, "running": 1}
    assert len(scrape.bad_lines) == 1


def test_errors_beside_good_output_are_logged_once(caplog):
    host, stderr = Host(), "squeue: error: Invalid job format specification: Sluid\nsqueue: error: something else\n"
    for _ in range(2):
        assert (
            host.collect("slurm_queue", output=slurm({}, stderr=stderr)).value("hpc_slurm_jobs", state="running") == 1
        )
    assert caplog.messages == ["Slurm: squeue: error: something else"]


def test_the_oldest_jobs_are_kept_at_the_cap():
    host = Host(max_jobs=2)
    scrape = host.collect("slurm_running_jobs", output=slurm({"JobID": "10"}, {"JobID": "9"}, {"JobID": "11"}))
    assert set(scrape.by("hpc_job_info", "job_id")) == {"9", "10"}
    assert host.dropped == {"job_cap": len(scrape.samples) / 2}


@given(st.lists(st.tuples(st.integers(0).map(str), st.text("|\n a"), st.text("|\n a"))), st.booleans())
def test_users_text_cannot_move_a_field(rows, has_warning):
    delimiter, warning = new_delimiter(), ["a warning"] * has_warning
    output = "".join(f"{line}\n" for line in warning + ["".join(field + delimiter for field in row) for row in rows])
    found = [row.strip("\n") if SEPARATOR not in row else row for row in split_rows(output, delimiter, 3)]
    assert found == warning + [SEPARATOR.join(row) for row in rows]


@pytest.mark.parametrize(
    ("printed", "expected"),
    [("3:0", (3, 0)), ("0:9", (0, 9)), ("0:125", (0, 125)), ("768", (3, 0)), ("9", (0, 9)), ("N/A", (None, None))],
)
def test_an_exit_code_is_read_as_any_release_prints_it(printed, expected):
    host = Host()
    host.collect("slurm_queue", output=slurm({"State": "FAILED", "exit_code": printed}))
    assert [(job.exit_code, job.signal) for job in host.cluster.queue.latest] == [expected]


def test_a_component_knows_its_heterogeneous_job():
    host = Host()
    host.collect("slurm_queue", output=slurm({"JobID": "5", "HetJobID": "4", "HetJobOffset": "1"}, {}))
    assert [(job.het_job_id, job.het_job_offset) for job in host.cluster.queue.latest] == [(4, 1), (None, None)]


def test_the_feed_tells_when_a_job_is_suspended_and_for_how_long():
    host, times = Host(), {"StartTime": "1700000000", "TimeLimit": "1:00:00"}
    for state, end in (("RUNNING", "1700003600"), ("SUSPENDED", "1700003600"), ("RUNNING", "1700004500")):
        host.collect("slurm_events", output=slurm(times | {"State": state, "EndTime": end}))
    updates = [event.job for event in host.cluster.tracker.log.after(0, 9).events if event.kind == "update"]
    assert [(job.state, job.suspended) for job in updates] == [("SUSPENDED", None), ("RUNNING", 900)]
