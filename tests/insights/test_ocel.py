"""The event log, as pm4py reads it."""

import json
import resource
import sqlite3
from contextlib import closing

import pm4py
import pytest
from pm4py.objects.ocel.validation import ocel20_rel_validation

from forewarn.commands.export import write_export
from forewarn.main import main
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.node_loads import NodeLoad
from forewarn_alerting.store.outages import Outage
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import Config, load_config
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_insights.demo.cluster import Faults, SyntheticCluster
from forewarn_insights.demo.history import write_history
from forewarn_insights.exports.event_log import EVENT_TYPES, OBJECT_TYPES, EventLog
from tests.release.readings import FIXTURES, unpack
from tests.support.histories import START, store_of, synthetic_jobs
from tests.support.markers import slow
from tests.support.processes import forewarn

NAME = 'a "b"\'); DROP TABLE event;\n\\ é'
FIRST = Job(7, START, "NODE_FAIL", "ann", "bio", "batch", name=NAME, start=START + 5, end=START + 60, nodes="n[1-2]")
FIRST = FIRST._replace(unix_group="staff")
JOBS = [
    FIRST._replace(cpus=8, time_limit=600.0),
    FIRST._replace(submit=START + 60, state="FAILED", start=START + 60, end=START + 60, nodes="n1", exit_code=3),
    Job(8, START + 70, "PENDING", "bob", partition="batch,gpu", array_job_id=8, array_tasks="1-9"),
    Job(9, START + 80, "CANCELLED", end=START + 90),
]
FIRST_ID, SECOND_ID = f"job:lab/7@{START}", f"job:lab/7@{START + 60}"
READERS = {"log.json": pm4py.read_ocel2_json, "log.sqlite": pm4py.read_ocel2_sqlite}


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path) as opened:
        drained = Event("node_state", START + 30.5, node=NodeState("n2", "down", ("drain",), "fan"))
        opened.history.add_live("synthetic", "lab", [drained], Position(0, 0), None)
        # An exporter that starts again repeats the state.
        states = {10: "RUNNING", 20: "SUSPENDED", 22: "SUSPENDED", 25: "RUNNING", 60.5: "COMPLETING"}
        updates = [Event("update", START + at, FIRST._replace(state=state, end=None)) for at, state in states.items()]
        for events in (updates[:2], updates):
            opened.history.add_live("synthetic", "lab", events, Position(0, 0), None)
        readings = [(1, "n1", 0.5, 900), (9, "n1", 8.0, 900), (50, "n1", 8.0, 100), (9, "login", 1.0, 5)]
        opened.node_loads.add(NodeLoad(START + at, "lab", *rest) for at, *rest in readings)
    store_of(tmp_path, [Job(7, START + 100, "PENDING", "ann")], "other")
    return store_of(tmp_path, JOBS, "lab")


def exported(store, name, since=0):
    write_export("ocel", store, Config(), since, store.with_name(name))
    return store.with_name(name)


