"""`hint` reads a script as the real sbatch does."""

import re
import shlex
import subprocess
from collections import deque

import pytest

from forewarn_alerting.hint.request import read_request
from forewarn_common.problems import InputError
from forewarn_common.slurm.sbatch import Word, take_options
from forewarn_common.slurm.values import parse_duration, parse_tres
from tests.alerting.test_hint_request import CURRENT_TOTALS
from tests.support.processes import wait_for
from tests.support.slurm import on_slurm
from tests.support.versions import current, old

FIELDS = ("JobName", "Account", "Partition", "Timelimit", "ReqTRES")
LAB_MEMORY_PER_CPU = 256 << 20

# A script's lines, with `@` for #SBATCH; then sbatch's options, with any variables first.
ACCEPTED = [
    *((f"@ --time={time}", "") for time in ("90", "1:30", "1:02:03", "2-3", "2-3:04", "2-3:04:05", "0", "unlimited")),
    *((f"@ -N2 --mem={size}", "") for size in ("100", "2G", "2gb", "1500K", "300m")),
    ("", ""),
    ("@ -t5 -c 2 -n3 -A PHYSICS -p gpu -J 'a b' # -t 7", ""),
    ("@ --job=x --part gpu --cpus-per-t=2 --acco physics", ""),
    ("@ -t 5\n\n  # note\n @ -t 6\n#@ -t 7\n# SBATCH -t 8\ntrue\n@ -t 9", ""),
    ("@ -t 5\n@\t-t\n@ 6\n@-Jtight", ""),
    ("@ -J a#b -t 5", ""),
    ("""@ -J "a#b"'c\\'d'\\e""", ""),
    ('@ -t 5 "" -t 6', ""),
    ("@ -HOn4 --nice --exclusive -k --comment -t5", ""),
    ("@ -O -n4 -c2", ""),
    ("@ -N 2-3 --ntasks-per-node=2 -c2 --mem-per-cpu=100", ""),
    ("@ -N1-3 -n4 --tasks-per-node=2 --mem=1G", ""),
    ("@ --ntasks-per-node=4", ""),
    ("@ -N3 -n2", ""),
    ("@ -n12 --mem=1G", ""),
    ("@ -w n[1-2] --mem=1G", ""),
    ("@ -N2 --mincpus=3", ""),
    ("@ --gres=gpu", ""),
    ("@ --gres=gpu:a100", ""),
    ("@ --gres=gpu:1\n@ --gres=gpu:a100:2", ""),
    ("@ -G a100:2 --mem-per-gpu=1G", ""),
    ("@ --gpus=a100", ""),
    ("@ --gpus-per-node=a100", ""),
    ("@ --gpus=a100:1,a100:1", ""),
    ("@ --gpus=2 --gpus-per-task=1", ""),
    ("@ --gpus=2 --gpus-per-node=1 --mem=1G", ""),
    ("@ -n4 --ntasks-per-gpu=2 --mem-per-gpu=1G", ""),
    ("@ -B 2 --gpus-per-socket=1", ""),
    ("@ -N1 --cores-per-socket=2", ""),
    ("@ -n2 --gpus-per-task=1", ""),
    ("@ --gpus=2 --ntasks-per-gpu=2", ""),
    ("@ --gpus-per-socket=1 --sockets-per-node=2", ""),
    ("@ --array=1-9:2%2 -c2", ""),
    ("@ -n2 -t5\n@ hetjob\n@ -n3 -t5", ""),
    ("@ -t5", "-n2 : -n3"),
    ("@ -t5 -J script -p batch", "SBATCH_TIMELIMIT=6 SBATCH_JOB_NAME=variable SBATCH_PARTITION=gpu -t7"),
    ("@ --mem=1G", "SBATCH_MEM_PER_CPU=100"),
    ("@ --mem=1G", "SBATCH_MEM_PER_NODE=100 SBATCH_GRES=gpu:2"),
    ("@ -N2 --gres=gpu:0 --mem=1G", "--mem=100"),
    ("@ -c2", "SBATCH_OVERCOMMIT=1"),
    ("@ --gpus-per-task=1 -N1 --ntasks-per-node=2", ""),
]
ACCEPTED_BY_CURRENT = [
    *((f"@ {options}", "") for options, *_ in CURRENT_TOTALS),
    ("@ -J two\\ words -t5", ""),
]
REFUSED = [
    "@ --time=1h",
    "@ --time=1:2:3:4",
    "@ --time=",
    "@ --mem=1.5G",
    "@ --mem=4GiB",
    "@ --mem=1G --mem-per-cpu=1G",
    "@ -n 0",
    "@ -c two\n@ -c 2",
    "@ -N $NODES",
    "@ --array=a-b",
    "@ --gres=gpu:a100:x",
    "@ --tim=5",
    "@ -J two words",
    "@ -J it's",
    "@ --time = 5",
    "@ -t",
]


