"""`forewarn import`: from sacct's text to the store."""

import bz2
import gzip
import json
import lzma
import os
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn_alerting.jobs.importing import storing
from forewarn_alerting.jobs.importing.command import import_files
from forewarn_alerting.jobs.importing.rows import MAX_LINE_LENGTH, Line, read_lines, read_rows
from forewarn_alerting.jobs.importing.storing import MIN_SHIFTED_JOBS
from forewarn_alerting.store import history
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import open_store, read_store, write_store
from forewarn_common.config.settings import Config, load_config
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job, job_from_sacct, stand_in_id
from tests.support.breakage import query, small_disk
from tests.support.markers import slow
from tests.support.processes import SHARED_DATA, forewarn, lacking
from tests.support.zones import paris_time

T = 1_750_000_000  # 2025-06-15T17:06:40 in Paris.
DAY = 86400
NEEDED = {"JobIDRaw": "7", "User": "ana", "State": "FAILED", "Submit": T, "Start": T + 10, "End": T + 20}
PLAIN = Job(7, T, "FAILED", "ana", start=T + 10, end=T + 20)
HEADER = "JobID|JobName|User|State|Submit|Start|End|ReqTRES\n"
ROWS = (
    "7|café|ana|FAILED|2025-06-15T17:06:40|2025-06-15T17:06:50|2025-06-15T17:07:00|cpu=2,mem=1G\n"
    "8|b|bo|CANCELLED by 5|2025-06-15T17:06:41|None|2025-06-15T17:07:00|cpu=1\n"
)
CLEAN = HEADER + ROWS
CCR = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,ExitCode,State,"
    "NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)


def sacct(*rows, without=()):
    full = [NEEDED | row for row in rows]
    names = [name for name in dict.fromkeys(name for row in full for name in row) if name not in without]
    return "".join(
        "|".join(map(str, cells)) + "\n" for cells in [names, *([r.get(n, "") for n in names] for r in full)]
    )


@pytest.fixture(autouse=True)
def in_paris():
    with paris_time():
        yield


class Importer:
    def __init__(self, folder, write, capsys):
        self.folder, self.path, self._write, self._capsys = folder, folder / "forewarn.db", write, capsys

    def __call__(self, content, columns=None, cluster=None, config=None, status=0):
        done = import_files([self._write("in", content)], self.path, config or Config(), columns, cluster)
        self.out, self.err = self._capsys.readouterr()
        assert done == status, self.err
        return [job for _, job in self.stored()] if self.path.exists() else []

    def stored(self):
        with read_store(self.path) as store:
            return list(store.jobs.with_executables())

    def live(self, job, cluster="", accounted=True):
        events = [
            Event("end", T, job, accounted=accounted),
            Event("node_state", T, node=NodeState("n1", "idle", (), "")),
        ]
        with open_store(self.folder) as store:
            store.history.add_live("e", cluster, events, Position(0, 0), None)


@pytest.fixture
def load(tmp_path, write, capsys):
    return Importer(tmp_path / "data", write, capsys)


def quoted(text, delimiter):
    return "".join(delimiter.join(f'"{cell}"' for cell in line.split("|")) + "\n" for line in text.splitlines())