@pytest.mark.parametrize("name", READERS)
def test_pm4py_reads_the_events_objects_and_links(store, name):
    done = forewarn("export", "ocel", "--db", store, "--out", store.with_name(name))
    assert (done.returncode, done.stdout, done.stderr) == (0, f"Wrote {store.with_name(name)}\n", "")
    log = READERS[name](str(store.with_name(name)))
    events, objects = log.events.set_index("ocel:eid"), log.objects.set_index("ocel:oid")
    links = log.relations.groupby("ocel:eid")["ocel:oid"].agg(set)
    seen = [
        (round(row["ocel:timestamp"].timestamp() - START, 3), row["ocel:activity"], links[i])
        for i, row in events.iterrows()
    ]
    lost = {"incident:lab/1", "node:lab/n2"}
    owners, both = (
        {"user:lab/ann", "group:lab/staff", "account:lab/bio", "partition:lab/batch"},
        {"node:lab/n1", "node:lab/n2"},
    )
    assert sorted(seen, key=lambda event: event[:2]) == [
        (0, "submit", {FIRST_ID, *owners}),
        (5, "start", {FIRST_ID, *owners, *both}),
        (20, "suspend", {FIRST_ID, *owners, *both}),
        (25, "resume", {FIRST_ID, *owners, *both}),
        (30.5, "incident start", lost),
        (30.5, "node state change", {"node:lab/n2"}),
        (60, "end", {FIRST_ID, *owners, *both, *lost}),
        (60, "requeue", {FIRST_ID, SECOND_ID, *owners, *both}),
        (60, "submit", {SECOND_ID, *owners}),
        (60.001, "start", {SECOND_ID, *owners, "node:lab/n1"}),
        (60.002, "end", {SECOND_ID, *owners, "node:lab/n1"}),
        (60.5, "completing", {FIRST_ID, *owners, *both}),
        (70, "submit", {f"job:lab/8@{START + 70}", "user:lab/bob", "partition:lab/batch", "partition:lab/gpu"}),
        (80, "submit", {f"job:lab/9@{START + 80}"}),
        (90, "end", {f"job:lab/9@{START + 80}"}),
        (100, "submit", {f"job:other/7@{START + 100}", "user:other/ann"}),
    ]
    assert objects["ocel:type"].value_counts().to_dict() == {
        "job": 5,
        "user": 3,
        "partition": 2,
        "node": 2,
        "account": 1,
        "group": 1,
        "incident": 1,
    }
    assert objects.loc[FIRST_ID, ["name", "job_id", "time_limit"]].tolist() == [NAME, 7, 600]
    assert events.loc["e5", ["state", "flags", "reason"]].tolist() == ["down", "drain", "fan"]
    assert (events.loc["e2", "cpus"], events.loc["e11", "exit_code"]) == (8, 3)
    assert log.o2o[["ocel:oid", "ocel:oid_2", "ocel:qualifier"]].values.tolist() == [[SECOND_ID, FIRST_ID, "continues"]]
    assert (objects.loc["incident:lab/1", "kind"], events.loc["e8", "state"]) == ("nodes_lost", "NODE_FAIL")
    changes = [
        (row["ocel:oid"], row["ocel:timestamp"].timestamp() - START, row["ocel:field"], float(row[row["ocel:field"]]))
        for _, row in log.object_changes.iterrows()
    ]
    # From JSON, pm4py takes an attribute's first value for the object's own.
    assert changes[-2:] == [("node:lab/n1", 9, "load", 8), ("node:lab/n1", 50, "free_memory_bytes", 100)]


def test_an_incident_ends_and_a_resize_is_no_requeue(tmp_path):
    with open_store(tmp_path) as opened:
        opened.outages.add([Outage("", "n2", START + 50, START + 900, "down", "fan")])
    resized = [Job(3, START, "RESIZING", start=START, end=START + 9), Job(3, START + 9, "COMPLETED", end=START + 20)]
    events = json.loads(exported(store_of(tmp_path, [FIRST, *resized]), "log.json").read_text())["events"]
    assert {event["type"] for event in events} == {"submit", "start", "end", "incident start", "incident end"}


def test_a_store_of_the_first_release_gives_a_log_that_says_what_it_lacks(tmp_path, capsys):
    store = unpack(FIXTURES / "format-1", tmp_path) / "forewarn.db"
    assert len(pm4py.read_ocel2_json(str(exported(store, "log.json"))).events) > 100
    notes = capsys.readouterr().err
    assert all(f"The log has no {what}" in notes for what in ("suspend", "node's load", "groups"))


@pytest.mark.parametrize(("user_labels", "groups"), [("plain", 1), ("hashed", 1), ("none", 0)])
def test_an_imported_group_is_hidden_as_users_are(tmp_path, write, user_labels, groups):
    exporter = {"user_labels": user_labels, "user_hash_key_file": str(write("key", "secret"))}
    sacct = write("sacct.txt", f"JobIDRaw|User|Group|State|Submit|Start|End\n1|ann|zqsmith|PENDING|{START}||\n")
    options = ["--db", str(tmp_path / "a.db"), "--config", str(write("c.yml", {"exporter": exporter}))]
    assert not main(["import", str(sacct), *options])
    text = exported(tmp_path / "a.db", "log.json").read_text()
    assert ("zqsmith" in text, text.count('"id":"group:')) == (user_labels == "plain", groups)


