"""Summaries of synthetic clusters, whose figures can be worked out by hand."""

import json
import shlex
import time
from collections import defaultdict

import pytest

from forewarn.main import main
from forewarn_alerting.mail.due import load_mail
from forewarn_alerting.mail.mailer import Mailer
from forewarn_alerting.rules.state import Alert, Breach
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.server import levels
from forewarn_alerting.server.wiring import runnable
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import FILE_NAME, open_store, read_store, write_store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import Config, load_config
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.text import percent
from forewarn_insights.efficiency.scores import cpu_and_gpu_use, score_job
from forewarn_insights.mail.summary import SUMMARY
from forewarn_insights.mail.topics import MAIL
from forewarn_insights.summary.figures import Figure
from forewarn_insights.summary.page import summarise_store
from forewarn_insights.summary.periods import Span
from tests.support.alerting import Bench, rule_file
from tests.support.explained_jobs import START, stored, used_job
from tests.support.mail import due_mail, smtp_server
from tests.support.pages import HOSTILE, fill_store
from tests.support.served import serving
from tests.support.summarised import DAY, END, HOUR, WEEK, daily, eventful, steady_jobs, watched

LAST_WEEK = ("--since", END - WEEK)
SERVER = {"smtp": "127.0.0.1:1", "from": "hpc@example.org", "to": "head@example.org"}


@pytest.fixture
def db(tmp_path):
    return tmp_path / FILE_NAME


@pytest.fixture
def run(db, capsys):
    def run(*words, status=0):
        assert (main([*map(str, words), "--db", str(db)]) or 0) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


@pytest.fixture
def rows(run):
    return lambda *words: [json.loads(line) for line in run(*words, "--output", "jsonl").splitlines()]


@pytest.fixture
def summary(rows):
    """Return the rows by section, and then by name or kind. `limits` is one text."""

    def summary(*words):
        found, limits = defaultdict(dict), ""
        for row in rows("summary", *words):
            limits += row["text"] if row["section"] == "limit" else ""
            if key := row.get("name") or row.get("kind") or (row["section"] == "filling" and row["text"]):
                found[row["section"]][key] = row
            else:
                found[row["section"]] = row
        return found | {"limits": limits}

    return summary


def has(row, **expected):
    assert {key: row[key] for key in expected} == pytest.approx(expected, abs=1e-5)


def test_applications_by_hours_efficiency_and_failure_rate(db, summary):
    states = ["COMPLETED"] * 3 + ["FAILED", "CANCELLED", "NODE_FAIL"]
    jobs = [used_job(n, state, day=n, name=f"relax_{n}", busy=0.25) for n, state in enumerate(states, 1)]
    jobs += [used_job(7, day=7, name="train", gpus=2)._replace(cpu_seconds=None)]
    jobs += [used_job(8, "CANCELLED", day=8, name="stopped")]
    with write_store(stored(db, jobs)) as store:
        store.usage.finish([], [(("", *jobs[6].key), {"gpu_utilization": {"count": 60, "mean": 0.25, "max": 0.3}})])
    found = summary()
    has(found["applications"]["relax"], core_hours=24, cpu_efficiency=0.25, failure_rate=0.25, jobs=6)
    has(found["applications"]["train"], cpu_efficiency=None, failure_rate=0)
    has(found["applications"]["stopped"], failure_rate=None)
    assert list(found["gpu_applications"]) == ["train"]
    has(found["gpu_applications"]["train"], gpu_hours=2, gpu_efficiency=0.25, share=1)


def test_a_running_job_counts_for_the_program_that_its_like_ran(db, summary):
    running = used_job(1, "RUNNING", day=1, name="fold", end=None, time_limit=None)
    ended = used_job(2, day=2, name="fold", executables=("alphafold",))
    stored(db, [running, ended, running._replace(job_id=3, user="bo")])
    assert {name: row["jobs"] for name, row in summary()["applications"].items()} == {"alphafold": 2, "fold": 1}