SAME = {
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "gzipped UTF-16 with no BOM": gzip.compress(CLEAN.encode("utf-16-le")),
    "-p": CLEAN.replace("\n", "|\n"),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Latin-1": CLEAN.encode("latin-1"),
    "lower case": HEADER.lower() + ROWS,
    "titles": "Jobs by User, State\n$ sacct -P -o JobID,JobName,User,State,Submit,Start,End,ReqTRES\n\n" + CLEAN,
    "blank lines and headers": CLEAN.replace("\n", "\n\n") + "|||||||\n\ufeff" + HEADER,
    **{f"delimiter {mark}": CLEAN.replace("|", mark) for mark in ("\t", ";", ",", "^|^", "@@", " | ")},
    "quoted": quoted(CLEAN, ","),
    "epoch": CLEAN.replace("2025-06-15T17:06:40", str(T)),
    "milliseconds": CLEAN.replace("2025-06-15T17:06:40", f"{T}000"),
    "zone": CLEAN.replace("T17:06:40", "T15:06:40Z"),
    "spelled": CLEAN.replace("2025-06-15T", "15 Jun 2025 "),
    "dotted": CLEAN.replace("2025-06-15T", "15.06.2025 "),
    "no last newline": CLEAN.strip(),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_other_spellings_give_the_same_jobs(load, content):
    jobs = load(content)
    assert [(job.name, job.state, job.submit, job.start) for job in jobs] == [
        ("café", "FAILED", T, T + 10),
        ("b", "CANCELLED", T + 1, None),
    ]
    assert load.err == ""
    assert load(CLEAN) == jobs
    assert "0 new, 0 updated, 2 already there" in load.out


@pytest.mark.parametrize("content", [ROWS, ROWS.replace("\n", "|\n"), ROWS.replace("|", "\t"), CLEAN])
def test_format_names_the_columns(load, content):
    assert load(content, "jobid,JobName%30,USER,State%-20,Submit,Start,End,ReqTRES") == load(CLEAN)
    assert "2 already there" in load.out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("JobName|State|Start\nx|FAILED|1\n", "in:1: lacks the columns JobIDRaw (or JobID), User, Submit, End\n"),
        (ROWS, "in:1: has no header"),
        ("", "is empty"),
        (HEADER, "has no jobs"),
        (HEADER.replace("|", "   "), "without -P"),
        (b"PK\x03\x04\x14\0\0\0", "a workbook or an archive"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cut short"),
        (CLEAN.replace("2025-06-15T", "06/07/2025 "), "could have the day or the month first"),
        (sacct({"MaxRSS": "225.280K"}), "MaxRSS `225.280K` is not a size"),
        (CLEAN.replace("T17:07:00", ""), "End `2025-06-15` is not a time"),
        ("x" * MAX_LINE_LENGTH + "x", "longer than the limit"),
        (HEADER + "what\n" * 2000, "in:1001: not read further"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_with_no_good_line_is_refused(load, content, message):
    load(content, status=2)
    assert message in load.err
    assert not load.path.exists()


def test_bad_lines_are_shown_and_the_good_ones_stored(load):
    bad = [{"Submit": "soon"}, {"End": T}, {"JobIDRaw": "3.0"}, {"State": ""}, {"MaxRSS": "9" * 20 + "P"}]
    jobs = load(sacct(*bad, {}) + "9|ana\n")
    assert jobs == [PLAIN]
    assert [line.split(":")[1] for line in load.err.splitlines() if line[0] == "/"] == [*"234568", " warning"]
    assert "1 job, 6 bad lines" in load.out


def test_a_line_that_is_cut_short_does_not_swallow_the_next(load):
    assert [job.job_id for job in load(HEADER + "6|cut\n" + ROWS)] == [7, 8]
    assert "in:2: has 2 cells for 8 columns" in load.err


@given(st.lists(st.text("ab |\n\"'", max_size=8), min_size=1, max_size=4), st.sampled_from(["", "|"]))
def test_any_job_name_comes_back(names, end):
    rows = [f"{number}|{name}|ana|FAILED|{T}|{T}|{T}|cpu=1{end}" for number, name in enumerate(names)]
    lines = (Line(*pair) for pair in enumerate("\n".join([HEADER.strip() + end, *rows]).split("\n"), 1))
    assert [row["JobName"] for _, row in read_rows(lines, None, lambda *bad: pytest.fail(str(bad)))] == names


def test_a_delimiter_that_two_texts_could_own_is_not_guessed(load):
    load(sacct({"JobName": "a|b", "WorkDir": "/c"}), status=2)
    assert "could be part of JobName or WorkDir" in load.err
    assert load(sacct({"JobName": "a|b", "Timelimit": "1:00", "WorkDir": "/c|d"}))[0].name == "a|b"


def test_a_job_can_span_the_hour_that_comes_twice(load):
    (job,) = load(
        sacct({"Submit": "2025-10-26T02:40:00", "Start": "2025-10-26T02:50:00", "End": "2025-10-26T02:10:00"})
    )
    assert job.end - job.start == 1200


TURN = 1_761_440_400  # On 2025-10-26, 03:00 in Paris became 02:00.


def that_night(spell, without=()):
    """Jobs every five minutes, some of them an array's tasks, and one that scrontab runs every hour."""
    rows = []
    for number, submit in enumerate(range(TURN - 7200, TURN + 7200, 300), start=1):
        start = submit + 700 * (number % 4)
        ids = {"JobIDRaw": number, "JobID": number if number % 3 else f"{number}_0"}
        rows.append(ids | {"Submit": submit, "Start": start, "End": start + 1000 * (number % 6)})
    rows += [
        {"JobIDRaw": 99, "JobID": 99, "Submit": at, "Start": at + 5, "End": at + 9}
        for at in range(TURN - 7000, TURN + 7200, 3600)
    ]
    spelled = (
        row
        | {"ElapsedRaw": row["End"] - row["Start"]}
        | {name: spell(row[name]) for name in ("Submit", "Start", "End")}
        for row in rows
    )
    return sacct(*spelled, without=without)


def local(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))


@pytest.mark.parametrize("without", [(), ["ElapsedRaw"], ["JobIDRaw"]])
def test_local_times_of_the_night_when_clocks_go_back_join_the_stored_jobs(load, without):
    exact = load(that_night(str))
    assert load(that_night(local, without)) == exact
    assert "0 new, 0 updated, 52 already there" in load.out


@pytest.mark.parametrize("without", [(), ["ElapsedRaw"], ["JobIDRaw"]])
def test_exact_times_of_that_night_correct_the_guessed_ones(load, without):
    guessed = load(that_night(local, without))
    assert (len(guessed), load(that_night(local, without))) == (52, guessed)
    corrected = load(that_night(str))
    load.path.unlink()
    assert corrected == load(that_night(str))


def test_exact_times_of_that_night_correct_those_that_the_first_release_guessed(load):
    exact = load(that_night(str))
    with write_store(load.path) as store, store.database.connection:
        for name in ("submit", "start", "end"):
            earlier = f"{name} = {name} - 3600 WHERE {name} - {TURN} BETWEEN 0 AND 3599"
            store.database.connection.execute(f"UPDATE OR REPLACE jobs SET {earlier}")
        store.database.connection.execute("UPDATE jobs SET elapsed = NULL")
    assert load(that_night(str)) == exact


def test_a_running_job_of_that_night_ends_after_its_true_start(load):
    load.live(Job(7, TURN + 60, "RUNNING", "ana", start=TURN + 120), accounted=False)
    (job,) = load(sacct({"Submit": local(TURN + 60), "Start": local(TURN + 120), "End": local(TURN + 180)}))
    assert (job.submit, job.start, job.end) == (TURN + 60, TURN + 120, TURN + 180)


@pytest.mark.parametrize(
    ("cells", "mebibytes"),
    [
        ({"ReqMem": "190000Mn", "NNodes": 20, "AllocCPUS": 720}, 3_800_000),
        ({"ReqMem": "100Mn", "ReqNodes": 1, "NodeList": "n[1-3]"}, 300),
        ({"ReqMem": "100Mc", "NCPUS": 4}, 400),
        ({"ReqMem": "100Mc", "ReqCPUS": 1, "AllocCPUS": 2, "ReqTRES": "cpu=1,mem=100M"}, 200),
        ({"ReqMem": "100Mc", "ReqCPUS": 3, "AllocCPUS": 0}, 300),
        ({"ReqMem": "100M", "ReqCPUS": 1, "AllocCPUS": 2}, 100),
    ],
)
def test_memory_by_the_node_or_cpu_comes_with_each_that_was_given(load, cells, mebibytes):
    assert load(sacct(cells))[0].memory_bytes == mebibytes << 20


def test_what_a_job_had_used_while_it_ran_is_forgotten_when_it_ends(load):
    load(sacct({"State": "RUNNING", "End": "Unknown", "Elapsed": "00:02", "TotalCPU": "00:02"}))
    assert load(sacct({})) == [PLAIN]


def test_a_record_from_an_older_exporter_keeps_what_an_import_told(load):
    (job,) = load(sacct({"JobID": "6+1", "Elapsed": "00:04"}))
    load.live(PLAIN)
    assert load.stored() == [("", job)] == [("", PLAIN._replace(elapsed=4, het_job_id=6, het_job_offset=1))]


def test_on_a_full_disk_it_says_which_jobs_were_kept(tmp_path, write, monkeypatch):
    monkeypatch.setattr(storing, "BATCH", 200)
    jobs = write("in", sacct(*({"JobIDRaw": number} for number in range(3000))))
    with small_disk(tmp_path / "disk", "4m") as disk:
        disk.fill(leaving=600_000)
        with pytest.raises(InputError) as refusal:
            import_files([jobs], disk.folder / "s.db", Config(), None, None)
        disk.free()
        kept = [job_id for (job_id,) in query(disk.folder / "s.db", "SELECT job_id FROM jobs ORDER BY 1")]
        assert kept == list(range(len(kept)))
        assert f"the first {len(kept):,} of 3,000 jobs were kept" in str(refusal.value)
        assert import_files([jobs], disk.folder / "s.db", Config(), None, None) == 0
        assert query(disk.folder / "s.db", "SELECT count(*) FROM jobs") == [(3000,)]


def test_steps_give_memory_and_cpu_time(load):
    steps = [{"JobIDRaw": f"7.{n}", "User": "", "MaxRSS": f"{n}K", "TotalCPU": "01:00"} for n in (2, 1)]
    assert load(sacct({}, *steps)) == [PLAIN._replace(max_rss_bytes=2048, cpu_seconds=120)]
    assert load(sacct({"TotalCPU": "03:00"}, *steps))[0].cpu_seconds == 180


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"ReqTRES": "cpu=3,mem=1M,node=2", "ReqCPUS": "9", "AllocTRES": "cpu=8,mem=4M,node=4"}, (3, 1 << 20, 2)),
        ({"ReqCPUS": "3", "ReqMem": "2Mc", "ReqNodes": "1K"}, (3, 6 << 20, 1024)),
        ({"ReqTRES": "cpu=3,node=2", "ReqMem": "1.50Gn"}, (3, 3 << 30, 2)),
        ({"ReqCPUS": "8", "ReqMem": "2147486648Mn"}, (8, 24000 << 20, None)),
        ({"ReqMem": "4G"}, (None, 4 << 30, None)),
        ({"ReqMem": "4Gn", "NNodes": "2", "NCPUS": "8"}, (None, None, None)),
        ({"ReqMem": "0?", "ReqNodes": "2-4"}, (None, None, 2)),
    ],
)
def test_the_request_is_never_the_allocation(cells, expected):
    job = job_from_sacct({name: str(cell) for name, cell in NEEDED.items()} | cells)
    assert (job.requested_cpus, job.requested_memory_bytes, job.requested_nodes) == expected


