"""Jobs' folders, scripts and dependencies: from Slurm's words to the store, and the features made of them."""

import numpy as np
import pytest

from forewarn_alerting.jobs.importing.command import import_files
from forewarn_alerting.models.job_risk.features import FeatureBatch
from forewarn_alerting.models.job_risk.history import load_history
from forewarn_alerting.models.job_risk.reasons import GROUPS
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.outages import Outage
from forewarn_alerting.store.store import open_store, read_store
from forewarn_common import path_hashes
from forewarn_common.config.settings import Config, load_config
from forewarn_common.path_hashes import PathHasher
from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import FAILURES, Job
from forewarn_common.slurm.launch import launch_from_sacct, launch_from_squeue
from tests.support.histories import DAY, record
from tests.support.job_features import finished, last_at_start

HOME = "/home/ana/a b"
PARSED = Job(1, 100, "PENDING", "ana", **launch_from_squeue(HOME, f"{HOME}/run.sh", "(null)")._asdict())


@pytest.mark.parametrize(
    ("submit_line", "command", "dependency", "expected"),
    [
        ("sbatch -J my job -H r.sh x z/w.py", f"{HOME}/r.sh x z/w.py", "(null)", ("sh", "")),
        (f"sbatch -D {HOME} -d afterany:1,singleton ./a.PY", "./a.PY", "afterany:1(unfulfilled),singleton(unfulfilled)",
         ("py", "afterany,singleton")),
        ("/bin/sbatch --dep=afterok:1 --wrap a.sh | b", "(null)", "afterok:1(failed)", ("none", "afterok")),
        ("sbatch -d 7 ../run.ana", "/home/ana/run.ana", "afterany:7(unfulfilled)", ("other", "afterany")),
        ("srun -n 1 true 1", "true", "(null)", ("none", "")),
    ],
)  # fmt: skip
def test_squeue_and_sacct_agree(submit_line, command, dependency, expected):
    launch = launch_from_squeue(HOME, command, dependency)
    assert launch == launch_from_sacct(HOME, submit_line, "my job")
    assert (launch.extension, launch.dependency) == expected
    assert "ana" not in str(launch)


@pytest.mark.parametrize("submit_line", ["", "sbatch --time", "sbatch --c x.sh"])
def test_a_line_that_cannot_be_read_leaves_the_script_unknown(submit_line):
    assert launch_from_sacct(HOME, submit_line, "") == (PARSED.folder, None, None, None)


def test_the_key_is_the_site_s_or_else_the_machine_s_or_else_the_process_s(tmp_path, monkeypatch, write):
    def folder(machine_id, settings="{}", job=PARSED):
        monkeypatch.setattr(path_hashes, "MACHINE_ID", write("machine-id", machine_id))
        return PathHasher(load_config(write("forewarn.yml", f"exporter: {settings}"))).keyed(job).folder

    write("key", "secret")
    one, other, with_key = "a" * 32, "b" * 32, "{user_hash_key_file: key}"
    assert folder(one, with_key) == folder(other, with_key)
    assert folder(one) == folder(one, "{user_hash_key_file: missing}")
    assert folder("") == folder("uninitialized")
    hashes = folder(one), folder(other), folder(""), folder(one, with_key), folder(one, job=PARSED._replace(user="bo"))
    assert len({PARSED.folder, *hashes}) == 6
    assert folder(one, "{user_labels: none}") is None


def test_import_keeps_no_path_and_no_row_is_lost_to_a_delimiter_in_one(tmp_path, write):
    launches = [f"{HOME}|sbatch run.sh", f"{HOME}|sbatch --wrap a | b\nc", f"{HOME}|x|sbatch run.sh"]
    rows = [f"{n}|ana|{launch}|FAILED|100|110|120\n" for n, launch in enumerate(launches, 1)]
    file = write("jobs.txt", "JobID|User|WorkDir|SubmitLine|State|Submit|Start|End\n" + "".join(rows))
    assert import_files([file], tmp_path / "jobs.db", Config(), None, None) == 0
    with read_store(tmp_path / "jobs.db") as store:
        plain, wrapped, _ = (job for _, job in store.jobs.by_submit())
    live = PathHasher(Config()).keyed(PARSED)
    assert (plain.folder, plain.command, plain.extension) == (live.folder, live.command, "sh")
    assert (wrapped.folder, wrapped.extension) == (live.folder, "none")
    assert b"/home" not in b"".join(path.read_bytes() for path in tmp_path.glob("jobs.db*"))