def test_a_week_beside_the_week_before(db, summary):
    eventful(db)
    week = summary(*LAST_WEEK)
    has(week["period"], before_start=END - 2 * WEEK, before_end=END - WEEK, period_end=END)
    has(week["total"], core_hours=1348, core_hours_before=672, core_hours_wasted=672, core_hours_wasted_before=0)
    has(week["total"], core_hours_lost_to_cluster=4, utilisation=1348 / 168 / 32, gpu_hours=168, incidents=3)
    has(week["total"], availability=1 - 22 / (3 * 168), availability_before=1 - 3 / (3 * 168), outages=4)
    has(week["partitions"]["long"], utilisation=0.5, utilisation_before=0)
    has(week["accounts"]["bio"], core_hours=672, core_hours_before=0, share_wasted=1)
    has(week["applications"]["solve"], core_hours=672, core_hours_before=672)
    has(week["drain_reasons"]["NHC: # GB free"], outages=3, outages_before=0, node_hours=21)
    has(week["filesystems"]["nfs:/scratch"], used=0.88, used_before=0.78)
    assert week["filesystems"]["nfs:/scratch"]["seconds_left"] == pytest.approx(8.4 * DAY, rel=0.05)
    assert week["filesystems"]["nfs:/home"]["seconds_left"] is None
    assert list(week["finding"]) == ["filesystem", "timeout", "underuse", "repeaters", "drain_reason"]
    assert "bob (account bio)" in week["finding"]["timeout"]["text"]
    assert "partition batch had only 17% of its cores" in week["finding"]["underuse"]["text"]


@pytest.mark.parametrize("period", [(), ("--since", END - WEEK + 1234), ("--since", START + 99, "--until", END - 9999)])
def test_it_agrees_with_report(db, summary, rows, period):
    running = used_job(8, "RUNNING", day=20, end=None, time_limit=9e5)
    stored(eventful(db), [running, used_job(9, day=16), used_job(10, "CANCELLED", day=16, start=None)])
    ours, (*accounts, total) = summary(*period), rows("report", "--by", "account", *period)
    names = "jobs", "core_hours", "core_hours_wasted", "core_hours_lost_to_cluster", "gpu_hours", "gpu_hours_wasted"
    assert [ours["total"][name] for name in names] == pytest.approx([total[name] for name in names], abs=1e-3)
    for row in accounts:
        assert ours["accounts"][row["account"]]["core_hours"] == pytest.approx(row["core_hours"], abs=1e-3)


@pytest.mark.parametrize("signature", [{}, {"gpu_utilization": {"mean": 0.2}}])
@pytest.mark.parametrize(
    "job", [used_job(gpus=1, gpu_busy_seconds=9), used_job(state="NODE_FAIL"), used_job(seconds=1)]
)
def test_its_efficiencies_are_those_of_the_scores(job, signature):
    record = JobRecord("", job, {}, signature)
    scores = score_job(record)
    assert cpu_and_gpu_use(record) == (scores.cpu._replace(value=None), scores.gpu._replace(value=None))


def test_the_whole_store_agrees_with_nodes_and_incidents_and_compares_its_last_weeks(db, summary, rows):
    eventful(db)
    whole, nodes = summary(), rows("nodes")
    has(whole["total"], availability=sum(row["availability"] for row in nodes) / 3, incidents=len(rows("incidents")))
    has(whole["total"], outages=sum(row["outages"] for row in nodes), node_hours_planned=1)
    has(whole["total"], core_hours=2692, core_hours_lately=1348, core_hours_before=672)
    has(whole["period"], period_start=START, lately_start=END - WEEK)


def test_a_wait_counts_from_being_eligible_in_the_period_in_which_it_ended(db, summary):
    waited = [
        job._replace(submit=job.start - 3 * DAY, eligible=job.start - 2 * HOUR) for job in steady_jobs(range(14, 21))
    ]
    watched(db, [*steady_jobs(range(14)), *waited])
    week = summary(*LAST_WEEK)
    has(week["waits"]["batch"], median_wait_seconds=2 * HOUR, median_wait_seconds_before=0, jobs_started=28)
    assert "rose from 0 seconds to 2 hours" in week["finding"]["longer_waits"]["text"]


