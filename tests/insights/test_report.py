"""Reports on synthetic users."""

import csv
import grp
import json
import os
import pwd

import pytest

from forewarn_common.config import load_config
from forewarn_common.problems import InputError
from forewarn_insights.efficiency.commands import Whom, report
from tests.support.explained_jobs import stored, used_job

ODD = "=<script>\x1b"
ME = pwd.getpwuid(os.getuid())


@pytest.fixture
def run(tmp_path, capsys):
    learning = [used_job(day + 1, day=day, busy=0.25 if day < 5 else 1) for day in range(10)]
    others = [
        used_job(20, "TIMEOUT", user=ODD, gpus=2),
        used_job(21, "NODE_FAIL", user=ODD),
        used_job(22, user=ME.pw_name, account="biology", cpu_seconds=None),
        used_job(23, "RUNNING", end=None, elapsed=7200),
        used_job(24, "PENDING", start=None, end=None),
    ]
    db = stored(tmp_path / "s.db", learning + others)

    def run(output, **whom):
        report(Whom(**whom), db, load_config(None), 0, output)
        return capsys.readouterr().out

    return run


def test_no_hour_is_wasted_twice_and_unknown_is_not_zero(run):
    ana, odd, me, total = map(json.loads, run("jsonl").splitlines())
    assert (ana["core_hours"], ana["core_hours_idle"], ana["cpu_trend"]) == (48, 15, "improving")
    assert (odd["core_hours"], odd["core_hours_wasted"], odd["gpu_hours_wasted"]) == (8, 8, 2)
    assert (me["core_hours_idle"], me["cpu_score"]) == (None, None)
    assert (total["user"], total["jobs"], total["core_hours_wasted"], total["weakness"]) == (None, 14, 23, "time")


@pytest.mark.parametrize("output", ["table", "html"])
def test_findings_are_given_and_names_stay_text(run, output):
    text = run(output)
    for finding in ("ana (CPU use).", "Time estimate, under 65 for 3 of 3 users", "23 of 60; 8 in failed jobs"):
        assert finding in text
    assert "\x1b" not in text
    assert ("=&lt;script&gt;" if output == "html" else "=<script>") in text


def test_csv_holds_no_formula(run):
    assert [row["user"] for row in csv.DictReader(run("csv").splitlines())][1::2] == ["'=<script>\\x1b", "(all)"]


@pytest.mark.parametrize(
    "whom", [{"account": "Biology"}, {"group": grp.getgrgid(ME.pw_gid).gr_name}, {"users": f"nobody, {ME.pw_name},"}]
)
def test_whom(run, whom):
    assert [json.loads(line)["user"] for line in run("jsonl", **whom).splitlines()] == [ME.pw_name, None]


@pytest.mark.parametrize("whom", [{"account": "art"}, {"group": "no such group"}, {"users": ","}])
def test_an_empty_choice_is_an_error(run, whom):
    with pytest.raises(InputError, match=r"no ended job|no Unix group"):
        run("table", **whom)