def test_few_columns_do_not_blank_a_richer_record(load):
    rich = PLAIN._replace(name="x", cpus=8, gpus=1, cpu_seconds=5, requested_cpus=2, executables=("sh",), start=None)
    load.live(rich)
    assert load(sacct({"ReqCPUS": 2, "TotalCPU": "00:00:00", "QOS": "low"})) == [rich._replace(qos="low")]
    assert load(sacct({"State": "RUNNING", "End": "Unknown"})) == [rich._replace(qos="low")]


@pytest.mark.parametrize("order", [1, -1])
def test_the_feed_keeps_the_request(load, order):
    for job in [Job(7, T, "PENDING", requested_cpus=2), PLAIN][::order]:
        load.live(job)
    assert load.stored() == [("", PLAIN._replace(requested_cpus=2))]


def test_tasks_and_components_with_no_raw_id_stay_apart(load):
    text = sacct(
        *({"JobID": name} for name in ("4+0", "4+1", "6_0", "6_0.batch", "6_1", "6_[2-9%2]")), without=["JobIDRaw"]
    )
    jobs = load(text)
    assert [job.job_id for job in jobs] == [4, 5, *(stand_in_id(6, task) for task in "012")]
    assert load(text) == jobs
    assert "3 array tasks had no JobIDRaw" in load.out


