"""Reading sacct."""

import time

import pytest

from forewarn_common.slurm.values import count_array_tasks
from forewarn_common.transport import CommandResult
from forewarn_exporter.slurm.accounting import MAX_SPAN, EndedJobsQuery
from tests.exporter.sacct import sacct_rows
from tests.support.collectors import Host


def sacct(*rows):
    query = EndedJobsQuery(0, 200)
    return query.parse(sacct_rows(query.command, *rows))


def test_steps_are_part_of_their_job_and_give_its_memory():
    steps = [
        {"JobIDRaw": f"7.{step}", "User": "", "MaxRSS": rss} for step, rss in (("batch", "3104K"), (0, ""), (1, "0"))
    ]
    (job, short), bad = sacct({"JobIDRaw": "7", "TotalCPU": "22:53.824", "ExitCode": "0:9"}, *steps, {"JobIDRaw": "8"})
    assert (job.job_id, job.user, job.max_rss_bytes, job.cpu_seconds, job.signal) == (7, "ana", 3178496, 1373.824, 9)
    assert (short.max_rss_bytes, bad) == (None, [])


def test_run_time_components_and_steps_side_by_side():
    steps = [{"JobIDRaw": f"8.{step}", "MaxRSS": "1G", "NTasks": "2"} for step in (0, 1)]
    (job,), _ = sacct({"JobIDRaw": "8", "JobID": "7+1", "Elapsed": "00:00:04"}, *steps)
    assert (job.run_time, job.het_job_id, job.het_job_offset, job.most_steps) == (4, 7, 1, 2)
    assert (job.max_rss_bytes, job.step_rss_bytes, job.total_rss_bytes) == (1 << 30, 2 << 30, 4 << 30)


@pytest.mark.parametrize("state", ["REQUEUED", "RESIZING"])
def test_each_attempt_is_a_job_with_its_own_submit_time(state):
    jobs, _ = sacct({"JobIDRaw": "7", "State": state}, {"JobIDRaw": "7", "Submit": "121", "End": "130"})
    assert [(job.job_id, job.submit, job.state) for job in jobs] == [(7, 100, state), (7, 121, "COMPLETED")]


@pytest.mark.parametrize("start", ["None", "120"])
def test_tasks_cancelled_in_the_queue_never_ran(start):
    row = {
        "JobIDRaw": "18",
        "JobID": "18_[0-5]",
        "State": "CANCELLED by 5001",
        "Start": start,
        "NodeList": "None assigned",
    }
    (job,), _ = sacct(row)
    assert (job.state, job.start, job.end, job.nodes, count_array_tasks(job.array_tasks)) == (
        "CANCELLED",
        None,
        120,
        "",
        6,
    )


def test_a_bad_row_costs_only_itself():
    jobs, bad = sacct({"JobIDRaw": "1", "Submit": "soon"}, {"JobIDRaw": "2", "JobName": "\na|b\n"})
    assert ([job.name for job in jobs], len(bad)) == (["\na|b\n"], 1)


def test_one_query_covers_a_bounded_span():
    assert EndedJobsQuery(1000, 1e9).end == 1000 + MAX_SPAN


def test_the_stand_in_record_of_a_short_job_waits_for_the_real_one():
    assert sacct({"JobIDRaw": "1", "JobName": "allocation", "Partition": ""}) == ([], [])


@pytest.mark.parametrize("failures", [0, 1])
def test_a_job_that_began_before_the_span_ends_at_once_and_has_its_usage_looked_up_once(failures):
    host, lookups = Host(), []
    job = {"JobIDRaw": "7", "End": str(int(time.time()))}

    def answer(command):
        if "-j" not in command.argv:
            return sacct_rows(command, job | {"TotalCPU": "00:01"})
        lookups.append(command.argv[4])
        whole = sacct_rows(command, job | {"TotalCPU": "09:00"}, {"JobIDRaw": "8", "JobID": "7_1"})
        return CommandResult(None) if len(lookups) <= failures else whole

    for _ in range(4):
        host.collect("slurm_accounting", output=answer)
    ends = [event for event in host.cluster.tracker.log.after(0, 9).events if event.kind == "end"]
    assert [(e.job.job_id, e.job.cpu_seconds, e.accounted) for e in ends] == [(7, None, False), (7, 540, True)]
    assert lookups == ["7"] * (1 + failures)


@pytest.mark.parametrize(
    ("state", "uid", "expected"),
    [
        ("CANCELLED by 5001", "5001", ("5001", "owner")),
        ("CANCELLED by 5002", "5001", ("5002", "other")),
        ("CANCELLED by 0", "5001", ("0", "root")),
        ("CANCELLED by 5001", "", ("5001", None)),
        ("CANCELLED", "5001", (None, None)),
    ],
)
def test_who_cancelled(state, uid, expected):
    (job,), _ = sacct({"JobIDRaw": "7", "State": state, "UID": uid})
    assert (job.state, job.cancelled_by, job.canceller) == ("CANCELLED", *expected)


def test_the_failed_node_is_asked_for_only_where_sacct_has_it():
    def polls(is_new):
        host, asked = Host(), []

        def answer(command):
            asked.append("FailedNode" in command.argv[-1])
            if asked[-1] and not is_new:
                return CommandResult(1, "", 'sacct: error: Invalid field requested: "FailedNode"')
            now = str(int(time.time()))
            return sacct_rows(command, {"JobIDRaw": "7", "Start": now, "End": now, "FailedNode": "n2"})

        for _ in range(3):
            host.collect("slurm_accounting", output=answer)
        return asked, host.cluster.tracker.log.after(0, 99).events[-1].job.failed_node

    assert polls(False) == ([False, True, False, False], None)
    assert polls(True) == ([False, True, True, True], "n2")


def test_a_bad_row_is_reported_without_its_folder_and_command():
    _, (line,) = sacct({"JobIDRaw": "1", "Submit": "soon", "WorkDir": "/private", "SubmitLine": "sbatch private.sh"})
    assert "soon" in line
    assert "private" not in line