def test_a_user_with_two_accounts_is_named_once_with_all_their_hours(db, summary):
    owners = [("ana", "bio"), ("ana", "geo"), ("bob", "geo"), ("ana", "geo")]
    jobs = zip(steady_jobs(state="FAILED"), owners * 21, strict=True)
    stored(db, [job._replace(user=user, account=account) for job, (user, account) in jobs])
    text = summary()["finding"]["failed"]["text"]
    assert "Of that, ana (2 accounts) has 75% in 63 jobs and bob (account geo) has 25% in 21 jobs." in text


def test_nobody_is_blamed_for_idle_cores_that_were_not_measured(db, summary):
    jobs = steady_jobs(cpu_seconds=None)
    stored(
        db, [job._replace(account=f"a{n % 6}", state="COMPLETED" if n % 6 else "FAILED") for n, job in enumerate(jobs)]
    )
    assert "hours of 1 large account went on failures or timeouts. " in summary()["finding"]["wasters"]["text"]


def test_a_period_in_the_past_is_not_called_the_last(db, summary):
    waited = [job._replace(submit=job.start - 2 * HOUR) for job in steady_jobs(range(14, 21))]
    stored(db, [*steady_jobs(range(14)), *waited, *steady_jobs(range(21, 40))])
    assert (
        "In this period, 28 jobs started" in summary(*LAST_WEEK, "--until", END - 1)["finding"]["longer_waits"]["text"]
    )


@pytest.mark.parametrize(("unit", "later", "change"), [(str, 0.4999, ""), (percent, 0.5001, ""), (str, 0.49, "-2%")])
def test_a_change_that_rounds_to_nothing_is_not_shown(unit, later, change):
    assert Figure("", "", unit, later, is_compared=True, before=0.5, later=later).change == change


def test_a_history_with_no_clusters_name_offers_none(db, run):
    stored(db, steady_jobs())
    assert "leave out --cluster" in run("summary", "--cluster", "east", status=2)


def test_an_imported_history_says_what_it_cannot_tell(db, summary, run):
    stored(db, steady_jobs(nodes="", cpu_seconds=None, name=""))
    found = summary()
    has(found["total"], cores_in_use=4, utilisation=None, availability=None, core_hours_lost_to_cluster=None)
    for words in (
        "Utilisation is not",
        "Availability and",
        "What fills next",
        "idle cores",
        "no job names",
        "time held",
    ):
        assert words in found["limits"]
    assert "Nothing stands out." in run("summary")


def test_with_no_size_use_is_compared_with_its_peak_and_a_brief_overlap_is_no_peak(db, summary):
    jobs = steady_jobs()
    busy = [job._replace(job_id=900_000 + n, cpus=36) for n, job in enumerate(jobs[::4])]
    stored(db, [*jobs, *busy, jobs[4]._replace(job_id=999_999, cpus=40, end=jobs[4].start + 60)])
    total = summary()["total"]
    assert total["share_of_peak"] == pytest.approx(total["cores_in_use"] / 40, abs=1e-5)


def test_a_size_that_was_recorded_later_is_said_to_be_assumed_and_accuses_no_partition(db, summary):
    watched(db, steady_jobs(), levels=daily("cpus", "", lambda _: 40, days=[21]))
    found = summary()
    has(found["total"], utilisation=0.1, share_of_peak=None)
    assert ("assumes" in found["limits"], found["finding"]) == (True, {})


def test_a_partition_that_shares_its_nodes_is_not_called_idle(db, summary):
    sizes = [level for name in ("", "batch", "debug") for level in daily("cpus", name, lambda _: 4)]
    watched(db, steady_jobs(), levels=sizes)
    assert summary(*LAST_WEEK)["finding"] == {}


