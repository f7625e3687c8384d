"""From snapshots of the queue and sacct's records to events and tallies."""

import time
from contextlib import suppress

import pytest

from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job
from forewarn_common.transport import CommandResult
from forewarn_exporter.feed import event_log
from forewarn_exporter.feed.event_log import EventLog
from forewarn_exporter.feed.tracker import JobTracker
from forewarn_exporter.replies import CollectorError
from tests.support.collectors import Host, node_record, slurm

T = int(time.time()) + 3000
PENDING = Job(7, T, "PENDING", partition="batch")
RUNNING = PENDING._replace(state="RUNNING", start=T + 70, nodes="n[1-2]")
FAILED = RUNNING._replace(state="FAILED", end=T + 90)
AGAIN = PENDING._replace(submit=T + 91)


def told(tracker):
    return [(e.kind, e.job.state, e.job.submit - T) for e in tracker.log.after(0, 100).events]


def see(tracker, *snapshots):
    for jobs in snapshots:
        tracker.record_queue(jobs, T + 100)
    return tracker


def test_each_step_of_a_job_is_told_and_counted_once():
    tracker = see(JobTracker(), [PENDING], [PENDING._replace(reason="Priority")], [RUNNING], [FAILED], [FAILED], [])
    for _ in range(2):
        tracker.record_accounting([FAILED._replace(max_rss_bytes=5)], T + 100)
    assert told(tracker) == [("submit", "PENDING", 0), ("start", "RUNNING", 0), *[("end", "FAILED", 0)] * 2]
    assert [event.accounted for event in tracker.log.after(0, 100).events[-2:]] == [False, True]
    assert (tracker.finished, tracker.failed_on) == ({("batch", "failed"): 1}, {"n1": 1, "n2": 1})
    assert (tracker.waits["batch"].sum, tracker.waits["batch"].at_most[60], tracker.waits["batch"].at_most[600]) == (
        70,
        0,
        1,
    )


def test_a_job_shorter_than_a_poll_has_all_its_events_and_no_late_snapshot_undoes_them():
    tracker = JobTracker()
    tracker.record_accounting([FAILED], T + 100)
    assert [kind for kind, *_ in told(see(tracker, [RUNNING], [FAILED]))] == ["submit", "start", "end"]


@pytest.mark.parametrize(("after", "ending"), [([AGAIN], "REQUEUED"), ([], "UNKNOWN")])
def test_without_accounting_an_attempt_that_leaves_the_queue_has_ended(after, ending):
    assert ("end", ending, 0) in told(see(JobTracker(), [RUNNING], after))


def test_with_accounting_sacct_says_how_a_requeued_attempt_ended():
    tracker = JobTracker()
    tracker.accounting_works_since = T
    see(tracker, [RUNNING], [AGAIN]).record_accounting([FAILED._replace(state="NODE_FAIL")], T + 100)
    assert told(tracker)[2:] == [("submit", "PENDING", 91), ("end", "NODE_FAIL", 0)]
    assert tracker.finished == {("batch", "node_fail"): 1}


def test_a_row_that_could_not_be_read_is_not_a_job_that_ended():
    tracker = see(JobTracker(), [RUNNING])
    tracker.record_queue([], T + 100, is_whole=False)
    assert [kind for kind, *_ in told(tracker)] == ["submit", "start"]


def test_what_ended_before_the_exporter_started_is_told_but_not_counted():
    tracker = see(JobTracker(), [Job(1, 10, "FAILED", start=20, end=30, nodes="n1")])
    assert (len(told(tracker)), tracker.finished, dict(tracker.waits)) == (3, {}, {})


def test_an_end_carries_the_programs_that_were_seen_on_the_nodes():
    tracker = see(JobTracker(), [RUNNING])
    for names in (["sh", "gmx"], ["gmx", "tar"]):
        tracker.executables.record(7, names, T)
    assert see(tracker, [FAILED]).log.after(0, 9).events[-1].job.executables == ("gmx", "sh", "tar")


def test_old_attempts_are_forgotten_without_being_counted_again():
    tracker = see(JobTracker(), [FAILED], [])
    tracker.record_queue([PENDING._replace(job_id=8, submit=T + 10_000)], T + 10_000)
    tracker.record_accounting([FAILED], T + 10_000)
    assert told(tracker).count(("submit", "FAILED", 0)) == 2
    assert tracker.finished.total() == 1


@pytest.mark.parametrize("has_accounting", [False, True])
def test_a_clock_that_is_ahead_keeps_no_short_job_from_being_counted(has_accounting):
    tracker, ahead = see(JobTracker(), [RUNNING]), T + 400 * 86400
    tracker.accounting_works_since = T if has_accounting else None
    tracker.record_queue([], ahead)
    before = tracker.finished.total()
    tracker.record_queue([FAILED._replace(job_id=8)], ahead)
    tracker.record_time(FAILED.end)
    tracker.record_queue([FAILED._replace(job_id=8), FAILED._replace(job_id=9)], FAILED.end)
    assert tracker.finished.total() == before + 2


def test_counters_start_at_zero_and_nodes_tell_only_of_changes():
    host = Host()
    for state in ("IDLE", "IDLE", "IDLE+DRAIN"):
        host.collect("slurm_nodes", output=node_record(state=state))
    assert [event.node.flags for event in host.cluster.tracker.log.after(0, 9).events] == [(), ("drain",)]
    scrape = host.collect("slurm_events", output=slurm())
    assert scrape.value("hpc_slurm_jobs_finished_total", partition="gpu", state="failed") == 0
    assert scrape.value("hpc_slurm_node_jobs_failed_total", node="n1") == 0


