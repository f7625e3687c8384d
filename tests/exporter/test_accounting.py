"""Reading sacct."""

import pytest

from forewarn_common.slurm_values import count_array_tasks
from forewarn_exporter.slurm.accounting import FIELDS, MAX_SPAN, EndedJobsQuery

DEFAULTS = {"State": "COMPLETED", "Submit": "100", "Start": "110", "End": "120", "NodeList": "n1", "User": "ana"}
DEFAULTS["Partition"] = "batch"


def sacct(*rows):
    query = EndedJobsQuery(0, 200)
    delimiter = next(a for a in query.command.argv if a.startswith("--delimiter=")).partition("=")[2]
    full = [{"JobID": row["JobIDRaw"]} | DEFAULTS | row for row in rows]
    return query.parse("".join("".join(row.get(field, "") + delimiter for field in FIELDS) + "\n" for row in full))


def test_steps_are_part_of_their_job_and_give_its_memory():
    steps = [
        {"JobIDRaw": f"7.{step}", "User": "", "MaxRSS": rss} for step, rss in (("batch", "3104K"), (0, ""), (1, "0"))
    ]
    (job, short), bad = sacct({"JobIDRaw": "7", "TotalCPU": "22:53.824", "ExitCode": "0:9"}, *steps, {"JobIDRaw": "8"})
    assert (job.job_id, job.user, job.max_rss_bytes, job.cpu_seconds, job.signal) == (7, "ana", 3178496, 1373.824, 9)
    assert (short.max_rss_bytes, bad) == (None, [])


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
