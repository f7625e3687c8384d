"""The commands that end by themselves, run as a user runs them."""

import json
import socket
import subprocess
import sys

import pytest

from forewarn.main import main
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import open_store
from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job
from tests.support.alerting import rule_file
from tests.support.exposition import Scrape
from tests.support.monitoring import alertmanager, prometheus, promtool, webhook
from tests.support.processes import forewarn, free_port


def test_collect_reads_this_machine(write):
    done = forewarn("collect", "--config", write("c.yml", {"cluster": "lab", "exporter": {"slurm": "none"}}))
    assert done.returncode == 0
    scrape, name = Scrape(done.stdout), socket.gethostname().partition(".")[0]
    assert scrape.by("hpc_node_up", "node") == {name: 1}
    assert scrape.value("hpc_node_load1") >= 0
    assert {sample.labels["cluster"] for sample in scrape.samples} == {"lab"}
    assert f"Node {name}: collecting cpu, load, memory" in done.stderr
    assert promtool("check", "metrics", stdin=done.stdout) == ""


def test_collect_prints_the_rest_when_slurm_fails(write, tmp_path):
    for name in ("squeue", "scontrol"):
        write(f"bin/{name}", "#!/bin/sh\necho 'Unable to contact slurm controller' >&2; exit 1").chmod(0o755)
    done = forewarn("collect", env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"})
    assert done.returncode == 0
    assert (Scrape(done.stdout).value("hpc_slurm_up"), Scrape(done.stdout).value("hpc_node_up")) == (0, 1)
    assert "squeue exited with status 1: Unable to contact slurm controller" in done.stderr


def test_the_exporter_loads_no_numerical_library(write):
    code = "import sys; from forewarn.main import main; main(); sys.exit(str({'numpy', 'sklearn'} & set(sys.modules)))"
    config = write("c.yml", {"exporter": {"slurm": "none"}})
    done = subprocess.run([sys.executable, "-c", code, "collect", "--config", config], capture_output=True, text=True)
    assert done.stderr.endswith("set()\n")


@pytest.mark.parametrize("command", ["run", "exporter", "alerter", "collect", "check"])
def test_a_wrong_config_ends_any_command_with_status_2(write, tmp_path, command):
    write("c.yml", "exporter:\n  interval: 30\n")
    done = forewarn(command, "--config", "c.yml", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "c.yml:2: interval: `30` has no unit\n  fix: write `30s` for seconds or `30m` for minutes\n"


@pytest.mark.parametrize("command", ["run", "check"])
def test_every_file_is_checked_in_one_run(write, tmp_path, command):
    write("c.yml", "exporter:\n  ssh: {key_file: nokey}\nalerter:\n  rules: [a.yml, b.yml]\n")
    write("a.yml", rule_file({"alert": "A", "expr": "up =="}))
    write("b.yml", "group: []")
    done = forewarn(command, "--config", "c.yml", cwd=tmp_path)
    assert done.returncode == 2
    assert [line.split(" ")[0] for line in done.stderr.splitlines()[::2]] == ["c.yml:2:", "a.yml:5:", "b.yml:1:"]


def test_check_takes_rule_files(write, tmp_path):
    write("r.yml", rule_file({"alert": "A", "expr": "up == 0"}))
    assert forewarn("check", "r.yml", cwd=tmp_path).stdout == "r.yml: valid, 1 rule\n"
    missing = forewarn("check", "no.yml", cwd=tmp_path)
    assert missing.returncode == 2
    assert missing.stderr.startswith("no.yml: cannot be read: No such file")


def test_check_connect_tries_each_server(write, tmp_path):
    with webhook() as hook, alertmanager(tmp_path, hook) as manager, prometheus(tmp_path) as source:
        settings = {"exporter": {"slurm": "none"}, "alerter": {"prometheus": source, "alertmanagers": [manager]}}
        working = forewarn("check", "--connect", "--config", write("c.yml", settings))
        dead = f"http://127.0.0.1:{free_port()}"
        settings["alerter"]["alertmanagers"] += [dead, source]
        settings["alerter"]["exporters"] = [dead]
        broken = forewarn("check", "--connect", "--config", write("c.yml", settings))
    assert working.returncode == 0
    assert f"Alertmanager {manager}: answers" in working.stdout
    assert f"Prometheus {source}: answers, and has no metrics from forewarn's exporter yet" in working.stdout
    assert broken.returncode == 1
    assert f"Alertmanager {dead}: failed" in broken.stdout
    assert f"Alertmanager {source}: failed" in broken.stdout
    assert f"Exporter {dead.removeprefix('http://')}: failed" in broken.stdout, "it has the job history"


def test_a_port_in_use_is_explained(write):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = write("c.yml", f"exporter:\n  listen: 127.0.0.1:{taken.getsockname()[1]}\n")
        done = forewarn("exporter", "--config", config)
    assert done.returncode == 2
    assert "c.yml:2: the exporter cannot listen on" in done.stderr


def test_jobs_lists_the_store_and_keeps_names_as_text(tmp_path, write):
    job = Job(7, 1_750_000_000, "FAILED", "ana", name="\x1b[2J\nx", end=1_750_000_060)
    with open_store(tmp_path) as store:
        store.history.add_live("e", "lab", [Event("end", 0, job)], Position(0, 0), None)
        table = forewarn("jobs", "--db", tmp_path / "forewarn.db").stdout.splitlines()
        row = json.loads(forewarn("jobs", "--db", tmp_path / "forewarn.db", "--output", "jsonl").stdout)
    assert [table[1].split()[column] for column in (0, 1, 2, 4, -1)] == ["lab", "7", "ana", "FAILED", "\\x1b[2J\\nx"]
    assert (row["job_id"], row["user"], row["state"], row["name"]) == ("7", "ana", "FAILED", job.name)
    for wrong in (tmp_path / "none.db", write("text.db", "not a database" * 99), write("empty.db", "")):
        done = forewarn("jobs", "--db", wrong)
        assert (done.returncode, done.stderr.startswith(f"{wrong}: cannot be read as a store")) == (2, True)


def test_main_can_be_called_with_arguments(write, tmp_path, capsys):
    dump = write("sacct.txt", "JobIDRaw|User|Submit|Start|End|State\n7|ana|2025-01-31T12:00:00|||PENDING\n")
    assert main(["import", str(dump), "--db", str(tmp_path / "store.db")]) == 0
    assert main(["jobs", "--db", str(tmp_path / "store.db")]) == 0
    assert "2025-01-31 12:00:00" in capsys.readouterr().out
    assert main(["check", "--config", str(tmp_path / "missing.yml")]) == 2