@pytest.mark.parametrize("live_first", [True, False])
def test_a_task_takes_its_raw_id_from_any_record(load, live_first):
    task = PLAIN._replace(array_job_id=6, array_tasks="1")
    steps = [
        lambda: load.live(task, accounted=False),
        lambda: load(sacct({"JobID": "6_1", "QOS": "q"}, without=["JobIDRaw"])),
    ]
    for step in steps if live_first else reversed(steps):
        step()
    assert load.stored() == [("", task._replace(qos="q"))]


@pytest.mark.parametrize(
    ("live", "cells", "options", "expected"),
    [
        (None, ["a"], {}, {"a"}),
        (None, ["a"], {"cluster": "b"}, {"b"}),
        (None, [""], {"config": Config(cluster="c")}, {"c"}),
        ("", ["a"], {}, {""}),
        ("site", ["a"], {}, {"site"}),
        ("site", [""], {}, {"site"}),
        ("site", ["a", "b"], {}, {"site", "a", "b"}),
        ("site", ["a"], {"cluster": "a"}, {"site", "a"}),
    ],
)
def test_cluster_names(load, live, cells, options, expected):
    if live is not None:
        load.live(PLAIN, live)
    load(sacct(*({"Cluster": cell} for cell in cells)), **options)
    assert sorted(name for name, _ in load.stored()) == sorted(expected)