@pytest.mark.parametrize(
    ("days", "gap", "is_compared"),
    [
        pytest.param(range(6, 21), None, True, id="both weeks"),
        pytest.param(range(10, 21), None, False, id="half of the week before"),
        pytest.param([*range(8), *range(12, 21)], None, False, id="a hole between two imports"),
        pytest.param(range(21), (END - 9 * DAY, END - 8 * DAY), False, id="a gap in the feed"),
    ],
)
def test_a_period_that_is_known_only_in_part_is_not_compared(db, summary, days, gap, is_compared):
    jobs = [job._replace(job_id=job.job_id * 3 + copy) for job in steady_jobs(days) for copy in range(3)]
    with write_store(watched(db, jobs)) as store:
        store.history.add_live("e", "", [], Position(0, END), gap)
    week = summary(*LAST_WEEK)
    assert ("core_hours_before" in week["total"], "Nothing is compared" not in week["period"]["text"]) == (
        is_compared,
    ) * 2


def test_jobs_that_outlast_an_export_do_not_lower_its_means(db, summary):
    stored(db, [*steady_jobs(), *(used_job(n, day=20, seconds=60 * DAY, time_limit=None, cpus=0) for n in range(20))])
    has(summary()["total"], cores_in_use=4)


def test_a_week_reads_only_the_jobs_of_two_weeks(db):
    read = []
    with read_store(watched(db, steady_jobs(range(-60, 60)), until=START + 60 * DAY)) as store:
        summarise_store(store, Config(), Span(END - WEEK, END), progress=lambda jobs: read.extend(jobs) or read)
    assert 56 <= len(read) <= 58


def test_alerts_on_what_runs_out_are_told_once_each_but_not_a_users_own(db, summary):
    def firing(text, **named):
        labels = to_labels(named)
        return labels, Alert(Breach(labels, 1, {"summary": text}), END - DAY, END, END - DAY)

    alerts = [
        firing("s is 96% full", alertname="SharedFilesystemAlmostFull", source="s"),
        firing("s will be full in about 2 days", alertname="SharedFilesystemFillingUp", source="s"),
        firing("ana is at her quota", alertname="QuotaAlmostFull", kind="user"),
    ]
    with write_store(watched(db, steady_jobs())) as store:
        store.alerts.save({"rule": dict(alerts)})
    found = summary()
    assert [text.partition(" (")[0] for text in found["filling"]] == ["s will be full in about 2 days"]
    assert found["finding"]["filesystem"]["text"].startswith("s will be full in about 2 days.")


@pytest.mark.parametrize("output", ["table", "html"])
def test_names_stay_text(db, run, output):
    eventful(db, HOSTILE)
    text = run("summary", "--output", output)
    assert ("&lt;/title&gt;" if output == "html" else "</title></script>") in text
    assert [
        bad for bad in ("\x1b", "\u202e", *(("<img", "<script", "<svg") if output == "html" else ())) if bad in text
    ] == []


@pytest.mark.parametrize("mode", ["hashed", "none"])
def test_hidden_users_are_not_named(db, run, write, mode):
    key = str(write("key", "secret"))
    config = write(
        "c.yml", {"exporter": {"user_labels": mode} | ({"user_hash_key_file": key} if mode == "hashed" else {})}
    )
    user = load_pseudonymizer(load_config(config))("zelda") or "zelda"
    stored(db, steady_jobs(user=user, state="FAILED", name="zelda_run" if mode == "hashed" else "run"))
    text = run("summary", "--config", config)
    assert ("zelda" in text, "account physics" in text) == (False, True)


def test_a_slip_is_not_an_all_clear(db, run):
    stored(db, [])
    assert "has no jobs and no nodes yet" in run("summary", status=2)
    stored(stored(db, steady_jobs(), "east"), steady_jobs(range(2)), "west")
    assert "did you mean `east`" in run("summary", "--cluster", "eats", status=2)
    assert "nothing from this period. Its history runs from 2023-11" in run("summary", "--since", "7d")
    assert [line.split(",")[0] for line in run("summary").splitlines() if "Summary of" in line] == [
        "Summary of east",
        "Summary of west",
    ]


