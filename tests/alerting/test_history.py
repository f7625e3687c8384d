"""From an exporter's tracker, through its feed, into the store."""

import json
import time

import pytest

from forewarn_alerting.jobs.feed import Recorder
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import Config, load_config
from forewarn_common.slurm.events import Event, KernelEvent
from forewarn_common.slurm.jobs import Job
from forewarn_common.transport import CommandResult, Reply
from forewarn_exporter.feed import event_log
from forewarn_exporter.feed.feed import Feed
from forewarn_exporter.poller import Poller
from forewarn_exporter.slurm.scontrol import parse_nodes
from tests.support.collectors import node_record

NOW = int(time.time())
RUNNING = Job(7, NOW, "RUNNING", "ana", start=NOW)
ENDED = RUNNING._replace(state="FAILED", end=NOW + 5)


class Site:
    def __init__(self, opened):
        self.store, self.history, self.recorder = opened, opened.history, Recorder()
        self.sacct, self.queries = CommandResult(0), []
        self.restart_exporter()

    def restart_exporter(self, config=None, name="e"):
        config = config or Config(cluster="lab")
        poller = Poller(config)
        poller.backfill_transport = lambda: self
        self.tracker, self.feed = poller.cluster.tracker, Feed(poller)
        self.name, self.tracker.accounting_works_since = name, 1
        self.recorder.configure({name: self._ask}, config)

    async def _ask(self, query):
        return json.loads(json.dumps(await self.feed.answer(query)))

    async def fetch(self, request):
        self.queries += request.commands
        return Reply(commands=dict.fromkeys(request.commands, self.sacct))

    async def jobs(self):
        while await self.recorder.catch_up(self.name, self.store):
            pass
        return [job for _, job in self.store.jobs.with_executables()]

    @property
    def status(self):
        return self.recorder.statuses[self.name]


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr("forewarn_exporter.feed.feed.REST", 0)
    with open_store(tmp_path) as opened:
        yield Site(opened)


async def test_many_pages_are_stored_whole_and_once(site):
    jobs = [RUNNING._replace(job_id=n, name="a\n'b") for n in range(1200)]
    site.tracker.record_queue(jobs, NOW)
    assert await site.jobs() == jobs
    site.restart_exporter()
    site.tracker.record_queue(jobs, NOW)
    assert await site.jobs() == jobs


async def test_a_surer_record_is_never_replaced_and_programs_are_kept(site):
    accounted = ENDED._replace(max_rss_bytes=9)
    site.tracker.executables.record(7, ["gmx"], NOW)
    site.tracker.record_queue([ENDED], NOW)
    await site.jobs()
    site.restart_exporter()
    site.tracker.record_accounting([accounted], NOW)
    await site.jobs()
    for stale in (RUNNING, ENDED):
        site.restart_exporter()
        site.tracker.record_queue([stale], NOW)
        assert await site.jobs() == [accounted._replace(executables=("gmx",))]


async def test_a_long_gap_is_filled_an_hour_at_a_time_once_sacct_is_back(site):
    await site.jobs()
    site.store.database.connection.execute(
        "UPDATE feeds SET cursor = cursor - 9000, complete_until = complete_until - 9000"
    )
    site.restart_exporter()
    site.sacct = CommandResult(1, "", "Problem talking to the database")
    site.tracker.record_queue([RUNNING], NOW)
    assert await site.jobs() == [RUNNING], "what is new is stored meanwhile"
    assert "Problem talking" in site.status.error
    assert site.status.open_seconds > 9000

    site.sacct, site.tracker.accounting_works_since = CommandResult(0), time.time()
    await site.jobs()
    assert site.status.open_seconds > 9000, "slurmctld may not have sent the database its backlog yet"

    site.tracker.accounting_works_since, site.queries = 1, []
    await site.jobs()
    spans = [[int(word[3:]) for word in query.argv if word.startswith("uts")] for query in site.queries]
    assert max(end - start for start, end in spans) == 3600
    assert [start for start, _ in spans[1:]] == [end for _, end in spans[:-1]]
    assert spans[-1][1] >= site.tracker.started_at
    assert (site.status.error, site.status.open_seconds, site.status.lost_seconds) == ("", 0, 0)


