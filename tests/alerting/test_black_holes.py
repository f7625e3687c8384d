"""Black holes are found by comparing like with like, and their innocent look-alikes are not."""

import itertools
import math

import pytest

from forewarn_alerting.incidents.black_holes import find_black_holes
from forewarn_alerting.store.store import memory_store, write_store
from forewarn_common.slurm.jobs import Job
from tests.support.failing_cluster import make_history

T = 1_700_000_010
LATER = T + 86400


def jobs(count, user, nodes, state="FAILED", *, at=0, every=2, runs=3, array=None, name="run", submit=None):
    """Jobs that start one after another. Those of an array are submitted together."""
    for index, node in zip(range(count), itertools.cycle(nodes.split())):
        start = T + at + index * every
        submitted = T + submit if submit is not None else T if array else start
        end = None if state == "RUNNING" else start + runs
        task = {"array_job_id": array, "array_tasks": str(index)} if array else {}
        code = 1 if state == "FAILED" else None
        yield Job(0, submitted, state, user, name=name, start=start, end=end, nodes=node, exit_code=code, **task)


def well(count, user, nodes, **options):
    return jobs(count, user, nodes, "COMPLETED", **{"runs": 600} | options)


def alive(count, user, nodes, **options):
    return jobs(count, user, nodes, "RUNNING", **{"every": 0} | options)


def several(count, node, **options):
    return [jobs(count, user, node, at=20 * index, **options) for index, user in enumerate(("ana", "bo", "cy"))]


@pytest.fixture
def find(tmp_path):
    paths = (tmp_path / f"{number}.db" for number in itertools.count())

    def find(*groups, until=LATER, since=-math.inf):
        with write_store(next(paths)) as store:
            numbered = enumerate(itertools.chain(*groups), 1)
            store.history.add_imported([("lab", job._replace(job_id=number)) for number, job in numbered])
            return find_black_holes(store, "lab", since, until)

    return find


def example():
    return [list(jobs(144, "alice", "n2", array=7)), list(alive(6, "alice", "n1 n3 n4", array=7))]


