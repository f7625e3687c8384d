"""The anonymous data set holds nothing that was planted in the store, and no small group."""

import json
import re
from datetime import UTC, datetime

import pytest

from forewarn.commands.export import write_export
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import Config, load_config
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job
from tests.support.histories import DAY, store_of
from tests.support.processes import forewarn

THEN, FIRST_ID, CLUSTER = 1_712_345_678, 87_654_000, "zqcluster"
TEXTS = ("user", "account", "partition", "qos", "name", "reason", "nodes")
SECRET = "0123456789abcdef" * 4


def planted(number, shift=0, **changes):
    """Six users run alike jobs, every other round of which fails. Each field holds something that can be sought."""
    submit = THEN + shift + number * 10_007
    job = Job(
        FIRST_ID + number,
        submit,
        "FAILED" if number // 6 % 2 else "COMPLETED",
        **{field: f"zq{field}{number % 6}" for field in TEXTS},
        array_job_id=FIRST_ID + 500,
        array_tasks=str(3_917_000 + number),
        eligible=submit + 1,
        start=submit + 777,
        end=submit + 777 + 2345,
        time_limit=7020.0,
        cpus=3,
        memory_bytes=3_000_000_123,
        node_count=1,
        gpus=1,
        exit_code=number // 6 % 2,
        signal=0,
        cpu_seconds=3777.0,
        max_rss_bytes=1_234_567,
        step_rss_bytes=1_234_567,
        total_rss_bytes=1_345_678,
        rss_bytes_per_cpu=456_789,
        most_steps=1,
        most_tasks=5_791,
        failed_steps=6_173,
        read_bytes=918_273_645,
        written_bytes=546_372_819,
        gpu_busy_seconds=1_937.0,
        gpu_memory_bytes=7_654_321,
        elapsed=2345,
        suspended=8_527,
        het_job_id=76_543_000,
        het_job_offset=7_351,
        clocks_back_at=1_698_541_200,
        requested_cpus=3,
        requested_memory_bytes=3_000_000_123,
        requested_nodes=1,
        unix_group="zqgroup",
        failed_node="zqfailed",
        cancelled_by=str(FIRST_ID + 900),
        canceller="zqcanceller",
        folder="zqfolder",
        command="zqcommand",
        extension="zqextension",
        dependency="zqdependency",
        blamed_at=submit + 4000 if number == 24 else None,  # The others' failures must stay their own.
        chain_id=FIRST_ID if number == 23 else None,
        executables=("/home/zqpath/zqprogram",),
    )
    assert all(job._replace(exit_code=1, signal=1, blamed_at=1, chain_id=1)), (
        "a new field of Job needs something planted in it"
    )
    return job._replace(**changes)


def planted_store(folder, jobs):
    store = store_of(folder, jobs, CLUSTER)
    with open_store(folder) as opened:
        down = Event("node_state", THEN, node=NodeState("zqnodes0", "down", (), "zqexcuse"))
        opened.history.add_live("http://zqexporter", CLUSTER, [down], Position(THEN, THEN), None)
        signature = {"cpu_efficiency": {"mean": 0.5371, "max": 0.9, "count": 9}, "/scratch/zqseries": {"mean": THEN}}
        opened.usage.finish([], [((CLUSTER, *job[:2]), signature) for job in jobs])
    return store


def exported(store, config=None, what="community"):
    write_export(what, store, config or Config(), 0, store.with_name("out.json"))
    return store.with_name("out.json").read_text()