async def test_a_gap_that_cannot_be_filled_is_reported(site, monkeypatch, caplog):
    await site.jobs()
    monkeypatch.setattr(event_log, "MAX_EVENTS", 1)
    site.sacct = CommandResult(1, "", "Slurm accounting storage is disabled")
    site.tracker.record_queue([ENDED], NOW)
    assert await site.jobs() == [ENDED]
    assert (site.status.open_seconds, site.status.lost_seconds > 0) == (0, True)
    assert "may be missing from the history: Slurm has no accounting" in caplog.text


async def test_an_exporter_that_moves_is_back_filled(site):
    await site.jobs()
    site.restart_exporter(name="elsewhere")
    await site.jobs()
    assert len(site.queries) == 1


async def test_a_node_is_stored_when_it_changes_and_not_when_the_exporter_restarts(site):
    for second, state in enumerate(("IDLE", "IDLE", "IDLE+DRAIN")):
        site.restart_exporter()
        site.tracker.record_nodes(parse_nodes(node_record(state=state))[0], NOW + second)
        await site.jobs()
    assert site.store.database.connection.execute("SELECT cluster, time, flags FROM node_states").fetchall() == [
        ("lab", NOW, ""),
        ("lab", NOW + 2, "drain"),
    ]


async def test_the_privacy_settings_reach_the_store(site, write):
    write("key", "secret")
    settings = "exporter: {user_labels: hashed, user_hash_key_file: key}\nalerter: {retention: 1d}"
    site.restart_exporter(load_config(write("c.yml", settings)))
    site.tracker.record_queue([RUNNING, Job(1, NOW - 200_000, "FAILED", end=NOW - 100_000)], NOW)
    (job,) = await site.jobs()
    assert (job.job_id, len(job.user)) == (7, 12)


async def test_a_bad_event_costs_only_itself_and_new_fields_nothing(site):
    good = {"kind": "end", "time": 1, "new": 1, "job": ENDED._asdict() | {"new": 1}}

    async def ask(_):
        return 200, {"cluster": "", "events": [{"kind": "end", "time": 1, "job": {}}, good], "next": 1, "more": False}

    site.recorder.configure({"e": ask}, Config())
    assert await site.jobs() == [ENDED]


@pytest.mark.parametrize(
    "query", [{"since": "x"}, {"since": "nan"}, {"limit": "0"}, {"until": "5"}, {"since": "9", "until": "5"}]
)
async def test_a_wrong_request_is_refused(site, query):
    status, body = await site.feed.answer(query)
    assert (status, "`" in body["error"]) == (400, True)


async def test_a_kernel_event_is_stored_once_for_each_boot_and_gains_its_job(site):
    line = KernelEvent("n1", "first", 5000, "oom", "memory limit reached", "application", text="oom-kill")
    rebooted, elsewhere = line._replace(boot_id="second"), line._replace(node="n2")
    for sent in ([line], [line._replace(job_id=7), rebooted], [line, rebooted, elsewhere]):
        site.restart_exporter()
        site.tracker.log.append([Event("kernel", NOW + len(sent), kernel=event) for event in sent])
        await site.jobs()
    stored = [("lab", NOW + 1, line._replace(job_id=7)), ("lab", NOW + 2, rebooted), ("lab", NOW + 3, elsewhere)]
    assert list(site.history.kernel_events()) == stored
    assert list(site.history.kernel_events(NOW + 2, NOW + 3, "n1")) == [stored[1]]
    assert list(site.history.kernel_events(until=NOW + 1)) == [stored[0]]
    site.history.prune(NOW + 2)
    assert list(site.history.kernel_events()) == stored[1:]