def test_the_first_cluster_in_the_alerters_store_is_its_own_and_a_second_is_not(load, write):
    config = load_config(write("forewarn.yml", {"alerter": {"data_dir": str(load.folder)}}))
    for name in "aba":
        load(sacct({"Cluster": name}), config=config)
    assert sorted(name for name, _ in load.stored()) == ["", "b"]
    assert "with the alerter's own jobs (Slurm calls it `a`" in load.out


def test_users_are_pseudonymized_as_in_the_feed(load, write):
    write("key", "secret")
    config = load_config(write("forewarn.yml", "exporter: {user_labels: hashed, user_hash_key_file: key}"))
    ana, bo = map(load_pseudonymizer(config), ("ana", "bo"))
    jobs = load(sacct({"Account": "pi_bo"}, {"JobIDRaw": 8, "User": "bo", "Account": "physics"}), config=config)
    assert [(job.user, job.account) for job in jobs] == [(ana, f"pi_{bo}"), (bo, "physics")]
    assert ana != "ana"


def test_a_blanked_node_list_does_not_mean_that_a_job_never_ran(load):
    jobs = load(sacct({"NodeList": ""}, {"JobIDRaw": 8, "NodeList": "None assigned"}))
    assert [job.start for job in jobs] == [T + 10, None]


def later_by(seconds, ids=range(MIN_SHIFTED_JOBS)):
    return [{"JobIDRaw": n + 1} | {name: NEEDED[name] + seconds for name in ("Submit", "Start", "End")} for n in ids]


def test_the_same_jobs_in_another_time_zone_are_refused(load):
    load(sacct(*later_by(0)))
    with pytest.raises(InputError, match="has these jobs already, but 2 hours earlier"):
        load(sacct(*later_by(7200)))
    assert len(load.stored()) == MIN_SHIFTED_JOBS


def test_jobs_that_run_every_hour_under_one_id_are_not_taken_for_another_zone(load):
    load(sacct(*later_by(0), *later_by(3600)))
    assert len(load(sacct(*later_by(7200)))) == 3 * MIN_SHIFTED_JOBS


def test_it_warns_of_jobs_from_the_future(load):
    soon = int(time.time()) + 3600
    load(sacct({"State": "RUNNING", "End": soon}))
    assert not load.err
    load(sacct({"End": soon}))
    assert "1 job from the future, so the time zone may be wrong" in load.err


def test_it_tells_of_jobs_that_would_be_pruned(load):
    load(sacct({"Submit": 100, "Start": 100, "End": 200}, {"End": int(time.time())}))
    assert "1 job ended more than 365 days ago" in load.out