def test_import_ends_with_a_command_that_works(run, write, capsys):
    jobs = write("jobs.txt", "JobID|User|Submit|Start|End|State\n1|ana|1700000000|1700000060|1700000120|FAILED\n")
    _, *words = shlex.split(run("import", jobs).splitlines()[-1].split("`")[1])
    assert not main(words)
    assert "Median wait" in capsys.readouterr().out


async def test_the_levels_are_read_from_the_exporters_metrics(write):
    bench = Bench(write("r.yml", rule_file({"alert": "Never", "expr": "vector(0) > 0"})))
    bench.source.configure({"exporter": bench._fetch}, runnable(query for _, query in levels.QUERIES))
    mount = 'node="a",mountpoint="/s"'
    await bench.tick(
        'hpc_slurm_node_cpus{node="a"} 8\nhpc_slurm_node_cpus{node="b"} 4\nhpc_slurm_partition_cpus{partition="p"} 8\n'
        f'hpc_filesystem_shared_info{{{mount},source="nfs:/s"}} 1\nhpc_filesystem_size_bytes{{{mount}}} 8\n'
        f"hpc_filesystem_available_bytes{{{mount}}} 2\n"
    )
    found = [
        (each.cluster, each.kind, each.name, each.value)
        for each in await levels.read_levels(bench.source, bench.now, "c")
    ]
    assert found == [("c", "cpus", "", 12), ("c", "cpus", "p", 8), ("c", "space", "nfs:/s", 0.75)]


async def test_it_is_served_as_a_page(tmp_path, write):
    async with serving(tmp_path, write, [{"alert": "Never", "expr": "vector(0) > 0"}], {}) as served:
        assert "nothing to sum up" in await served.text("summary?days=2", 404)
        assert "up to 31 days" in await served.text("summary?days=32", 404)
        fill_store(tmp_path, "lab")
        assert "Jobs that ran out of memory took 25% of all core hours" in await served.text("summary")


def test_the_mail_waits_for_monday_and_for_the_history_to_catch_up(db, write):
    config, now = load_config(write("c.yml", {"alerter": {"summary": SERVER}})), END + 3 * DAY  # A Friday.
    watched(db, steady_jobs(), until=END - 4 * DAY)
    assert due_mail(db, config, now) == []
    watched(db, [])
    assert due_mail(db, config, now, since=now - DAY) == []
    assert [mail.subject for mail in due_mail(db, config, now)] == [
        "Weekly summary of the cluster, 2023-11-27 to 2023-12-03"
    ]


async def test_the_mail_goes_once_with_text_and_charts_and_needs_no_owners(tmp_path, write):
    now = int(time.time())
    shift = now - END
    jobs = [
        job._replace(submit=job.submit + shift, start=job.start + shift, end=job.end + shift) for job in steady_jobs()
    ]
    watched(tmp_path / FILE_NAME, jobs, until=now)
    with smtp_server() as inbox:
        settings = {"exporter": {"user_labels": "none"}, "alerter": {"summary": SERVER | {"smtp": inbox.address}}}
        setup = load_mail(load_config(write("c.yml", settings)), MAIL)
        for _ in range(2):
            with open_store(tmp_path) as store:
                store.mail.note_on({"summary": False}, now - 2 * WEEK)
                mailer = Mailer(store)
                mailer.configure(setup)
                mailer.evaluated([])
                await mailer.send_due(setup, SUMMARY)
    (mail,) = inbox.mails
    html = mail.get_body(("html",)).get_content()
    assert (mail.recipients, "TOP ACCOUNTS\n  ACCOUNT" in mail.text) == (["head@example.org"], True)
    assert (html.count('<td height="110" bgcolor'), "<svg" in html, "<script" in html) == (28, False, False)
