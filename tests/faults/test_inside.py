"""Faults in the alerter's own process, disk, store, models and clock. An alert fires at Alertmanager throughout."""

import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.schema import FORMAT_VERSION
from forewarn_alerting.store.store import FILE_NAME, write_store
from forewarn_common.slurm.jobs import Job
from tests.support.breakage import (
    PAGE,
    OwnClock,
    damage_table,
    flood_alertmanager,
    has_ended,
    overwrite_page,
    query,
    small_disk,
    trainers,
)
from tests.support.exposition import Scrape
from tests.support.histories import DAY, record, store_of, synthetic_jobs
from tests.support.monitoring import http_server, prometheus, webhook
from tests.support.processes import fetch, fetch_json, forewarn, free_port, wait_for

STEADY = {"alert": "Steady", "expr": "vector(1)"}
RISK = {"alert": "Doomed", "model": {"name": "job-failure", "above": 0.8}}


class Watched:
    """An alerter, with an exporter's text that the test sets and a real Alertmanager."""

    def __init__(self, site, hook, manager):
        self.site, self.hook, self.manager, self.text = site, hook, manager, lambda: "hpc_node_up 1\n"
        site.rules, site.alerter["alertmanagers"] = [STEADY], [manager]

    def keep_data_in(self, folder):
        self.folder, self.store, self.site.alerter["data_dir"] = folder, folder / FILE_NAME, str(folder)

    def start(self, **options):
        alerter = self.site.start("alerter", **options)
        self.hook.wait_for("firing", "Steady")
        return alerter

    def metric(self, name, **labels):
        return Scrape(fetch(f"{self.site.alerter_url}/metrics")).value(name, **labels)

    def wait_for_metric(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) == value, f"{name} to be {value}")

    def since(self, name="Steady"):
        return self.site.alerts()[name]["activeAt"]

    def count(self, table):
        return query(self.store, f"SELECT count(*) FROM {table}")[0][0]

    def assert_nothing_resolved(self, but=None):
        self.site.wait_for_evaluations(3)
        active = {alert["labels"]["alertname"] for alert in fetch_json(f"{self.manager}/api/v2/alerts")}
        sent = [alert for alert in self.hook.alerts if alert["labels"]["alertname"] != but]
        assert {alert["labels"]["alertname"] for alert in sent} <= active
        assert [alert for alert in sent if alert["status"] == "resolved"] == []


@pytest.fixture
def watched(site, tmp_path):
    with webhook() as hook, flood_alertmanager(tmp_path, hook) as (manager, _):
        watched = Watched(site, hook, manager)
        watched.keep_data_in(tmp_path / "data")
        with http_server(lambda path, _: (200, watched.text().encode()) if path == "/metrics" else (404, b"")) as url:
            site.alerter["exporters"] = [url]
            yield watched


def past_jobs(count):
    return list(synthetic_jobs(count, start=int(time.time()) - 30 * DAY))


def running_job(name):
    now = int(time.time())
    return Job(900_000, now - 60, "RUNNING", user="bob", name=name, start=now - 50, time_limit=3600.0)


def test_kill_9_during_writes_and_a_second_process(watched, write):
    watched.text = lambda: "".join(f'hpc_a{{node="n{number}"}} {time.time()}\n' for number in range(100))
    watched.site.rules += [
        {"alert": "Flood", "expr": "hpc_a"},
        RISK | {"model": {"name": "job-failure", "above": 0.99}},
    ]
    watched.site.alerter["interval"] = "100ms"
    store_of(watched.folder, jobs := past_jobs(100))
    alerter, since = watched.start(), watched.since()
    wal = watched.folder / f"{FILE_NAME}-wal"
    with write_store(watched.store) as opened:  # As `forewarn import` does.
        record(opened, jobs[:1], "imported")
    written = wal.stat().st_mtime_ns
    while wal.stat().st_mtime_ns == written:
        assert alerter.popen.poll() is None
    alerter.stop()
    watched.start()
    assert watched.since() == since
    assert query(watched.store, "PRAGMA integrity_check") == [("ok",)]
    assert (watched.count("jobs"), watched.count("alerts")) == (101, 101)

    settings = {"listen": f"127.0.0.1:{free_port()}", "data_dir": str(watched.folder), "rules": ["r.yml"]}
    second = forewarn("alerter", "--config", write("second.yml", {"alerter": settings}), timeout=60)
    assert second.returncode == 2
    assert f"another forewarn is using {watched.folder}" in second.stderr
    assert (watched.metric("forewarn_store_up"), watched.metric("forewarn_store_damaged_files")) == (1, 0)
    watched.assert_nothing_resolved()


