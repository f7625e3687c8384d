"""Where results go: standard output, and files that exist already."""

import os
import subprocess
from pathlib import Path

import pytest

from forewarn_common.files import write_output
from tests.support.alerting import rule_file
from tests.support.histories import store_of, synthetic_jobs
from tests.support.processes import FOREWARN, forewarn, free_port


def shell(script, *arguments):
    return subprocess.run(["sh", "-c", script, FOREWARN, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('"$0" jobs --db "$1" >/dev/full', "no space left on device"),
        ('"$0" export rules >/dev/full', "no space left on device"),
        ('"$0" jobs --db "$1" >&-', "it is closed"),
    ],
)
def test_standard_output_that_fails_is_named(tmp_path, script, cause):
    done = shell(script, store_of(tmp_path, synthetic_jobs(500)))
    assert (done.returncode, done.stderr.splitlines()[:-1]) == (2, [f"standard output: cannot be written: {cause}"])


@pytest.fixture
def unread(tmp_path):
    """Give a command's status when the reader of its output and errors has already gone."""

    def unread(*arguments):
        reading, writing = os.pipe()
        os.close(reading)
        with os.fdopen(writing) as pipe:
            return subprocess.run([FOREWARN, *arguments], stdout=pipe, stderr=pipe, cwd=tmp_path).returncode

    return unread


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("test passing.yml", 0),
        ("test passing.yml failing.yml", 1),
        ("test empty.yml", 2),
        ("backtest clash.yml --series s.csv", 1),
        ("check --connect --config away.yml", 1),
        ("no-such-command", 2),
        ("--help", 0),
    ],
)
def test_a_closed_pipe_changes_no_status(write, unread, command, status):
    for name, value in (("passing", 1), ("failing", 2)):
        write(f"{name}.yml", {"tests": [{"promql_expr_test": [{"expr": "1", "exp_samples": [{"value": value}]}]}]})
    write("empty.yml", "")
    write("clash.yml", rule_file({"alert": "A", "expr": "m"}, {"alert": "B", "expr": "m / on () m"}))
    write("s.csv", "timestamp,node,m\n0,a,1\n0,b,1\n")
    away = {"rules": [], "alertmanagers": [f"http://127.0.0.1:{free_port()}"]}
    write("away.yml", {"exporter": {"slurm": "none", "nodes": []}, "alerter": away})
    assert unread(*command.split()) == status


def test_a_closed_pipe_cuts_no_work_short(tmp_path, write, unread):
    rows = [f"{number}|ana|COMPLETED|10|20|30" for number in range(1, 100)]
    write("jobs.txt", "\n".join(["JobID|User|State|Submit|Start|End", "0|a line to warn of", *rows]))
    db = tmp_path / "a.db"
    unread("import", "jobs.txt", "--db", db)
    assert len(forewarn("jobs", "--db", db, "--output", "jsonl").stdout.splitlines()) == len(rows)
    assert unread("jobs", "--db", db) == 0


def test_a_file_that_is_replaced_keeps_its_permissions(tmp_path, write):
    (out := write("out.json", "old")).chmod(0o600)
    assert forewarn("export", "ocel", "--db", store_of(tmp_path, synthetic_jobs(5)), "--out", out).returncode == 0
    assert (out.stat().st_mode & 0o777, out.read_text()[0]) == (0o600, "{")


def test_a_file_behind_a_descriptor_is_added_to(write):
    with (log := write("log", "before\n")).open("a") as file:
        write_output(Path(f"/dev/fd/{file.fileno()}"), b"after\n")
    assert log.read_text() == "before\nafter\n"


def test_predictions_do_not_replace_the_model(tmp_path, write):
    model, store = write("m.onnx", "a model"), store_of(tmp_path, [])
    done = forewarn("evaluate", "job-failure", "--db", store, "--model", model, "--predictions", model)
    assert (done.returncode, "is also what is being read" in done.stderr) == (2, True)


def test_a_name_that_is_not_utf_8_is_refused(tmp_path):
    done = forewarn("import", "-", "--db", tmp_path / "a.db", "--cluster", "caf\udce9", input="")
    assert (done.returncode, "--cluster: is not valid" in done.stderr) == (2, True)


def test_check_refuses_a_file_for_the_data_folder(write):
    done = forewarn("check", "--config", write("c.yml", {"alerter": {"data_dir": "c.yml"}}))
    assert (done.returncode, "c.yml is a file" in done.stderr) == (2, True)