def submit(lab, lines, command=""):
    """Give how sbatch took the script, and a function that reads it as `hint` does."""
    script = lab.folder / "work/job.sh"
    script.write_text(f"#!/bin/sh\n{lines.replace('@', '#SBATCH')}\ntrue\n")
    settings = [word for word in shlex.split(command) if word.startswith("SBATCH_")]
    arguments = [*shlex.split(command)[len(settings) :], str(script), "-t", "999"]
    argv = [*lab.inside, "env", *settings, "sbatch", "--parsable", "--hold", "--uid=alice", "--gid=alice", *arguments]
    done = subprocess.run(argv, cwd=script.parent, capture_output=True, text=True)
    return done, lambda: read_request(arguments, dict(setting.split("=") for setting in settings), "alice")[1]


@pytest.fixture(scope="module")
def submitted(running_lab):
    """Submit them all at once, since accounting takes seconds to hear of a job."""
    outcomes = {}
    for case in ACCEPTED + (ACCEPTED_BY_CURRENT if running_lab.version is current else []):
        done, read = submit(running_lab, *case)
        outcomes[case] = done, read()
    return outcomes


def assert_recorded(running_lab, done, job):
    assert done.returncode == 0, done.stderr
    sacct = ("sacct", "-XnP", "--noconvert", "-j", done.stdout.strip(), "-o", ",".join(FIELDS))
    rows = wait_for(lambda: running_lab.run(*sacct).splitlines(), "the job's record")
    name, account, partition, limit, tres = rows[0].split("|")
    assert (job.name, job.account or "physics", job.partition or "batch") == (name, account, partition)
    assert job.time_limit == parse_duration(limit)
    cpus = job.requested_cpus or 1
    memory = job.requested_memory_bytes or cpus * LAB_MEMORY_PER_CPU
    assert (cpus, memory, job.requested_nodes or 1, job.gpus) == parse_tres(tres)


@on_slurm(old, current)
@pytest.mark.parametrize("case", ACCEPTED, ids=" | ".join)
def test_the_request_is_the_one_that_sacct_records(running_lab, submitted, case):
    assert_recorded(running_lab, *submitted[case])


@on_slurm(old, current)
def test_each_option_in_sbatchs_help_takes_its_value(running_lab):
    names = set(re.findall(r"(?m)^ +(?:-\w, )?--([a-z-]+)=", running_lab.run("sbatch", "--help")))
    assert len(names) > 50
    assert {
        name for name in names if take_options(deque([Word(f"--{name}", ""), Word("1", "")]))[0].value.text != "1"
    } == set()


@on_slurm(old, current)
@pytest.mark.parametrize("lines", REFUSED)
def test_what_sbatch_refuses_is_bad_input(running_lab, lines):
    done, read = submit(running_lab, lines)
    assert done.returncode != 0
    with pytest.raises(InputError, match=r"job\.sh:2: "):
        read()


@on_slurm(current)
@pytest.mark.parametrize("case", ACCEPTED_BY_CURRENT, ids=" | ".join)
def test_where_versions_differ_the_request_is_the_current_ones(running_lab, submitted, case):
    assert_recorded(running_lab, *submitted[case])
