import pytest

from forewarn_common.slurm.jobs import Job
from forewarn_exporter.feed.tracker import JobTracker

T = 1_750_000_000


@pytest.mark.parametrize(
    ("start", "end", "names"),
    [
        pytest.param(T - 900_000, T - 800_000, (), id="an old job that sacct gives too"),
        pytest.param(T - 10, T + 60, ("gmx", "sh"), id="the job that was seen"),
        pytest.param(T + 1990, T + 2010, ("lmp", "sh"), id="the next with its id"),
        pytest.param(None, T, (), id="one that never started"),
    ],
)
def test_jobs_with_one_id_keep_their_own_executables(start, end, names):
    tracker = JobTracker()
    tracker.executables.record(7, ["sh", "gmx"], T)
    tracker.executables.record(7, ["sh", "lmp"], T + 2000)
    tracker.record_accounting([Job(7, (start or end) - 5, "FAILED", start=start, end=end)], T + 3000)
    assert tracker.log.after(0, 9).events[-1].job.executables == names