def leaks(text):
    numbers = [float(number) for number in re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", text)]
    times = [number / unit for number in numbers for unit in (1, 1000, 60**-1, 3600**-1)]
    found = {
        "name": "zq" in text.lower(),
        "path": "/" in text,
        "id": any(FIRST_ID <= number < FIRST_ID + 1000 or 3_917_000 <= number < 3_918_000 for number in numbers),
        "time": any(abs(time - THEN) < 100 * DAY for time in times),
        "date": bool(re.search(r"\d{4}-\d\d-\d\d|\d\d:\d\d", text)),
        "exact amount": bool({777, 2345, 7020, 3777, 1_234_567, 3_000_000_123, 0.5371} & set(numbers)),
    }
    return {kind for kind, is_there in found.items() if is_there}


@pytest.fixture
def store(tmp_path):
    return planted_store(tmp_path, [*map(planted, range(24)), planted(24, state="zqstate")])


@pytest.fixture
def keyed(write):
    write("key", SECRET)
    return load_config(write("config.yml", {"exporter": {"user_labels": "hashed", "user_hash_key_file": "key"}}))


def users_in(text):
    return {row["user"] for row in json.loads(text)["fingerprints"]}


def test_nothing_planted_gets_out(store):
    out = store.with_name("out.json")
    done = forewarn("export", "community", "--db", store, "--out", out)
    assert (done.returncode, done.stderr[:19]) == (0, "25 of 25 ended jobs")
    assert sum(row["jobs"] for row in json.loads(out.read_text())["fingerprints"]) == 25
    assert leaks(out.read_text()) == set()


def test_the_search_finds_each_kind_of_leak(store):
    assert leaks(exported(store, what="ocel")) == {"name", "path", "id", "time", "date", "exact amount"}
    clean, job = exported(store), planted(3)
    slips = [getattr(job, field) for field in (*TEXTS, "job_id", "array_job_id", "array_tasks", "executables")]
    slips += [CLUSTER, job.submit, job.end * 1000, job.start // 3600, str(datetime.fromtimestamp(job.end, UTC).date())]
    for slip in slips:
        assert leaks(clean.replace('"day"', f'"slip": {json.dumps(slip)}, "day"', 1)), slip


def test_the_same_jobs_at_another_time_and_place_give_the_same_file(tmp_path, keyed):
    """So these cannot be in it in any spelling."""
    elsewhere = dict.fromkeys(("account", "partition", "qos", "reason", "nodes"), "other") | {"executables": ()}
    moved = [planted(n, 40_000_003, job_id=n + 1, array_job_id=None, array_tasks="", **elsewhere) for n in range(24)]
    here = exported(store_of(tmp_path / "a", map(planted, range(24)), CLUSTER), keyed)
    assert exported(store_of(tmp_path / "b", moved, "far"), keyed) == here
    assert len(users_in(here)) == 6


def test_what_it_holds(store):
    data = json.loads(exported(store))
    assert (data["format"], data["version"]) == ("forewarn-community", 1)
    pattern = {"state": "FAILED", "exit_code": 1, "signal": 0, "run_seconds": 4096, "jobs": 12, "users": 6}
    assert data["failure_patterns"] == [pattern]
    assert data["score_distributions"]["time"] == [{"from": 50, "jobs": 12}]  # A third of the limit; 60% is full marks.
    assert data["score_distributions"]["io"] == []
    rows = data["fingerprints"]
    assert {row["day"] for row in rows} == {0, 1, 2}
    assert {row["state"] for row in rows} == {"COMPLETED", "FAILED", "OTHER"}
    assert [(row["day"], row["user"]) for row in rows] == sorted((row["day"], row["user"]) for row in rows)
    coarse = {"cpus": 4, "memory_bytes": 2**32, "time_limit_seconds": 8192, "wait_seconds": 1024}
    assert rows[0].items() >= (coarse | {"series": {"cpu_efficiency": 0.5}}).items()


@pytest.mark.parametrize(("users", "is_kept"), [(4, False), (5, True)])
def test_groups_of_too_few_users_are_left_out_however_many_jobs_they_have(tmp_path, users, is_kept):
    rare = {"state": "TIMEOUT", "requested_cpus": 512}
    jobs = [planted(n, **rare, user=f"zquser{n % users}") for n in range(100, 140)]
    store_of(tmp_path, jobs, "second")  # The same people on another cluster are no more people, nor is a blank name.
    data = json.loads(
        exported(planted_store(tmp_path, [*map(planted, range(12)), *jobs, planted(200, **rare, user="")]))
    )
    assert any(row["cpus"] == 512 for row in data["fingerprints"]) == is_kept
    assert any(row["state"] == "TIMEOUT" for row in data["failure_patterns"]) == is_kept
    assert any(row["from"] == 0 for row in data["score_distributions"]["time"]) == is_kept
    assert any(row["cpus"] == 4 for row in data["fingerprints"])


def test_one_users_store_gives_an_empty_data_set(tmp_path):
    data = json.loads(exported(planted_store(tmp_path, [planted(n, user="zq") for n in range(12)])))
    assert not any([data["fingerprints"], data["failure_patterns"], *data["score_distributions"].values()])


def test_with_no_key_file_two_exports_share_no_hash(store):
    first = users_in(exported(store))
    assert (len(first), first & users_in(exported(store))) == (6, set())


def test_a_key_file_gives_lasting_hashes_that_are_not_the_metrics(store, keyed, write):
    text = exported(store, keyed)
    assert text == exported(store, keyed)
    pseudonymize = load_pseudonymizer(keyed)
    labels = [pseudonymize(prefix + planted(n).user) for n in range(6) for prefix in ("", "user\0")]
    assert not any(part in text for part in (SECRET, *labels))
    write("key", SECRET.upper())
    assert not users_in(text) & users_in(exported(store, keyed))


def test_a_key_that_could_be_guessed_is_refused(store, keyed, write):
    write("key", "\n")
    with pytest.raises(InputError, match="under 16 bytes"):
        exported(store, keyed)
    assert not list(store.parent.glob("out.json*"))


@pytest.mark.parametrize(("peak", "expected"), [(None, []), (2_900_000_000, [{"from": 0, "jobs": 6}])])
def test_the_memory_distribution_counts_only_jobs_whose_peak_is_known(tmp_path, peak, expected):
    jobs = [planted(n, state="OUT_OF_MEMORY", max_rss_bytes=peak) for n in range(6)]
    assert json.loads(exported(planted_store(tmp_path, jobs)))["score_distributions"]["memory"] == expected