BAD = {
    "one user's tasks live elsewhere": (example(), {"n2": 144}),
    "ten victims and three survivors": ([jobs(10, "al", "n2", array=7), alive(3, "al", "n1", array=7)], {"n2": 10}),
    "the survivors started long before": (
        [jobs(30, "al", "n2", array=7, at=1800), alive(6, "al", "n1 n3", array=7)],
        {"n2": 30},
    ),
    "one script submitted in a loop": ([jobs(30, "al", "n2"), well(6, "al", "n1 n3", every=9)], {"n2": 30}),
    "a node goes bad in the middle of an array": (
        [
            well(40, "al", "n1 n2", array=7, every=30, runs=100),
            jobs(30, "al", "n2", array=7, at=1300),
            well(4, "al", "n1", array=7, at=1310),
        ],
        {"n2": 30},
    ),
    "tasks die after ten minutes": (
        [jobs(16, "al", "n2", array=7, runs=600), well(16, "al", "n1 n3", array=7, runs=7200)],
        {"n2": 16},
    ),
    "two nodes at once": ([jobs(144, "al", "n2 n4", array=7), alive(6, "al", "n1 n3", array=7)], {"n2": 72, "n4": 72}),
    "three users and nothing to compare with": (several(4, "n2"), {"n2": 12}),
    "ten users with one job each": ([jobs(1, f"u{n}", "n2", at=30 * n) for n in range(10)], {"n2": 10}),
    "three users on two nodes at once": ([*several(5, "n2"), *several(5, "n3")], {"n2": 15, "n3": 15}),
    "five users' jobs die at one moment": (
        [jobs(1, f"u{n}", "n2", at=600 * n, runs=9000 - 600 * n) for n in range(5)],
        {"n2": 5},
    ),
    "jobs of several nodes, with one in common": (
        [jobs(30, "al", "n[1-2] n[2-3] n2,n4", array=7), alive(4, "al", "n[5-6]", array=7)],
        {"n2": 30},
    ),
    "a broken script lands on the bad node too": (
        [*example(), jobs(40, "bo", "n1 n2 n3 n4", array=8)],
        {"n2": 144},
    ),
    "a later failure, after the repair": (
        [*example(), well(1, "bo", "n2", at=900), jobs(1, "cy", "n2", at=2000)],
        {"n2": 144},
    ),
}
INNOCENT = {
    "a broken array on the one free node": [jobs(150, "al", "n2", array=7), well(30, "al", "n1 n3", array=6)],
    "a broken array on every node": [jobs(150, "al", "n1 n2 n3", array=7)],
    "a broken script is mended and runs elsewhere": [jobs(30, "al", "n2"), well(30, "al", "n1 n3", at=180)],
    "a sound script is broken and runs on one node": [well(30, "al", "n1 n3"), jobs(30, "al", "n2", at=180)],
    "an array's last tasks have no input": [
        well(8, "al", "n2 n1 n3 n4", array=7, every=30),
        jobs(100, "al", "n2", array=7, at=600, every=0),
    ],
    "the last jobs of a loop have no input": [well(6, "al", "n1 n3", every=1), jobs(30, "al", "n2", at=6)],
    "half of an array's tasks fail": [
        jobs(12, "al", "n2", array=7),
        jobs(30, "al", "n1 n3 n4", array=7),
        well(30, "al", "n1 n3 n4", array=7),
    ],
    "a broken array and two unlucky users": [jobs(99, "al", "n2", array=7), jobs(1, "bo", "n2"), jobs(1, "cy", "n2")],
    "two broken arrays on every node": [jobs(60, "al", "n1 n2", array=7), jobs(60, "bo", "n1 n2", array=8)],
    "the same two nodes every time": [jobs(30, "al", "n[1-2]", array=7), alive(4, "al", "n[5-6]", array=7)],
    "time limits and memory limits": several(5, "n2", state="TIMEOUT") + several(5, "n2", state="OUT_OF_MEMORY"),
    "a failure every day": [jobs(1, f"u{n}", "n2", at=-86400 * n) for n in range(20)],
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_node_is_found_with_its_victims(find, name):
    groups, expected = BAD[name]
    assert {node: len(each.victims) for each in find(*groups) for node in each.nodes} == expected


@pytest.mark.parametrize("name", INNOCENT)
def test_a_look_alike_is_not_blamed_on_the_node(find, name):
    assert find(*INNOCENT[name]) == []


def test_it_is_known_soon_and_says_why(find):
    tenth = T + 21
    (incident,) = find(*example(), until=tenth + 90)
    assert incident.ends_at is None
    (incident,) = find(*example())
    assert (incident.starts_at, incident.ends_at, incident.users) == (T + 3, T + 289, {"alice": 144})
    assert incident.summary.startswith("n2 failed 144 jobs between ")
    assert incident.evidence == (
        "144 jobs of 1 user failed on this node.",
        "6 jobs of the same arrays or scripts ran well on other nodes.",
        "Half of the failed jobs ran for 3 seconds or less.",
        "They ended with exit code 1.",
    )


def test_users_whose_names_are_not_known_are_not_counted(find):
    (incident,) = find(jobs(20, "", "n2", array=7), alive(6, "", "n1", array=7))
    assert incident.evidence[0] == "20 jobs failed on this node."


def test_a_short_span_finds_the_whole_of_an_incident_that_it_touches(find):
    assert find(*example(), since=T + 200) == find(*example())
    assert find(*example(), since=T + 7200) == []


def test_the_future_changes_nothing_that_was_known(find):
    history, _ = make_history(3, days=4, nodes=3, spells=4)
    history.sort(key=lambda job: job.submit)

    def known(found, by):
        return {(each.job.job_id, each.known_at) for it in found for each in it.victims if each.known_at <= by}

    whole = find(history, until=2e9)
    moments = sorted({at for _, at in known(whole, math.inf)})
    assert len(moments) > 8
    for moment in moments[:: len(moments) // 4]:
        past = [
            job if job.end <= moment else job._replace(end=None, state="RUNNING", start=min(job.start, moment + 1))
            for job in history
        ]
        assert known(find(past, until=moment), moment) == known(whole, moment)


@pytest.mark.parametrize("packs", [True, False])
def test_synthetic_users_who_fail_at_random_and_in_bursts_raise_nothing(find, packs):
    history, _ = make_history(1, days=10, packs=packs)
    assert sum(job.state == "FAILED" for job in history) > 500
    assert find(history, until=2e9) == []


@pytest.mark.parametrize("runs", [1, 16, 39])
def test_ten_victims_in_one_second_leave_the_alert_time_to_fire_in_three_minutes(find, runs):
    """The exporter's poll and the feed's read each take up to 30 seconds more, and the search is given 6."""
    for at in range(0, 30, 3):
        victims = jobs(10, "al", "n2", at=at, every=0, runs=runs, array=7)
        (found,) = find(victims, alive(3, "al", "n1", at=at, array=7))
        assert len(found.victims) == 10
        assert max(each.known_at - each.job.end for each in found.victims) <= 180 - 66


def steps_to_search(history, until):
    """Count SQLite's work, in hundreds of its instructions."""
    with memory_store() as store:
        store.history.add_imported([("lab", job._replace(job_id=number)) for number, job in enumerate(history, 1)])
        steps = []
        store.database.connection.set_progress_handler(lambda: steps.append(1), 100)
        found = find_black_holes(store, "lab", T, until)
    return len(steps), [(each.nodes, len(each.victims)) for each in found]


def test_the_search_does_not_read_what_ran_long_afterwards():
    survivors = well(6, "alice", "n1", every=0, runs=5 * 86400, array=7)
    history = [*jobs(144, "alice", "n2", array=7), *survivors]
    later = well(2000, "alice", "n2 n[2-3]", at=7 * 86400)
    (alone, found), (steps, found_again) = (steps_to_search(each, LATER) for each in (history, [*history, *later]))
    assert found == found_again == [(("n2",), 144)]
    assert steps < 1.1 * alone


def test_jobs_on_many_nodes_are_not_read_again_for_each_node():
    def history(nodes):
        return [*well(1000, "bo", "n[90-99]"), *(job for node in range(nodes) for job in jobs(10, "al", f"n{node}"))]

    assert steps_to_search(history(20), LATER)[0] < 3 * steps_to_search(history(1), LATER)[0]


def test_a_repeated_search_spares_acquitted_nodes_and_finds_the_same():
    history, _ = make_history(3, days=1, spells=4)
    first, acquittals, spared, found = min(job.end for job in history), {}, 0, 0
    with memory_store() as store:
        store.history.add_imported([("lab", job) for job in history])
        for now in range(first, max(job.end for job in history), 3600):
            before = dict(acquittals)
            again = find_black_holes(store, "lab", now - 7200, now, acquittals=acquittals)
            assert again == find_black_holes(store, "lab", now - 7200, now)
            spared, found = (
                spared + sum(before.get(node) is each for node, each in acquittals.items()),
                found + len(again),
            )
    assert spared
    assert found


def test_a_node_is_judged_again_once_tasks_elsewhere_have_had_time_to_live():
    history, acquittals = [*jobs(12, "alice", "n2", runs=60, array=7), *alive(6, "alice", "n1", at=80, array=7)], {}
    with memory_store() as store:
        store.history.add_imported([("lab", job._replace(job_id=number)) for number, job in enumerate(history, 1)])
        found = [len(find_black_holes(store, "lab", T, T + wait, acquittals=acquittals)) for wait in (120, 150, 420)]
    assert found == [0, 0, 1]