def test_kill_9_during_training_ends_it_and_it_is_done_again(watched):
    store_of(watched.folder, past_jobs(600))
    watched.site.rules += [RISK]
    alerter = watched.site.start("alerter")
    (child,) = wait_for(lambda: trainers(alerter.popen.pid), "the training")
    since = watched.since()
    alerter.stop()
    wait_for(lambda: has_ended(child), "the training to end")
    assert list((watched.folder / "models").iterdir()) == []
    alerter = watched.start()
    wait_for(lambda: trainers(alerter.popen.pid), "another training")
    assert (watched.since(), watched.count("jobs")) == (since, 600)
    watched.assert_nothing_resolved()


def test_a_disk_that_is_full_at_the_first_start_while_running_and_at_a_restart(watched, tmp_path):
    def recovers():
        assert watched.metric("forewarn_store_up") == 0
        disk.free()
        watched.wait_for_metric("forewarn_store_up", 1)
        wait_for(lambda: query(watched.store, "SELECT 1 FROM alerts WHERE labels LIKE '%Steady%'"), "the alert's row")
        assert watched.since() == since

    watched.site.rules += [{"alert": "Later", "expr": "hpc_b"}]
    with small_disk(tmp_path / "disk", "16m") as disk:
        watched.keep_data_in(disk.folder / "data")
        disk.fill()
        alerter, since = watched.start(), watched.since()
        assert " is full" in alerter.output
        recovers()

        with write_store(watched.store) as opened:
            record(opened, past_jobs(100))
        disk.fill()
        watched.wait_for_metric("forewarn_store_up", 0)
        watched.text = lambda: "hpc_b 1\n"
        watched.hook.wait_for("firing", "Later")
        assert "cannot save: database or disk is full" in alerter.output
        recovers()
        later = watched.since("Later")

        assert alerter.stop(signal.SIGTERM) == 0
        disk.fill()
        alerter = watched.start()
        assert " is full" in alerter.output
        recovers()
        assert (watched.since("Later"), watched.count("jobs")) == (later, 100)
        assert watched.metric("forewarn_store_damaged_files") == 0
        watched.assert_nothing_resolved()


def test_a_file_that_is_no_database_is_kept_with_its_wal_and_a_damaged_table_costs_only_itself(watched):
    store_of(watched.folder, past_jobs(100))
    alerter, since = watched.start(), watched.since()
    assert alerter.stop(signal.SIGTERM) == 0
    damage_table(watched.store, "frames")
    alerter = watched.start()
    watched.wait_for_metric("forewarn_store_damaged_files", 1)
    assert "is damaged: database disk image is malformed" in alerter.output
    assert "The damaged file is kept as forewarn.db.damaged-" in alerter.output
    assert (watched.since(), watched.count("jobs")) == (since, 100)

    alerter.stop()
    (first,) = watched.folder.glob("*.damaged-*.db")
    watched.store.write_bytes(garbage := b"garbage!" * PAGE)
    (watched.folder / f"{FILE_NAME}-wal").write_bytes(wal := b"more of it" * PAGE)
    alerter = watched.start()
    watched.wait_for_metric("forewarn_store_damaged_files", 2)
    assert "is damaged: file is not a database" in alerter.output
    (second,) = set(watched.folder.glob("*.damaged-*.db")) - {first}
    assert (second.read_bytes(), second.with_suffix(".db-wal").read_bytes()) == (garbage, wal)
    watched.wait_for_metric("forewarn_store_up", 1)
    assert (watched.site.alerts()["Steady"]["state"], watched.count("alerts")) == ("firing", 1)
    watched.assert_nothing_resolved()
    first.unlink()
    watched.wait_for_metric("forewarn_store_damaged_files", 1)


