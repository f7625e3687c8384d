"""sdiag, sshare and what PrivateData hides."""

import math

import pytest

from forewarn_common.transport import CommandResult
from forewarn_exporter.replies import NotApplicableError
from tests.support.collectors import Host, collect, slurm

SDIAG = """\
*******************************************************
sdiag output at Fri Dec 25 08:35:48 2026 (1798187748)
Data since      Fri Dec 25 00:00:00 2026 ({since})
*******************************************************
Server thread count:  3
DBD Agent queue size: 7

Jobs submitted: {submitted}

Main schedule statistics (microseconds):
\tLast cycle:   1500
\tMean cycle:   250

Main scheduler exit:
\tEnd of job queue: 5

Backfilling stats (WARNING: data obtained in the middle of backfilling execution.)
\tLast cycle when: Fri Dec 25 08:35:00 2026 (1798187700)
\tLast cycle: 2000000

Backfill exit
\tEnd of job queue: 9

Remote Procedure Call statistics by message type
\tREQUEST_JOB_INFO   ( 2003) count:11     ave_time:114    total_time:1500000 queued:0 dropped:0 cycle_last:1 cycle_max:2

Remote Procedure Call statistics by user
\tana-1           (    1001) count:4      ave_time:1   total_time:4
\tana-2           (    1002) count:6      ave_time:1   total_time:6

Pending RPC statistics
\tNo pending RPCs
"""

SSHARE = """\
Account|User|Partition|RawShares|NormShares|RawUsage|NormUsage|EffectvUsage|FairShare|LevelFS
 physics|||1|0.500000|0|0.000000|0.250000||inf
  physics|bob||parent|0.500000|0|0.000000|0.250000|0.750000|
   optics|||1|0.125000|0||0.000000||0.000000
    optics|carol|batch|1|0.500000|0||0.000000|0.100000|1.0
    optics|carol|gpu|1|0.500000|0||0.000000|0.200000|1.0
"""


def sdiag(since=1798156800, submitted=9000):
    return collect("slurm_scheduler", output=SDIAG.format(since=since, submitted=submitted))


def test_keys_that_recur_are_told_apart_by_their_section():
    scrape = sdiag()
    assert scrape.bad_lines == []
    assert scrape.by("hpc_slurm_scheduler_last_cycle_seconds", "scheduler") == {"main": 0.0015, "backfill": 2}
    assert scrape.by("hpc_slurm_scheduler_mean_cycle_seconds", "scheduler") == {"main": 0.00025}
    assert scrape.by("hpc_slurm_scheduler_exits_total", "scheduler") == {"main": 5, "backfill": 9}
    assert scrape.value("hpc_slurm_backfill_timestamp_seconds") == 1798187700
    assert scrape.value("hpc_slurm_dbd_queue_messages") == 7


def test_a_reset_is_a_counters_reset():
    scrape = sdiag(since=1798243200, submitted=12)
    assert "# TYPE hpc_slurm_controller_jobs_total counter" in scrape.text
    assert scrape.value("hpc_slurm_controller_jobs_total", event="submitted") == 12
    assert scrape.value("hpc_slurm_statistics_reset_timestamp_seconds") == 1798243200
    assert scrape.value("hpc_slurm_rpc_seconds_total", type="REQUEST_JOB_INFO") == 1.5


def test_users_keep_their_full_names():
    assert sdiag().by("hpc_slurm_user_rpcs_total", "user") == {"ana-1": 4, "ana-2": 6}


def test_every_level_of_the_share_tree_is_kept_and_empty_cells_are_absent():
    scrape = collect("slurm_fair_share", output=SSHARE)
    assert scrape.by("hpc_slurm_fair_share_level", "account", user="") == {"physics": math.inf, "optics": 0}
    assert not scrape.select("hpc_slurm_fair_share_factor", user="")
    assert not scrape.select("hpc_slurm_fair_share_level", user="bob")
    assert scrape.by("hpc_slurm_fair_share_factor", "partition", user="carol") == {"batch": 0.1, "gpu": 0.2}