def test_pruning_goes_in_shares_and_takes_what_belongs_to_a_job(tmp_path):
    jobs = [(f"c{n % 3}", PLAIN._replace(job_id=n)) for n in range(history.PRUNED_AT_ONCE + 1)]
    jobs += [("c0", Job(1, 5, "PENDING")), ("c1", PLAIN._replace(job_id=0, end=T + 99))]
    with open_store(tmp_path) as store:
        tables = store.history
        tables.add_imported(jobs)
        rest = {"job_usage": ", ".join("0" * 11), "job_signatures": "''", "job_risks": "0, 0"}
        for table, values in rest.items():
            store.database.connection.execute(f"INSERT INTO {table} SELECT cluster, job_id, submit, {values} FROM jobs")
        assert [tables.prune(T + 50), tables.prune(T + 50)] == [True, False]
        for table in ("jobs", *rest):
            assert store.database.connection.execute(f"SELECT cluster, job_id FROM {table}").fetchall() == [("c1", 0)]


@pytest.mark.parametrize(
    ("fields", "is_kept"),
    [
        pytest.param({"start": T + 8 * DAY, "time_limit": DAY}, True, id="waited long, and runs"),
        pytest.param({}, True, id="still waits"),
        pytest.param({"start": T, "time_limit": 30 * DAY}, True, id="has run long"),
        pytest.param({"start": T}, True, id="has no limit"),
        pytest.param({"start": T, "time_limit": 60}, False, id="its end was missed"),
        pytest.param({"submit": T - 400 * DAY}, False, id="was last heard of over a year ago"),
        pytest.param({"job_id": 8}, False, id="has a later attempt"),
    ],
)
def test_retention_spares_a_job_that_may_not_be_over(tmp_path, fields, is_kept):
    job, later = Job(7, T, "RUNNING")._replace(**fields), Job(8, T + 8 * DAY, "PENDING")
    with open_store(tmp_path) as store:
        store.history.add_imported([("", job), ("", later)])
        store.history.prune(T + DAY)
        assert [each for _, each in store.jobs.with_executables()] == [job] * is_kept + [later]


def test_from_a_pipe_into_a_new_private_file(tmp_path):
    path = tmp_path / "new/any name?"
    done = forewarn("import", "-", "--db", path, input=sacct({}))
    assert (done.returncode, done.stderr, path.stat().st_mode & 0o777) == (0, "", 0o600)
    assert json.loads(forewarn("jobs", "--db", path, "--output", "jsonl").stdout)["job_id"] == "7"


def test_one_file_can_mix_utf_8_and_latin_1_whatever_it_is_called(write):
    path = write("plain.gz", "café\n".encode() + "café\n".encode("latin-1"))
    assert [line.text for line in read_lines(str(path))] == ["café", "café"]


@pytest.mark.parametrize("raw", [CLEAN.encode("utf-16"), gzip.compress(CLEAN.encode())], ids=["UTF-16", "gzip"])
def test_a_pipe_may_deliver_one_byte_at_a_time(tmp_path, raw):
    def trickle():
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            for byte in raw:
                pipe.write(bytes([byte]))
                os.sched_yield()

    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=trickle, daemon=True).start()
    assert [line.text for line in read_lines(str(tmp_path / "pipe"))] == CLEAN.splitlines()


def test_while_an_alerter_has_the_store(load):
    with open_store(load.folder) as store:
        load(sacct({}))
        assert list(store.jobs.with_executables()) == [("", PLAIN)]


def test_another_programs_database_is_left_alone(load):
    load.folder.mkdir()
    with closing(sqlite3.connect(load.path)) as connection:
        connection.execute("CREATE TABLE other (a)")
    with pytest.raises(InputError, match="another program's database"):
        load(CLEAN)


@pytest.mark.parametrize(
    ("name", "columns", "count"), [("graham", None, 133025), ("mira", None, 22508), ("ccr", CCR, 15989)]
)
def test_real_histories_import_whole(load, name, columns, count):
    slow("imports a large history")
    path = SHARED_DATA / f"jobs/{name}.sacct.gz"
    if not path.exists():
        lacking(f"needs {path}")
    jobs = load(path.read_bytes(), columns)
    assert (len(jobs), load.err) == (count, "")
    assert all(job.requested_cpus for job in jobs)