def test_a_bad_model_and_then_damage_that_shows_only_while_running(watched):
    jobs = past_jobs(400)
    store_of(watched.folder, [*jobs[:200], running_job("on the bad page"), *jobs[200:]])
    page = watched.store.read_bytes().index(b"on the bad page") // PAGE + 1
    (model := watched.folder / "models/job-failure.onnx").parent.mkdir()
    shutil.copy(shipped_path("runtime"), model)
    watched.site.rules += [RISK | {"model": {"name": "job-failure", "above": 0.0001}}]
    alerter, since = watched.start(), watched.since()
    watched.hook.wait_for("firing", "Doomed")
    assert "a runtime model, not a job-failure model" in alerter.output
    assert watched.metric("forewarn_model_file_up", model="job-failure") == 0
    good = shipped_path("job-failure").read_bytes()
    for content, is_usable in ((good, 1), (good[: len(good) // 2], 0)):
        model.with_suffix(".new").write_bytes(content)
        model.with_suffix(".new").replace(model)
        watched.wait_for_metric("forewarn_model_file_up", is_usable, model="job-failure")
    assert "Using the last good job-failure model" in alerter.output
    # A second job of the user's keeps the alert true when the first is lost.
    with write_store(watched.store) as opened:
        record(opened, [running_job("elsewhere")._replace(job_id=900_001)])
    watched.assert_nothing_resolved()

    overwrite_page(watched.store, page)
    watched.wait_for_metric("forewarn_store_damaged_files", 1)
    watched.wait_for_metric("forewarn_rule_up", 1, rule="Doomed")
    wait_for(lambda: "Store: rebuilt with" in alerter.output, "the copy")
    assert f"rebuilt with {watched.count('jobs')} jobs" in alerter.output
    assert 350 < watched.count("jobs") < 402
    assert len(list(watched.folder.glob("*.damaged-*.db-wal"))) == 1
    assert query(watched.store, "PRAGMA integrity_check") == [("ok",)]
    assert watched.since() == since
    watched.assert_nothing_resolved()


def test_a_store_that_another_program_has_locked_is_not_damaged(watched):
    watched.site.rules += [{"alert": "Later", "expr": "hpc_b"}]
    alerter = watched.start()
    with closing(sqlite3.connect(watched.store, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        watched.wait_for_metric("forewarn_store_up", 0)
        watched.text = lambda: "hpc_b 1\n"
        watched.hook.wait_for("firing", "Later")
    watched.wait_for_metric("forewarn_store_up", 1)
    assert "cannot save: database is locked" in alerter.output
    assert (watched.count("alerts"), watched.metric("forewarn_store_damaged_files")) == (2, 0)
    watched.assert_nothing_resolved()


def test_damage_in_a_folder_that_has_become_read_only(watched, tmp_path):
    watched.site.rules += [{"alert": "Later", "expr": "hpc_b"}, RISK]
    with small_disk(tmp_path / "disk", "16m") as disk:
        watched.keep_data_in(disk.folder / "data")
        jobs = past_jobs(400)
        store_of(watched.folder, [*jobs[:200], running_job("on the bad page"), *jobs[200:]])
        page = watched.store.read_bytes().index(b"on the bad page") // PAGE + 1
        alerter, since = watched.start(), watched.since()
        with watched.store.open("r+b") as file, disk.read_only():
            os.pwrite(file.fileno(), b"\xa5" * PAGE, (page - 1) * PAGE)
            wait_for(lambda: "until this is over: read-only file system" in alerter.output, "the fault")
            watched.text = lambda: "hpc_b 1\n"
            watched.hook.wait_for("firing", "Later")
            assert watched.metric("forewarn_store_up") == 0
        wait_for(lambda: "Store: rebuilt with" in alerter.output, "the copy")
        watched.wait_for_metric("forewarn_store_up", 1)
        assert (watched.since(), watched.count("jobs") > 350) == (since, True)
        assert not watched.hook.seen("resolved", "Steady")
        assert "Traceback" not in alerter.output


def test_job_alerts_are_held_while_there_is_no_room_to_copy_a_damaged_store(watched, tmp_path):
    watched.site.rules += [RISK | {"model": {"name": "job-failure", "above": 0.0001}}]
    with small_disk(tmp_path / "disk", "16m") as disk:
        watched.keep_data_in(disk.folder / "data")
        store_of(watched.folder, [*past_jobs(400), running_job("doomed")])
        with write_store(watched.store) as opened, opened.database.connection:
            opened.database.connection.execute(
                "INSERT INTO node_samples VALUES ('', ?, zeroblob(5000000))", (time.time(),)
            )
        alerter = watched.start()
        watched.hook.wait_for("firing", "Doomed")
        assert alerter.stop(signal.SIGTERM) == 0
        damage_table(watched.store, "frames")
        disk.fill(leaving=3 << 20)
        watched.start()
        watched.wait_for_metric("forewarn_rule_up", 0, rule="Doomed")
        watched.assert_nothing_resolved()
        disk.free()
        watched.wait_for_metric("forewarn_rule_up", 1, rule="Doomed")
        assert watched.count("jobs") == 401
        # On a busy machine the rule fails for ten intervals, and that alert rightly comes and goes.
        watched.assert_nothing_resolved(but="ForewarnRulesFailing")


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_a_newer_format_is_refused_and_never_moved(site, tmp_path, is_cut_short):
    path, site.alerter["data_dir"] = store_of(tmp_path / "data", []), str(tmp_path / "data")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    path.write_bytes(before := path.read_bytes()[: PAGE if is_cut_short else None])
    done = forewarn("alerter", "--config", site.save(), timeout=60)
    assert done.returncode == 2
    assert f"has format {FORMAT_VERSION + 1}" in done.stderr
    assert (path.read_bytes(), list(path.parent.glob("*damaged*"))) == (before, [])


@pytest.mark.parametrize("step", [400 * DAY, -7200])
def test_the_clock_is_stepped_and_put_right(watched, tmp_path, step):
    store_of(watched.folder, past_jobs(100))
    clock, watched.text = OwnClock(tmp_path), lambda: f"hpc_once 1\nhpc_a_total {time.monotonic()}\n"
    watched.site.rules += [
        {"alert": "Rising", "expr": "rate(hpc_a_total[1m]) > 0 and hpc_a_total"},
        {"alert": "Once", "expr": "max_over_time(hpc_once[1h])"},
        {"alert": "Patient", "expr": "vector(1)", "for": "1h"},
    ]
    alerter = watched.start(prefix=clock.prefix)
    watched.hook.wait_for("firing", "Rising")
    rising, watched.text = watched.since("Rising"), lambda: f"hpc_a_total {time.monotonic()}\n"
    watched.site.wait_for_evaluations(2)
    for offset, seen in ((step, step), (0, -step)):
        clock.set(offset)
        wait_for(lambda seen=seen: abs(watched.metric("forewarn_clock_step_seconds") - seen) < 5, "the step")
        assert f"The clock was set {'forward' if seen > 0 else 'back'} by " in alerter.output
        alerter.send(signal.SIGHUP)  # A reload has the history pruned.
        watched.assert_nothing_resolved()
        assert (watched.site.alerts()["Patient"]["state"], watched.since("Rising")) == ("pending", rising)
    assert watched.count("jobs") == 100
    watched.text = lambda: ""
    watched.hook.wait_for("resolved", "Rising")
    assert not watched.hook.seen("resolved", "Once")


@pytest.mark.parametrize("offset", [400 * DAY, -7200])
def test_a_clock_that_is_wrong_from_the_start_goes_by_those_of_prometheus_and_alertmanager(watched, tmp_path, offset):
    store_of(watched.folder, past_jobs(100))
    with write_store(watched.store) as opened:
        opened.history.add_live("earlier", "", [], Position(time.time(), time.time()), None)
    clock, watched.text = OwnClock(tmp_path), lambda: "hpc_b 1\n"
    clock.set(offset)
    watched.site.rules += [{"alert": "Young", "expr": "hpc_b"}]
    with prometheus(tmp_path, watched.site.alerter["exporters"][0].removeprefix("http://")) as url:
        watched.site.alerter["prometheus"] = url
        alerter = watched.start(prefix=clock.prefix)
        watched.hook.wait_for("firing", "Young")
        assert f"The clock of Prometheus at {url} is " in alerter.output
        assert f"The clock of Alertmanager {watched.manager} is " in alerter.output
        watched.site.wait_for_evaluations(3)
        assert len(fetch_json(f"{watched.manager}/api/v2/alerts")) == 2
        watched.text = lambda: ""
        watched.hook.wait_for("resolved", "Young")
    assert watched.count("jobs") == 100


def test_ten_thousand_alerts_at_once(watched):
    def received(status):
        scrape = Scrape(fetch(f"{watched.manager}/metrics"))
        return scrape.value("alertmanager_alerts_received_total", status=status, version="v2") or 0

    watched.site.rules += [{"alert": "Flood", "expr": "hpc_a > 0", "annotations": {"summary": "{{ $labels.node }}"}}]
    watched.site.alerter["interval"] = "4s"
    alerter = watched.start()
    for value, status, count in ((1, "firing", 10_001), (0, "resolved", 1)):
        text = "".join(f'hpc_a{{node="n{number}"}} {value}\n' for number in range(10_000))
        watched.text = lambda text=text: text
        wait_for(lambda status=status: received(status) >= 10_000, f"the {status} alerts")
        wait_for(lambda count=count: len(fetch_json(f"{watched.manager}/api/v2/alerts")) == count, "each of them")
        assert watched.metric("forewarn_alerts", state="firing") == count
        assert watched.count("alerts") == 10_001
    assert not watched.hook.seen("resolved", "Steady")
    assert "Cannot send alerts" not in alerter.output
