"""From synthetic sacct text to advice, which must never go under what a job used."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.commands.explain import explain
from forewarn_alerting.jobs.importing.attempts import LenientReader
from forewarn_alerting.jobs.importing.command import import_files
from forewarn_alerting.jobs.importing.rows import Line, read_rows
from forewarn_alerting.store.store import read_store, write_store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import Config
from forewarn_common.slurm.steps import NO_TOTALS
from forewarn_common.slurm.values import parse_bytes
from forewarn_insights.efficiency.advice import PartitionLimits, advise
from forewarn_insights.efficiency.explanation import explain_stored
from forewarn_insights.efficiency.lookup import parse_job
from tests.support.explained_jobs import GIB, START, stored, used_job
from tests.support.zones import paris_time

HOUR, DAY = 3600, 86400


def job(*steps, at=START, seconds=HOUR, cpus=8, nodes=1, mem="64G", busy=8, **cells):
    """By default it keeps 8 CPUs busy for an hour of ten. A cell that is None is left out."""
    tres = f"cpu={cpus},mem={mem},node={nodes}"
    own = {"JobIDRaw": 7, "JobID": 7, "User": "ana", "State": "COMPLETED", "Submit": at, "Start": at}
    own |= {"End": at + seconds, "Elapsed": clock(seconds), "Timelimit": "10:00:00", "TotalCPU": clock(busy * seconds)}
    own |= {"ReqTRES": tres, "AllocTRES": tres} | cells
    rows = [own]
    for name, first, last, more in steps:
        ids = {key: f"{own[key]}.{name}" for key in ("JobIDRaw", "JobID")}
        times = {"Submit": at + first, "Start": at + first, "End": at + min(last, seconds)}
        rows.append(ids | times | {"State": "COMPLETED"} | more)
    return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]


def step(name, peak, first=0, last=DAY, tasks=1, **cells):
    return name, first, last, {"MaxRSS": peak, "NTasks": tasks} | cells


def clock(seconds):
    return f"{seconds // HOUR:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def text_of(*jobs):
    rows = [row for rows in jobs for row in rows]
    names = list(dict.fromkeys(name for row in rows for name in row))
    return "".join(
        "|".join(map(str, cells)) + "\n" for cells in [names, *([r.get(n, "") for n in names] for r in rows)]
    )


def options(told):
    return dict(item["line"].removeprefix("#SBATCH --").split("=") for item in told["advice"])


class Store:
    def __init__(self, path, write, capsys):
        self.path, self._write, self._capsys = path, write, capsys

    def add(self, *jobs, tail=""):
        assert import_files([self._write("in", text_of(*jobs) + tail)], self.path, Config(), None, None) == 0
        self._capsys.readouterr()
        return self

    def explain_all(self, wanted):
        explain(wanted, self.path, Config(), None, "jsonl")
        return [json.loads(line) for line in self._capsys.readouterr().out.splitlines()]

    def explain(self, wanted="7"):
        (told,) = self.explain_all(wanted)
        return told


@pytest.fixture
def store(tmp_path, write, capsys):
    return Store(tmp_path / "s.db", write, capsys)


SHELL = step("batch", "4M")
SPREAD = {"cpus": 8, "nodes": 2, "mem": "128G"}
MEMORY = {
    "one program": (job(step("batch", "4G")), {"mem": "5G"}),
    "every task": (job(step(0, "1G", tasks=8)), {"mem": "10G"}),
    "steps in turn": (job(step(0, "4G", 0, 1800), step(1, "8G", 1800)), {"mem": "10G"}),
    "steps side by side": (job(step(0, "4G"), step(1, "4G")), {}),
    "steps with no times": (job(*(step(n, "4G", Start="", End="") for n in (0, 1))), {}),
    "the script beside a step": (job(step("batch", "8G"), step(0, "8G")), {"mem": "20G"}),
    "a login beside the script": (job(step("batch", "8G"), step("extern", "8G")), {"mem": "20G"}),
    "no count of tasks": (job(step(0, "1G", tasks="")), {"mem": "10G"}),
    "no steps": (job(), {}),
    "first steps cut off by -S": (job(SHELL, step(3, "1G", 3000)), {}),
    "all steps cut off by -S": (job(SHELL, TotalCPU="00:01"), {}),
    "steps left out of the file": (job(step("batch", "1G", TotalCPU="00:20")), {}),
    "a small program at work": (job(SHELL), {"mem": "100M"}),
    "a step that lost its samples": (job(SHELL, step(0, "", 0, 3000), step(1, "1G", 3000)), {}),
    "a moment's step is no matter": (job(step(0, "0", 0, 1), step(1, "4G", 1)), {"mem": "5G"}),
    "steps too short to sample": (job(SHELL, *(step(n, "1M", 20 * n, 20 * n + 20) for n in range(180))), {}),
    "a job too short to sample": (job(step("batch", "1M"), seconds=25), {}),
    "a short job that did nothing": (
        job(step("batch", "1M"), seconds=25, TotalCPU="00:00.002", cpus=1),
        {"mem": "100M"},
    ),
    "a short job may have grown": (job(step("batch", "4G"), seconds=50), {"mem": "8G"}),
    "tasks across nodes": (job(step(0, "2G", tasks=8), **SPREAD), {"mem-per-cpu": "2560M"}),
    "a large script on the first node": (
        job(step("batch", "6G"), step(0, "2G", tasks=8), **SPREAD),
        {"mem-per-cpu": "10G"},
    ),
    "an odd task across nodes": (job(step(0, "4G", tasks=3), **SPREAD), {"mem-per-cpu": "2560M"}),
    "a large step on one node": (
        job(step(0, "8G", 0, 60, AllocTRES="cpu=4,node=1"), step(1, "100M", 60, tasks=8), **SPREAD),
        {"mem-per-cpu": "2560M"},
    ),
    "a large step on one CPU": (
        job(step(0, "8G", 0, 60, AllocTRES="cpu=1,node=1"), step(1, "100M", 60, tasks=8), **SPREAD),
        {"mem-per-cpu": "10G"},
    ),
    "CPUs that it did not ask for": (
        job(step(0, "2G", tasks=4), ReqTRES="cpu=4", **SPREAD),
        {"mem-per-cpu": "2560M"},
    ),
    "CPUs that may come with its memory": (job(step("batch", "4G"), ReqTRES="cpu=1,mem=64G"), {}),
    "nodes that nothing measured": (job(step("batch", "4G"), **SPREAD), {}),
    "nodes known only by name": (job(step("batch", "4G"), AllocTRES="cpu=8,mem=64G", NodeList="n[1-2]"), {}),
    "a step failed": (job(step(0, "1G", State="FAILED")), {}),
}


@pytest.mark.parametrize(("rows", "expected"), MEMORY.values(), ids=MEMORY)
def test_memory(store, rows, expected):
    assert {name: value for name, value in options(store.add(rows).explain()).items() if "mem" in name} == expected


@given(
    st.lists(st.tuples(st.integers(1, 4096), st.integers(1, 4), st.integers(0, 9), st.integers(1, 9)), max_size=5),
    st.integers(1, 4096),
)
def test_advised_memory_holds_all_that_ran_at_any_moment(sruns, script):
    steps = [
        step(number, f"{size}M", 100 * first, 100 * (first + length), tasks)
        for number, (size, tasks, first, length) in enumerate(sruns)
    ]
    lines = text_of(job(step("batch", f"{script}M"), *steps, mem="1T")).splitlines()
    ((_, read),) = LenientReader().read(read_rows(map(Line._make, enumerate(lines)), None, pytest.fail), pytest.fail)
    running = [
        [size * tasks for size, tasks, first, length in sruns if first <= at < first + length] for at in range(18)
    ]
    assert read.total_rss_bytes == (script + max(map(sum, running))) << 20
    advised = [
        item.line.partition("=")[2] for item in advise([JobRecord("", read)], PartitionLimits()) if "--mem" in item.line
    ]
    assert [parse_bytes(amount) > read.total_rss_bytes for amount in advised] == [True] * (max(map(len, running)) < 2)


def test_steps_side_by_side_are_scored_together(store):
    told = store.add(job(*(step(n, "4G") for n in range(8)))).explain()
    assert (told["scores"]["memory"]["efficiency"], told["scores"]["memory"]["basis"]) == (0.5, "at most")


def test_a_later_file_that_lacks_the_first_steps_takes_nothing_away(store):
    store.add(job(SHELL, step(0, "32G", 0, 600), step(1, "1G", 600)))
    told = store.add(job(SHELL, busy=1)).explain()
    assert (parse_bytes(options(told)["mem"]) > 40 * GIB, told["scores"]["cpu"]["efficiency"]) == (True, 1)


@pytest.mark.parametrize("last", ["7.1|7.1||COMPLETED|17", "7.1|7.1||COMPLETED|1|99:99|1||||||32G|1"])
def test_a_step_that_cannot_be_read_may_be_the_largest(store, last):
    assert "mem" not in options(store.add(job(step(0, "1G", 0, 60)), tail=last).explain())


@pytest.mark.parametrize(("sampled_from", "expected"), [(None, None), (60, "5G"), (3000, None)])
def test_a_job_with_no_steps_is_advised_on_memory_only_from_samples_of_its_whole_run(store, sampled_from, expected):
    old = used_job(7, busy=1, **NO_TOTALS)
    with write_store(stored(store.path, [old])) as opened, opened.database.connection:
        for after in (sampled_from, 3590) if sampled_from else ():
            opened.database.connection.execute(
                "INSERT INTO job_usage VALUES ('', 7, ?, ?, 1, 0.5, 0, 0, 0, NULL, NULL, NULL, NULL, NULL)",
                (START, START + after),
            )
    assert options(store.explain()).get("mem") == expected


def as_released(store):
    """Leave only what forewarn 0.1.0 stored."""
    later = [*NO_TOTALS.keys() - {"step_rss_bytes"}, "elapsed", "clocks_back_at"]
    with write_store(store.path) as opened, opened.database.connection:
        opened.database.connection.execute(f"UPDATE jobs SET {', '.join(f'{name} = NULL' for name in later)}")
    return store


RELEASED = {
    "one serial program": (job(step("batch", "4G"), busy=1), {"ntasks": "1", "cpus-per-task": "1", "mem": "10G"}),
    "a few threads": (job(step("batch", "4G"), busy=2), {"ntasks": "1", "cpus-per-task": "2", "mem": "45G"}),
    "one CPU": (job(step("batch", "4G"), cpus=1, busy=1), {"mem": "10G"}),
    "every task": (job(step(0, "1G", tasks=8)), {"mem-per-cpu": "1440M"}),
    "tasks across nodes": (job(step(0, "2G", tasks=8), **SPREAD), {"mem-per-cpu": "2880M"}),
    "busy steps side by side": (job(*(step(n, "4G") for n in range(8))), {"mem-per-cpu": "5760M"}),
    "idle steps side by side": (job(*(step(n, "4G") for n in range(8)), TotalCPU="00:09"), {"mem-per-cpu": "5760M"}),
    "nodes that nothing measured": (job(step("batch", "1G"), **SPREAD), {}),
    "only a shell was sampled": (job(SHELL, step(0, "0"), busy=1), {}),
}


@pytest.mark.parametrize(("rows", "expected"), RELEASED.values(), ids=RELEASED)
def test_a_job_that_the_first_release_stored(store, rows, expected):
    advised = options(as_released(store.add(rows)).explain())
    assert {name: value for name, value in advised.items() if name != "time"} == expected


def test_time_is_not_cut_for_a_job_whose_end_the_first_release_guessed(store):
    times = {"Submit": "2026-10-25T01:20:00", "Start": "2026-10-25T01:30:00", "End": "2026-10-25T02:30:00"}
    with paris_time():
        store.add(job(busy=2, Elapsed=None, **times))
        assert options(as_released(store).explain()) == {}


PROGRAM = step("batch", "60G")
CPUS = {
    "one program": (job(PROGRAM, busy=2), {"ntasks": "1", "cpus-per-task": "2", "mem": "64G"}),
    "an MPI step too short to sample": (job(PROGRAM, step(0, "", 0, 1, tasks=8), busy=1), {}),
    "steps side by side": (job(step(0, "1G"), step(1, "1G"), busy=2), {}),
    "no steps": (job(busy=1), {}),
    "a GPU to feed": (job(PROGRAM, busy=1, AllocTRES="cpu=8,mem=64G,node=1,gres/gpu=1"), {}),
    "memory not known": (job(PROGRAM, busy=1, ReqTRES="cpu=8", AllocTRES="cpu=8"), {}),
    "more memory than it had": (job(PROGRAM, busy=1, mem="50G"), {}),
    "CPUs that it did not ask for": (job(PROGRAM, busy=1, ReqTRES="cpu=1"), {}),
}


@pytest.mark.parametrize(("rows", "expected"), CPUS.values(), ids=CPUS)
def test_cpus(store, rows, expected):
    assert {name: value for name, value in options(store.add(rows).explain()).items() if name != "time"} == expected


def test_cpus_are_not_cut_unless_the_time_that_this_may_take_can_be_had(store):
    slow = JobRecord("", used_job(seconds=30_000))
    assert [item.line for item in advise([slow], PartitionLimits(time_limit=36_000))] == ["#SBATCH --mem=1280M"]
    assert advise([slow], PartitionLimits(time_limit=DAY))[-1].line == "#SBATCH --time=16:40:00"
    store.add(job(PROGRAM, busy=1, State="PREEMPTED"), job(PROGRAM, busy=1, at=START + HOUR))
    assert options(store.explain()) == {}


@pytest.mark.parametrize(
    "cells",
    [{"Elapsed": "01:00:00"}, {"Elapsed": None, "ElapsedRaw": HOUR}, {"Elapsed": None, "Suspended": "04:00:00"}],
)
def test_time_spent_suspended_is_not_run_time(store, cells):
    told = store.add(job(PROGRAM, seconds=5 * HOUR, Timelimit="01:30:00", TotalCPU="07:55:00", **cells)).explain()
    assert [round(told["scores"][name]["efficiency"], 2) for name in ("cpu", "time")] == [0.99, 0.67]
    assert (told["advice"], "after 1 hour" in told["ending"]) == ([], True)


def test_with_no_elapsed_a_job_that_outlasted_its_limit_has_no_run_time(store):
    told = store.add(job(PROGRAM, seconds=5 * HOUR, Timelimit="01:30:00", TotalCPU="07:55:00", Elapsed=None)).explain()
    assert ([told["scores"][name]["efficiency"] for name in ("cpu", "time")], told["advice"]) == ([None, None], [])


@pytest.mark.parametrize(("elapsed", "share", "advised"), [("02:00:00", 1, "03:00:00"), (None, None, None)])
def test_a_job_that_ends_in_the_hour_that_comes_twice(store, elapsed, share, advised):
    times = {"Submit": "2026-10-25T01:20:00", "Start": "2026-10-25T01:30:00", "End": "2026-10-25T02:30:00"}
    with paris_time():
        store.add(job(seconds=2 * HOUR, Elapsed=elapsed, **times))
    told = store.explain()
    assert (told["scores"]["cpu"]["efficiency"], options(told).get("time")) == (share, advised)


@pytest.mark.parametrize(
    ("rows", "name", "expected"),
    [
        (job(PROGRAM, cpus=2, busy=92), "cpu", {}),
        (job(step("batch", "3G"), mem="1G"), "memory", {"time": "01:30:00"}),
        (job(PROGRAM, Timelimit="00:20:00"), "time", {"time": "01:30:00"}),
    ],
)
def test_use_far_beyond_the_allocation_gets_no_score(store, rows, name, expected):
    told = store.add(rows).explain()
    assert (told["scores"][name]["value"], options(told)) == (None, expected)
    assert "more than it was given" in told["scores"][name]["sentence"]


def test_a_job_that_ran_far_over_its_limit_is_advised_more_than_it_ran(store):
    assert options(store.add(job(State="TIMEOUT", Timelimit="00:20:00")).explain()) == {"time": "02:00:00"}


def task(index, *steps, **cells):
    return job(*steps, JobIDRaw=7 + index, JobID=f"7_{index}", **cells)


@pytest.mark.parametrize("wanted", ["7", "7_0", "7_1", "8"])
@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (task(2, step("batch", "16G"), seconds=2 * HOUR), {"mem": "20G", "time": "03:00:00"}),
        (task(2, step("batch", "60G"), State="OUT_OF_MEMORY"), {"mem": "128G"}),
        (task(2, step("batch", "1G"), State="CANCELLED by 5"), {}),
        (job(JobIDRaw=9, JobID="7_[2-99]", State="CANCELLED", Start="None"), {}),
        (task(2, State="RUNNING", End="Unknown"), {}),
    ],
)
def test_a_task_is_advised_for_its_whole_array(store, wanted, last, expected):
    store.add(task(0, step("batch", "1G")), task(1, step("batch", "1G")), last)
    assert options(store.explain(wanted)) == expected


def component(offset, *steps, **cells):
    return job(*steps, JobIDRaw=7 + offset, JobID=f"7+{offset}", **cells)


def test_each_component_is_explained_and_names_the_others(store):
    store.add(component(0, step(0, "4G")), component(1, step(1, "8G"), cpus=16, busy=1))
    first, second = store.explain_all("7")
    assert [(told["job"], options(told)) for told in (first, second)] == [
        ("7+0", {"mem": "5G", "time": "01:30:00"}),
        ("7+1", {"mem": "10G", "time": "01:30:00"}),
    ]
    assert ("7+1 (completed)" in first["ending"], "7+0 (completed)" in second["ending"]) == (True, True)
    assert store.explain("7+1") == store.explain("8") == second


def test_nothing_is_cut_for_a_component_that_stopped_when_another_ran_out_of_memory(store):
    store.add(component(0, step(0, "4G")), component(1, step(0, "60G", State="OUT_OF_MEMORY")))
    assert list(map(options, store.explain_all("7"))) == [{}, {"mem": "128G"}]


@pytest.mark.parametrize("user", ["ana", "bo"])
@pytest.mark.parametrize("make", [job, lambda *steps, **cells: task(1, *steps, **cells)], ids=["job", "array"])
def test_an_id_that_has_wrapped_around_is_only_its_newest_job(store, make, user):
    store.add(make(State="TIMEOUT", User=user), task(0, step("batch", "4G"), at=START + 90 * DAY))
    told = store.explain()
    assert (told["state"], "earlier" in told["ending"], options(told)["mem"]) == ("COMPLETED", False, "5G")


def test_a_user_finds_only_their_own_job_of_an_id(store):
    store.add(job(State="FAILED", User="bo"), job(at=START + 90 * DAY))
    with read_store(store.path) as opened:
        found = {user: explain_stored(opened, "", parse_job("7"), user, None) for user in ("ana", "bo", "cy")}
    assert [[each.state for each in found[user]] for user in found] == [["COMPLETED"], ["FAILED"], []]


@pytest.mark.parametrize(
    ("series", "may_do_without"),
    [({}, True), ({"gpu_utilization": {"mean": 0.01, "max": 1}}, False), ({"gpu_memory_bytes": {"max": GIB}}, False)],
)
def test_a_job_that_used_its_gpu_at_all_is_not_told_to_do_without(store, series, may_do_without):
    signature = json.dumps({"gpu_utilization": {"mean": 0.01, "max": 0.01}} | series)
    with write_store(stored(store.path, [used_job(7, gpus=2)])) as opened, opened.database.connection:
        opened.database.connection.execute("INSERT INTO job_signatures VALUES ('', 7, ?, ?)", (START, signature))
    assert ("ask for" in store.explain()["notes"][-1]) == may_do_without