def test_the_store_remembers_a_dependency_that_has_been_met(tmp_path):
    ended = PARSED._replace(state="FAILED", start=110, end=120, command="misread")
    events = [Event("submit", 100, PARSED._replace(dependency="afterok")), Event("end", 120, ended, accounted=True)]
    with open_store(tmp_path) as store:
        store.history.add_live("exporter", "", events, Position(0, 0), None)
        ((_, job),) = store.jobs.by_submit()
    assert (job.state, job.dependency, job.command) == ("FAILED", "afterok", PARSED.command)
    columns = last_at_start([job]).columns
    assert (columns["dependency_on_success"], columns["dependency_on_end"]) == (1, 0)


@pytest.mark.parametrize(
    ("earlier", "jobs", "reason"),
    [
        pytest.param("key1-new", 3, "", id="used before"),
        pytest.param("key1-old", 0, "the user has not run a job in this folder lately", id="first use"),
        pytest.param("key2-new", np.nan, "", id="another key"),
        pytest.param(None, np.nan, "", id="imported without paths"),
    ],
)
def test_a_folder_is_new_only_if_the_earlier_ones_can_be_compared(earlier, jobs, reason):
    past = [finished(n, "COMPLETED", folder=earlier) for n in (1, 2, 3)]
    batch = last_at_start([*past, finished(4, "FAILED", folder="key1-new")])
    np.testing.assert_allclose(np.expm1(batch.columns["first_folder_jobs"]), jobs, rtol=1e-6)
    assert GROUPS["first"](batch, 0) == reason


@pytest.mark.parametrize("name", ["sim", "renamed"])
def test_the_request_is_compared_with_the_peaks_of_jobs_of_its_name_or_script(name):
    large = {"command": "key1-a", "requested_memory_bytes": 16 << 30, "cpu_seconds": 4800.0}
    past = [finished(n, "COMPLETED", max_rss_bytes=n << 30, **large) for n in (4, 8, 2)]
    past.append(finished(9, "COMPLETED", name="other", max_rss_bytes=64 << 30))
    batch = last_at_start([*past, finished(10, "FAILED", name=name, command="key1-a", requested_memory_bytes=2 << 30)])
    peaks = np.exp(batch.matrix(["peak_memory", "peak_cpus", "peak_time_limit"])[0])
    np.testing.assert_allclose(peaks, [4, 9 / 5, 1 / 6], rtol=0.02)
    assert "more memory than it asks for" in GROUPS["peak"](batch, 0)


def test_a_node_s_last_failure_comes_from_slurm_s_events_and_is_no_planned_work(tmp_path):
    job = finished(1, "FAILED", nodes="n[1-2]")
    outages = [
        Outage("", node, job.start - days * DAY, job.start - days * DAY + 600, "down", reason)
        for node, days, reason in [
            ("n1", 9, "Not responding"),
            ("n2", 3, "ticket 7"),
            ("n1", 0.5, "maintenance"),
            ("n2", -1, "Not responding"),
        ]
    ]
    with open_store(tmp_path) as store:
        record(store, [job])
        store.outages.add(outages)
        usual, own = (load_history(store, FAILURES, planned_reasons=each) for each in (None, "ticket.*|maintenance"))
    for past, days in ((usual, 3), (own, 9)):
        columns = FeatureBatch(past, past.table.at_start(np.arange(1)), 0.7).columns
        assert np.expm1(columns["node_time_since_failure"]) == pytest.approx(days * DAY, rel=1e-4)
        assert columns["node_outages"] == 0