@pytest.mark.parametrize(
    ("name", "stderr"),
    [
        ("slurm_fair_share", "You are not running a supported priority plugin\n(priority/basic)."),
        ("slurm_accounting", "Slurm accounting storage is disabled"),
    ],
)
def test_a_slurm_without_the_feature_is_no_fault(name, stderr):
    with pytest.raises(NotApplicableError):
        collect(name, output=CommandResult(1, "", stderr))


def hidden_by(host, controller="none", database="none", user="monitor", level="None"):
    """`database` is None if slurmdbd is down."""
    config = "PrivateData             = {}\nSlurmUser               = slurm(64030)\n".format
    both = f"{config(controller)}\nSlurmDBD configuration:\n{config(database)}AdminLevel = {level}\n"
    answers = {"id": user, "scontrol": config(controller), "sh": both if database else CommandResult(1)}
    return set(host.collect("slurm_visibility", output=lambda command: answers[command.argv[0]]).hidden)


@pytest.mark.parametrize(
    ("user", "level", "hidden"),
    [("monitor", "None", {"slurm_jobs", "slurm_usage"}), ("monitor", "Operator", set()), ("slurm", "", set())],
)
def test_private_data_is_reported_unless_the_account_sees_through_it(user, level, hidden):
    assert hidden_by(Host(), "cloud,jobs,usage", user=user, level=level) == hidden


def test_what_the_account_saw_earlier_does_not_make_it_an_operator():
    host = Host()
    host.collect("slurm_queue", output=slurm({"UserName": "ana"}))
    assert hidden_by(host, "jobs", level="Operator") == set()
    assert hidden_by(host, "jobs") == {"slurm_jobs"}


@pytest.mark.parametrize(("level", "hidden"), [("None", {"slurm_jobs", "slurm_accounting"}), ("Operator", set())])
def test_an_outage_of_slurmdbd_does_not_change_what_is_hidden(level, hidden):
    host = Host()
    assert hidden_by(host, "jobs", "jobs", level=level) == hidden_by(host, "jobs", None) == hidden


def test_an_accounts_own_share_does_not_depend_on_naming_users():
    scrape = Host(user_labels="none").collect("slurm_fair_share", output=SSHARE)
    assert scrape.by("hpc_slurm_fair_share_shares_ratio", "account") == {"physics": 0.5, "optics": 0.125}


@pytest.mark.parametrize(
    ("version", "parameters", "host", "limit"),
    [
        ("24.05.8", "(null)", "ctl", 256),
        ("24.11.7", "enable_configless", "ctl", 64),
        ("25.05.3", "rl_enable,conmgr_threads=128", "ctl", 128),
        ("25.11.2", "conmgr_max_connections=9", "login", 32),
        ("26.05.5", "(null)", "ctl.site", 8),
        ("26.05.5", "CONMGR_THREADS=12,rl_enable", "ctl", 12),
    ],
)
def test_the_limit_of_threads_goes_by_version_and_settings_and_outlasts_a_flood(version, parameters, host, limit):
    config = f"SlurmctldHost[0]  = ctl(10.0.0.1)\nSlurmctldParameters = {parameters}\nSLURM_VERSION   = {version}\n"
    files = {"/proc/sys/kernel/hostname": f"{host}\n", "/proc/stat": "cpu  1\n" + "cpu0 1\n" * 4}
    slurm_host = Host()
    for output in (config, CommandResult(None)):
        scrape = slurm_host.collect("slurm_limits", output=output, files=files)
        assert scrape.value("hpc_slurm_controller_threads_limit") == limit


@pytest.mark.parametrize(
    ("private", "user", "level", "hidden"),
    [
        ("jobs,usage", "monitor", "None", {"slurm_accounting"}),
        ("jobs", "monitor", "Operator", set()),
        ("jobs", "slurm", "", set()),
        ("none", "monitor", "None", set()),
    ],
)
def test_private_data_in_slurmdbd_alone_is_reported(private, user, level, hidden):
    assert hidden_by(Host(), database=private, user=user, level=level) == hidden