def test_sqlite_has_the_standards_keys_and_keeps_them(store):
    path = exported(store, "log.sqlite")
    satisfied, unsatisfied = ocel20_rel_validation.apply(str(path))
    assert (len(satisfied) >= 24, unsatisfied) == (True, [])
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []


@pytest.mark.parametrize(("since", "events"), [(0, 16), (START + 75, 4), (START + 1000, 1)])
def test_json_declares_its_attributes_and_has_every_object_that_it_names(store, since, events):
    """The incident still lasts, so each of these logs has its start."""
    log = json.loads(exported(store, "log.json", since).read_text())
    assert list(log) == ["eventTypes", "objectTypes", "events", "objects"]
    times = [event["time"] for event in log["events"]]
    assert (len(times), times) == (events, sorted(times))
    for kind, keys in (("event", {"name", "value"}), ("object", {"name", "value", "time"})):
        declared = {(each["name"], field["name"]) for each in log[f"{kind}Types"] for field in each["attributes"]}
        for entry in log[f"{kind}s"]:
            for field in entry["attributes"]:
                assert ((entry["type"], field["name"]) in declared, set(field), type(field["value"])) == (
                    True,
                    keys,
                    str,
                )
    named = {link["objectId"] for entry in log["events"] + log["objects"] for link in entry["relationships"]}
    named |= {"node:lab/n1", "node:lab/login"}  # They have readings, if no event.
    assert sorted(named) == sorted(entry["id"] for entry in log["objects"])


@pytest.mark.parametrize("name", READERS)
def test_a_full_disk_leaves_the_last_export_as_it_was(tmp_path, name):
    store, out = store_of(tmp_path / "store", synthetic_jobs(500)), tmp_path / name
    out.write_text("before")
    limit = resource.RLIMIT_FSIZE, (100_000, 100_000)
    done = forewarn("export", "ocel", "--db", store, "--out", out, preexec_fn=lambda: resource.setrlimit(*limit))
    assert (done.returncode, done.stderr.startswith(f"{out}: cannot be written")) == (2, True)
    assert (out.read_text(), list(tmp_path.glob("*.partial*"))) == ("before", [])


def test_bad_input_names_the_file_at_fault_and_leaves_nothing(store, write):
    with pytest.raises(InputError, match=r"log\.xml: is not a format"):
        exported(store, "log.xml")
    with pytest.raises(InputError, match=r"notes\.txt: cannot be read as a store"):
        exported(write("notes.txt", "not a store" * 100), "log.sqlite")
    assert not list(store.parent.glob("log*"))


def test_a_jobs_name_does_not_tell_whose_a_pseudonym_is(tmp_path):
    (tmp_path / "key").write_text("secret")
    (tmp_path / "c.yml").write_text(f"exporter: {{user_labels: hashed, user_hash_key_file: {tmp_path}/key}}")
    config, out = load_config(tmp_path / "c.yml"), tmp_path / "log.json"
    ann = load_pseudonymizer(config)("ann")
    jobs = [Job(7, START, "PENDING", ann, name="ann_run_3"), Job(8, START, "PENDING", ann, name="annealing")]
    write_export("ocel", store_of(tmp_path, jobs), config, 0, out)
    attributes = [each["attributes"] for each in json.loads(out.read_text())["objects"] if each["type"] == "job"]
    names = [one["value"] for each in attributes for one in each if one["name"] == "name"]
    assert names == [f"{ann}_run_3", "annealing"]


def demo_store(folder):
    slow("it makes four weeks of jobs")
    with open_store(folder) as opened:
        write_history(SyntheticCluster(START, Faults()), opened, START)
    return folder / "forewarn.db"


def test_the_demos_log_has_all_but_requeues(tmp_path):
    log = EventLog(demo_store(tmp_path), 0, None, None)
    assert {entry.type for entry in log.entries()} == {*EVENT_TYPES, *OBJECT_TYPES} - {"requeue"}
    assert list(log.missing()) == []