def ended(job_id, state, user="ana", **fields):
    times = {"SubmitTime": str(T), "StartTime": str(T + 1), "EndTime": str(T + 2)}
    return {"JobID": str(job_id), "State": state, "UserName": user} | times | fields


def tallies(scrape):
    return [scrape.by(f"hpc_slurm_user_jobs_{kind}_total", "user") for kind in ("finished", "failed")]


def test_a_users_counters_are_seen_at_0_first_and_outlast_their_jobs():
    host, burst = Host(interval=30), slurm(*(ended(job_id, "FAILED") for job_id in range(1, 51)))
    assert tallies(host.collect("slurm_events", output=burst, now=T)) == [{"ana": 0}, {"ana": 0}]
    assert tallies(host.collect("slurm_events", output=burst, now=T + 60)) == [{"ana": 0}, {"ana": 0}]
    assert tallies(host.collect("slurm_events", output=slurm(), now=T + 91)) == [{"ana": 50}, {"ana": 50}]


def test_completing_is_told_once_even_if_sacct_has_already_ended_the_job():
    tracker, running = JobTracker(), Job(7, 10, "RUNNING", partition="batch", start=20)
    tracker.record_queue([running], 21)
    tracker.record_accounting([running._replace(state="COMPLETED", end=30)], 31)
    for now in (32, 33):
        tracker.record_queue([running._replace(state="COMPLETING"), Job(8, 10, "SUSPENDED", start=20)], now)
    updates = [(each.time, each.job.state) for each in tracker.log.after(0, 99).events if each.kind == "update"]
    assert updates == [(32, "COMPLETING"), (32, "SUSPENDED")]


def test_a_user_is_not_blamed_for_a_failed_node_or_a_job_that_never_ran():
    states = ("COMPLETED", "CANCELLED", "NODE_FAIL", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")
    jobs = [ended(job_id, state) for job_id, state in enumerate(states, 1)]
    host, queue = Host(), slurm(*jobs, ended(9, "CANCELLED", "bo", NodeList=""))
    host.collect("slurm_events", output=queue, now=T)
    scrape = host.collect("slurm_events", output=queue, now=T + 600)
    assert tallies(scrape) == [{"ana": 6, "bo": 0}, {"ana": 3, "bo": 0}]


@pytest.mark.parametrize(
    ("settings", "lengths"),
    [({"user_labels": "hashed"}, [12]), ({"user_labels": "none"}, []), ({"drop": ("hpc_slurm_user_*",)}, [])],
)
def test_a_users_counters_follow_the_privacy_setting_and_the_drop_list(settings, lengths, write):
    host = Host(**settings, user_hash_key_file=write("key", "secret"))
    scrape = host.collect("slurm_events", output=slurm(ended(1, "FAILED")))
    assert [list(map(len, users)) for users in tallies(scrape)] == [lengths, lengths]


def test_pages_cover_every_event_once_and_an_overflow_moves_the_horizon(monkeypatch):
    monkeypatch.setattr(event_log, "MAX_EVENTS", 5)
    log = EventLog()
    log.append([Event("submit", n) for n in range(5)])
    first = log.after(0, 2)
    second = log.after(first.next, 9)
    assert ([e.time for e in first.events + second.events], first.more, second.more) == ([0, 1, 2, 3, 4], True, False)
    assert second.horizon <= first.next
    log.append([Event("submit", n) for n in range(5, 8)])
    assert log.after(first.next, 9).horizon > first.next
    assert log.after(second.next, 9).horizon <= second.next


def test_a_cursor_from_a_clock_that_was_ahead_starts_over():
    log, ahead = EventLog(), time.time() + 3600
    log.append([Event("submit", 0)])
    page = log.after(ahead, 9)
    assert (len(page.events), page.horizon > ahead, page.next < ahead) == (1, True, True)


def test_an_array_that_shrinks_or_a_limit_that_changes_is_told():
    array = PENDING._replace(array_tasks="2-9")
    tracker = see(
        JobTracker(), [array], [array._replace(array_tasks="4-9")], [array._replace(array_tasks="4-9", time_limit=5)]
    )
    events = tracker.log.after(0, 9).events
    assert [(e.kind, e.job.array_tasks, e.job.time_limit) for e in events[1:]] == [
        ("update", "4-9", None),
        ("update", "4-9", 5),
    ]


def test_a_job_whose_end_lies_in_the_past_is_counted_and_looked_up_once():
    host, suspended = Host(), Job(7, 10, "SUSPENDED", partition="batch", start=20)
    tracker = host.cluster.tracker
    tracker.accounting_works_since = 1
    see(tracker, [suspended], [suspended._replace(state="CANCELLED", end=30)])
    asked = []
    for _ in range(2):
        host.collect("slurm_accounting", output=lambda command: asked.append(command.argv[3:5]) or "")
    assert (asked.count(("-j", "7")), tracker.finished) == (1, {("batch", "cancelled"): 1})


def test_a_span_that_sacct_cannot_answer_for_shrinks():
    host, spans = Host(), []
    host.cluster.tracker.accounted_until -= 86400
    host.cluster.is_sacct_newer = False

    def sacct(command):
        spans.append(int(command.argv[6][3:]) - int(command.argv[4][3:]))
        return CommandResult(None) if spans[-1] > 1000 else ""

    for _ in range(3):
        with suppress(CollectorError):
            host.collect("slurm_accounting", output=sacct)
    assert spans == [3600, 900, 1800]


def test_a_job_that_slurm_remembers_for_hours_keeps_its_ending():
    tracker = see(JobTracker(), [FAILED])
    for jobs in ([FAILED], []):
        tracker.record_queue(jobs, T + 10_000)
    assert {state for _, state, _ in told(tracker)} == {"FAILED"}
